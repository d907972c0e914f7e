//! All that the runtime knows of glibc's insides: how to make a thread control block that no thread owns.
//!
//! None of it is public interface. So no offset is compiled in: [`layout`] finds each one at start-up, from the
//! descriptions that glibc exports for debuggers or by watching a new thread, and checks it before anything is
//! written through it. If a check fails, the process gets the thread backend.
//!
//! | A fiber's block... | Otherwise |
//! |---|---|
//! | starts as a copy of a new thread's `struct pthread`, relocated, with the fiber's stack bounds | robust mutexes crash, `pthread_getattr_np` lies, and 2.43 takes the thread for dead |
//! | is in the loader's list of threads ([`thread_list`]) | a library loaded later finds garbage in its static thread-locals, and lazy binding races with `dlclose` |
//! | takes the tid and the resolver's state from the thread that runs it | `raise`, affinity calls and priority-inheritance mutexes address the wrong thread |
//! | takes over malloc's cache and arena, and `getrandom`'s state, at each switch | each fiber would keep, and leak, its own |
//! | keeps the rest of libc's thread-locals, such as errno and the locale | they would bleed between goroutines |
//! | is hidden from `setuid`, whose handler runs on the thread's own block ([`setxid`]) | `setuid` hangs |
//! | replaces the thread's own in the child of a `fork` ([`ControlBlock::succeed`]) | glibc unmaps or reuses the thread's block, which the kernel still writes to |
//! | runs its destructors, those of pthread keys too ([`end_thread`]) | they leak, and with them `thread::current()` |

mod destructors;
mod layout;
mod setxid;
#[cfg_attr(static_libc, path = "linked.rs")]
#[cfg_attr(not(static_libc), path = "loaded.rs")]
mod symbols;
mod thread_list;

#[cfg(feature = "tracing")]
pub use destructors::destroy_thread_locals_first_used_in;
pub use destructors::end_thread;

use super::words::Field;
use super::{STAGGER, arch, stagger};
use layout::Layout;
use std::io;
use std::sync::OnceLock;

static LAYOUT: OnceLock<Layout> = OnceLock::new();

pub fn prepare() -> io::Result<()> {
    let found = layout::discover()?;
    LAYOUT.get_or_init(|| found);
    setxid::wrap_handler().map_err(io::Error::other)
}

/// # Safety
/// `prepare` has succeeded, as it has wherever a control block exists.
#[inline(always)]
unsafe fn layout() -> &'static Layout {
    // SAFETY: the caller's promise.
    unsafe { LAYOUT.get().unwrap_unchecked() }
}

/// In `cancelhandling`. `setuid` does not wait for a thread that is exiting.
const EXITING: i32 = 1 << 4;

/// The most that [`ControlBlock::build`] takes from the top of a stack.
pub fn footprint() -> usize {
    let layout = LAYOUT.get().expect("prepared");
    layout.below + layout.above + layout.alignment + STAGGER
}

/// Does for the calling fiber what glibc does for a new thread before it calls the start routine.
pub fn begin_thread() {
    // SAFETY: the argument is `LC_GLOBAL_LOCALE`, always valid. The call sets the pointers that `isalpha` reads.
    unsafe { libc::uselocale(-1isize as libc::locale_t) };
}

/// A `struct pthread` and the static thread-locals beside it.
pub struct ControlBlock {
    thread_pointer: *mut u8,
    is_ours: bool,
}

impl ControlBlock {
    pub fn of_this_thread() -> Self {
        Self::at(arch::thread_pointer())
    }

    /// That of the thread with this pointer.
    #[inline(always)]
    pub fn at(thread_pointer: *mut u8) -> Self {
        Self { thread_pointer, is_ours: false }
    }

