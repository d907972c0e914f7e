//! Where the running stack ends, and further stacks for it to go on in.
//!
//! A segment changes the stack pointer and nothing else, so thread-locals stay, and a fiber may be switched away from
//! while it is on one. `psm` does the switch, with the unwind tables that let a backtrace cross it.
//!
//! The `stacker` crate makes segments too, and has its own note of where the stack ends, which nobody else can set.
//! So on one of its segments we go by its note. And ours lie below every stack that it can have noted, so that there
//! it finds nothing left and moves to one of its own, where it would otherwise overflow.

use super::{StackSize, native};
use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};

/// The most that counts as "little left". A small stack's margin is a quarter of it.
const MARGIN: usize = 128 << 10;

#[derive(Clone, Copy)]
struct Bounds {
    bottom: usize,
    /// The bottom plus the margin, and how far the stack reaches above that. Zero until they are known.
    mark: usize,
    reach: usize,
    /// Where `stacker` takes the stack to end, until it moves to a segment of its own.
    stackers_bottom: usize,
}

impl Bounds {
    const UNKNOWN: Self = Self { bottom: 0, mark: 0, reach: 0, stackers_bottom: 0 };

    fn new(bottom: usize, size: usize) -> Self {
        let margin = MARGIN.min(size / 4);
        Self { bottom, mark: bottom + margin, reach: size - margin, stackers_bottom: bottom }
    }
}

thread_local!(static BOUNDS: Cell<Bounds> = const { Cell::new(Bounds::UNKNOWN) });

/// The caller runs on this stack from now on, which is the one that the C library knows of.
#[allow(dead_code, reason = "only the native backend calls it")]
pub fn set_bounds(bottom: usize, size: usize) {
    BOUNDS.set(Bounds::new(bottom, size));
}

/// For a thread's own stack. Where the platform does not tell its top, all above the bottom is taken for it.
pub fn find_thread_bounds(size: usize) -> Option<()> {
    let stack = native::own_stack().or_else(|| Some(stackers_bottom()?..usize::MAX))?;
    let bounds = Bounds::new(stack.start, size.min(4 * MARGIN));
    BOUNDS.set(Bounds { reach: stack.end.saturating_sub(bounds.mark), ..bounds });
    Some(())
}

/// To within a frame or two. `None` if it lies above the caller.
fn stackers_bottom() -> Option<usize> {
    here().checked_sub(stacker::remaining_stack().filter(|&left| left > 0)?)
}

#[inline(always)]
fn here() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

/// `false` also if that is not known.
#[inline(always)]
pub fn has_room() -> bool {
    BOUNDS.try_with(|bounds| here().wrapping_sub(bounds.get().mark) < bounds.get().reach).unwrap_or(false)
}

/// As opposed to one that another library has switched to.
pub fn is_on_own_stack() -> bool {
    is_in_own_stack(here())
}

/// Whether the address is in the stack or segment that the caller was last known to run on.
pub fn is_in_own_stack(address: usize) -> bool {
    let Bounds { bottom, mark, reach, .. } = BOUNDS.get();
    (bottom..mark + reach).contains(&address)
}

/// [`has_room`], with a closer look. On a thread, the first call is what finds the stack's bounds.
pub fn finds_room() -> bool {
    remaining().is_some_and(|left| has_room() || left > MARGIN)
}

/// `None` if the platform does not tell, or the caller is on a stack that neither we nor `stacker` have made.
pub fn remaining() -> Option<usize> {
    /// More than any error of `stackers_bottom`.
    const SLACK: usize = 8 << 10;
    if BOUNDS.get().bottom == 0 {
        // A plain thread. What is left of its stack says nothing of the size, so it gets the whole margin.
        find_thread_bounds(usize::MAX)?;
    }
    let bounds = BOUNDS.get();
    let own = is_on_own_stack().then_some(bounds.bottom);
    let bottom = own.or_else(|| stackers_bottom().filter(|bottom| bottom.abs_diff(bounds.stackers_bottom) > SLACK))?;
    Some(here().saturating_sub(bottom))
}

