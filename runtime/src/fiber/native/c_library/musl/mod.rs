//! All that the runtime knows of musl's insides: how to make a thread control block that no thread owns.
//!
//! None of it is public interface, and only a static binary can reach it. [`layout`] states the structure of 1.2, and
//! checks it on a new thread before anything is written through it. If a check fails, the process gets the thread backend.
//!
//! | A fiber's block... | Otherwise |
//! |---|---|
//! | starts as a copy of a new thread's `struct pthread`, with the fiber's stack bounds and its own table of keys | `pthread_getattr_np` lies, and goroutines share the values of keys |
//! | is in musl's list of threads ([`thread_list`]) | a deleted key's value shows up under the next key, and threads that a fiber starts are not listed |
//! | takes the tid from the thread that runs it | `raise`, `abort` and affinity calls address the wrong thread, and a `FILE`'s lock excludes nobody |
//! | keeps errno and the locale | they would bleed between goroutines |
//! | is hidden from `setuid` ([`all_threads`]) | `setuid` hangs |
//! | replaces the thread's own in the child of a `fork` | `setuid` misses that thread |
//! | runs its destructors ([`end_thread`]) | they leak, and with them `thread::current()` |
//!
//! musl's `malloc` keeps nothing for a thread, so a switch copies nothing.

mod all_threads;
#[cfg(feature = "tracing")]
mod destructors;
mod layout;
mod thread_list;

#[cfg(feature = "tracing")]
pub use destructors::destroy_thread_locals_first_used_in;

use super::{STAGGER, arch, stagger};
use layout::{KEYS, Layout, Pthread, Role};
use std::io;
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Less than usual, so that the block and the frames of a goroutine that waits fit in one page.
const MOST_STAGGER: usize = STAGGER / 4;

static LAYOUT: OnceLock<Layout> = OnceLock::new();

unsafe extern "C" {
    /// Fills in a new thread's thread-locals, and returns its `struct pthread`.
    fn __copy_tls(memory: *mut u8) -> *mut Pthread;
    fn __pthread_tsd_run_dtors();
    fn __do_orphaned_stdio_locks();
    fn __dl_thread_cleanup();
}

pub fn prepare() -> io::Result<()> {
    let found = layout::discover()?;
    LAYOUT.get_or_init(|| found);
    Ok(())
}

/// The most that [`ControlBlock::build`] takes from the top of a stack.
pub fn footprint() -> usize {
    KEYS + LAYOUT.get().expect("prepared").size + MOST_STAGGER
}

/// A new thread's block is complete.
pub fn begin_thread() {}

/// Does what musl does when a thread ends, in the same order. The destructors of `thread_local!`s hang on a key.
///
/// # Safety
/// The caller is a fiber, with no other frame that uses thread-locals, and it ends next.
pub unsafe fn end_thread() {
    // SAFETY: the caller's promise. Each works on the caller's block alone.
    unsafe {
        __pthread_tsd_run_dtors();
        __do_orphaned_stdio_locks();
        __dl_thread_cleanup();
    }
}

/// Whether the caller has locked a `FILE` with `flockfile`. That lock records the tid.
#[inline(always)]
pub fn holds_file_lock() -> bool {
    // SAFETY: the layout has been checked, and only the caller writes the field.
    LAYOUT.get().is_some() && unsafe { !(*Pthread::own()).locked_files.is_null() }
}

/// A `struct pthread`, with the thread-locals below it and the table of keys above.
pub struct ControlBlock {
    pthread: *mut Pthread,
    is_ours: bool,
}

impl ControlBlock {
    pub fn of_this_thread() -> Self {
        Self::at(arch::thread_pointer())
    }

    /// That of the thread with this pointer.
    #[inline(always)]
    pub fn at(thread_pointer: *mut u8) -> Self {
        Self { pthread: thread_pointer.cast(), is_ours: false }
    }

    /// Builds a block at the top of a stack. Returns it, and the top of what is left.
    ///
    /// # Safety
    /// `prepare` has succeeded. The stack is unused, larger than [`footprint`], and outlives the block.
    pub unsafe fn build(bottom: *mut u8, top: *mut u8) -> io::Result<(Self, *mut u8)> {
        let layout = LAYOUT.get().expect("prepared");
        // SAFETY: all that is written lies within the footprint, as it does in a thread's mapping.
        unsafe {
            let keys = top.sub(KEYS + stagger() % MOST_STAGGER);
            let rest = keys.sub(layout.size);
            // A slot that is used again keeps its bytes if the process has locked its memory.
            rest.write_bytes(0, layout.size + KEYS);
            let pthread = __copy_tls(rest);
            pthread.write(Pthread {
                own: pthread,
                thread_locals: (*pthread).thread_locals,
                tid: 0,
                mapping: null_mut(),
                mapping_size: 0,
                stack_top: rest,
                stack_size: rest.addr() - bottom.addr(),
                guard_size: 0,
                role: Role::FIBER,
                keys: keys.cast(),
                held_mutexes: (&raw mut (*pthread).held_mutexes).cast(),
                // Otherwise musl would give this list to the kernel, as that of whichever thread runs the fiber.
                is_list_registered: 1,
                ..layout.template
            });
            thread_list::insert(pthread, Pthread::own());
            Ok((Self { pthread, is_ours: true }, rest))
        }
    }

    #[inline(always)]
    pub fn thread_pointer(&self) -> *mut u8 {
        self.pthread.cast()
    }

    /// Makes this block describe the OS thread whose own block is `thread`.
    ///
    /// # Safety
    /// The caller runs on that thread, and nothing runs on this block.
    pub unsafe fn describe(&self, thread: &Self) {
        // SAFETY: the caller's promise.
        unsafe { (*self.pthread).tid = (*thread.pthread).tid };
    }

    /// Makes this block the OS thread's own, in place of `thread`.
    ///
    /// # Safety
    /// The caller runs on this block, on that thread, in a handler for the child of a `fork`.
    pub unsafe fn succeed(&self, _thread: &Self) {
        // SAFETY: there is no other thread. musl has begun a new list, with the caller's block.
        unsafe { (*self.pthread).role = Role::THREAD };
    }

    /// Has the child of a `fork` know this block, which it has forgotten.
    ///
    /// # Safety
    /// `thread` has forked, and the caller runs on this block on that thread, in the child. It calls this once.
    pub unsafe fn outlive_fork(&self, thread: &Self) {
        // SAFETY: the caller's promises. The child's list began with `thread`, on which nothing will run again.
        unsafe {
            self.describe(thread);
            thread_list::locked(|| {
                (*self.pthread).role = Role::THREAD;
                thread_list::insert(self.pthread, thread.pthread);
                thread_list::remove(thread.pthread);
            });
        }
    }

    /// The addresses in the block that a switch to it touches.
    pub fn switched_words(&self) -> [usize; 4] {
        let locked_files = self.pthread.addr() + std::mem::offset_of!(Pthread, locked_files);
        [self.pthread.addr(), locked_files, locked_files, locked_files]
    }

    /// # Safety
    /// The caller runs on `current`, and switches to this block next.
    #[inline(always)]
    pub unsafe fn take_over(&self, _current: &Self) {}
}

impl Drop for ControlBlock {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: `build` listed the block, and its fiber has ended.
            unsafe { thread_list::remove(self.pthread) };
        }
    }
}