    /// Builds a block at the top of a stack. Returns it, and the top of what is left.
    ///
    /// # Safety
    /// `prepare` has succeeded. The stack is unused, larger than [`footprint`], and outlives the block.
    pub unsafe fn build(bottom: *mut u8, top: *mut u8) -> io::Result<(Self, *mut u8)> {
        /// In `rseq.cpu_id`. The kernel updates only the thread's own area, so `sched_getcpu` must ask it, and no
        /// library may take a sequence for restartable. glibc then gives a thread that the fiber starts no area either.
        const NOT_REGISTERED: i32 = -2;
        // SAFETY: every field lies within `below` and `above` of the thread pointer, and so within the footprint.
        unsafe {
            let layout = layout();
            let pointer = top.sub(layout.above + stagger()).map_addr(|address| address & !(layout.alignment - 1));
            let rest = pointer.sub(layout.below);
            layout.pthread.of(pointer).copy_from_nonoverlapping(layout.template.as_ptr(), layout.template.len());
            for field in &layout.self_pointers {
                *field.of(pointer) = pointer.expose_provenance().wrapping_add(*field.of(pointer));
            }
            *layout.stack_block.of(pointer) = [bottom.addr(), rest.addr() - bottom.addr()];
            *layout.cancel_handling.of(pointer) = EXITING;
            if let Some(cpu) = layout.rseq_cpu {
                *cpu.of(pointer) = NOT_REGISTERED;
            }
            // Listed first, as glibc lists a thread: a library that is loaded meanwhile then either finds the block
            // or is found by `allocate_tls`.
            layout.threads.insert(layout.link.of(pointer));
            if (layout.allocate_tls)(pointer).is_null() {
                layout.threads.remove(layout.link.of(pointer));
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            Ok((Self { thread_pointer: pointer, is_ours: true }, rest))
        }
    }

    #[inline(always)]
    pub fn thread_pointer(&self) -> *mut u8 {
        self.thread_pointer
    }

    /// Makes this block describe the OS thread whose own block is `thread`.
    ///
    /// # Safety
    /// The caller runs on that thread, and nothing runs on this block.
    pub unsafe fn describe(&self, thread: &Self) {
        // SAFETY: the caller's promise.
        unsafe {
            let layout = layout();
            self.copy(layout.tid, thread);
            self.copy(layout.resolver, thread);
            setxid::mark(self.thread_pointer, thread.thread_pointer);
        }
    }

    /// Makes this block the OS thread's own, in place of `thread`.
    ///
    /// # Safety
    /// The caller runs on this block, on that thread, in a handler for the child of a `fork`.
    pub unsafe fn succeed(&self, thread: &Self) {
        // SAFETY: there is no other thread. glibc has listed the caller's block anew, as one whose stack it may reuse.
        unsafe {
            let layout = layout();
            let link = layout.link.of(self.thread_pointer);
            layout.threads.remove(link);
            layout.threads.insert(link);
            // The kernel goes on writing to that block's rseq area, and the resolver's state lies there.
            layout.threads.keep_from_reuse(layout.link.of(thread.thread_pointer));
            *layout.cancel_handling.of(self.thread_pointer) &= !EXITING;
            layout.start.of(self.thread_pointer).write([std::ptr::null_mut(); 2]);
        }
    }

    /// Has the child of a `fork` know this block, which it has forgotten.
    ///
    /// # Safety
    /// `thread` has forked, and the caller runs on this block on that thread, in the child. It calls this once.
    pub unsafe fn outlive_fork(&self, thread: &Self) {
        // SAFETY: the caller's promises. The child's list began empty.
        unsafe {
            self.copy(layout().tid, thread);
            layout().threads.insert(layout().link.of(self.thread_pointer));
        }
    }

    /// The addresses in the block that a switch to it touches.
    pub fn switched_words(&self) -> [usize; 4] {
        let layout = LAYOUT.get().expect("prepared");
        let [cache, arena] = layout.malloc.map(|field| field.of(self.thread_pointer));
        let getrandom = layout.getrandom.map_or(cache, |field| field.of(self.thread_pointer));
        [self.thread_pointer.addr(), cache.addr(), arena.addr(), getrandom.addr()]
    }

    /// Takes the OS thread's caches from the block that has had them.
    ///
    /// # Safety
    /// The caller runs on `current`, and switches to this block next.
    #[inline(always)]
    pub unsafe fn take_over(&self, current: &Self) {
        // SAFETY: the caller's promise.
        unsafe {
            let layout = layout();
            for field in layout.malloc {
                self.copy(field, current);
            }
            if let Some(state) = layout.getrandom {
                // Moved and not copied, or a signal handler that ran on the old block could draw the same bytes.
                *state.of(self.thread_pointer) = state.of(current.thread_pointer).replace(0);
            }
        }
    }

    /// # Safety
    /// Nothing else writes that field of either block, or reads this one's, meanwhile.
    #[inline(always)]
    unsafe fn copy<T: Copy>(&self, field: Field<T>, from: &Self) {
        // SAFETY: both are control blocks, which the callers may access.
        unsafe { *field.of(self.thread_pointer) = *field.of(from.thread_pointer) }
    }
}

impl Drop for ControlBlock {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: `build` listed the block and gave it its vector of thread-locals, and its fiber has ended.
            unsafe {
                let layout = layout();
                layout.threads.remove(layout.link.of(self.thread_pointer));
                (layout.deallocate_tls)(self.thread_pointer, false);
            }
        }
    }
}