/// Whether a fault at `address` would be in the guard of the running stack, if that stack is known.
#[cfg(unix)]
pub fn is_near_bottom(address: usize) -> bool {
    let bottom = BOUNDS.get().bottom;
    bottom != 0 && address.abs_diff(bottom) < Segment::GUARD
}

pub struct Segment {
    pub size: StackSize,
    #[cfg(unix)]
    /// The guard, which the stack follows.
    memory: *mut u8,
}

#[cfg(unix)]
impl Segment {
    /// A whole number of pages of any size.
    const GUARD: usize = 64 << 10;

    /// Each costs two mappings, which is little beside the stack that must be full before one is made.
    pub fn new(size: StackSize) -> io::Result<Self> {
        let segment = Self::map_low(size).map_err(|error| size.blame(error))?;
        // SAFETY: the pages are this mapping's first, and hold nothing.
        match unsafe { libc::mprotect(segment.memory.cast(), Self::GUARD, libc::PROT_NONE) } {
            0 => Ok(segment),
            _ => Err(size.blame(io::Error::last_os_error())),
        }
    }

    /// Asks for a place in the second quarter of the way up to where the OS maps stacks and thread-locals. Little else
    /// lies there, so a random place is nearly always free.
    fn map_low(size: StackSize) -> io::Result<Self> {
        const TRIES: usize = 8;
        #[cfg(target_os = "linux")]
        const FLAGS: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_STACK | libc::MAP_NORESERVE;
        #[cfg(not(target_os = "linux"))]
        const FLAGS: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANON;
        let (length, access) = (Self::GUARD + size.bytes(), native::executable::protection());
        let quarter = (BOUNDS.with(Cell::as_ptr).addr() / 4 / Self::GUARD).max(1);
        // gdb ends a backtrace where frames stop descending, so the best place is just below the caller's segment.
        let below = BOUNDS.get().bottom.saturating_sub(2 * Self::GUARD + length) / Self::GUARD;
        let mut first_choice = (below < 2 * quarter).then_some(below);
        let mut tries = 1..TRIES;
        loop {
            let place = first_choice.take().unwrap_or_else(|| quarter + crate::sys::random_below(quarter));
            let wish = std::ptr::without_provenance_mut(place * Self::GUARD);
            // SAFETY: without `MAP_FIXED`, nothing is replaced.
            let memory = unsafe { libc::mmap(wish, length, access, FLAGS, -1, 0) };
            if memory == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let segment = Self { size, memory: memory.cast() };
            if memory == wish || tries.next().is_none() {
                return Ok(segment);
            }
        }
    }

    /// Calls `f` on this segment. A panic or a kill goes on unwinding on the caller's.
    pub fn run<T>(&mut self, f: impl FnOnce() -> T) -> T {
        let (guard, bottom) = (self.memory, self.memory.wrapping_add(Self::GUARD));
        let outer_bounds = BOUNDS.get();
        let stackers_bottom = stackers_bottom().unwrap_or(outer_bounds.stackers_bottom);
        BOUNDS.set(Bounds { stackers_bottom, ..Bounds::new(bottom.addr(), self.size.bytes()) });
        let result = super::overflow::watching(guard.addr()..bottom.addr(), self.size, || {
            // SAFETY: the memory is page-aligned, guarded and borrowed exclusively, and the callback does not unwind.
            unsafe { psm::on_stack(bottom, self.size.bytes(), || panic::catch_unwind(AssertUnwindSafe(f))) }
        });
        BOUNDS.set(outer_bounds);
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

#[cfg(unix)]
impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the mapping is this segment's, and `run`, which borrows it, has returned.
        unsafe { libc::munmap(self.memory.cast(), Self::GUARD + self.size.bytes()) };
    }
}

/// Here only the OS can make a stack, and `stacker` has it do so for each call.
#[cfg(not(unix))]
impl Segment {
    pub fn new(size: StackSize) -> io::Result<Self> {
        Ok(Self { size })
    }

    pub fn run<T>(&mut self, f: impl FnOnce() -> T) -> T {
        let outer_bounds = BOUNDS.replace(Bounds::UNKNOWN);
        let result = stacker::grow(self.size.bytes(), || panic::catch_unwind(AssertUnwindSafe(f)));
        BOUNDS.set(outer_bounds);
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
