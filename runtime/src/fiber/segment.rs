//! Where the running stack ends, and further stacks for it to go on in.
//!
//! A segment changes the stack pointer and nothing else, so thread-locals stay, and a fiber may be switched away from
//! while it is on one. `psm` does the switch, with the unwind tables that let a backtrace cross it.

use super::{StackSize, overflow};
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
}

thread_local!(static BOUNDS: Cell<Bounds> = const { Cell::new(Bounds { bottom: 0, mark: 0, reach: 0 }) });

/// The caller runs on this stack from now on.
pub fn set_bounds(bottom: usize, size: usize) {
    let margin = MARGIN.min(size / 4);
    BOUNDS.set(Bounds { bottom, mark: bottom + margin, reach: size - margin });
}

/// For a thread's own stack. Where that starts is not told, so all that lies above the bottom is taken for it.
pub fn find_thread_bounds(size: usize) -> Option<()> {
    set_bounds(here().saturating_sub(stacker::remaining_stack()?), size.min(4 * MARGIN));
    BOUNDS.set(Bounds { reach: usize::MAX - BOUNDS.get().mark, ..BOUNDS.get() });
    Some(())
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

/// `None` if the platform does not tell, or the caller is on a stack that someone else has made.
pub fn remaining() -> Option<usize> {
    if BOUNDS.get().bottom == 0 {
        // A plain thread. What is left of its stack says nothing of the size, so it gets the whole margin.
        find_thread_bounds(usize::MAX)?;
    }
    let Bounds { bottom, mark, reach } = BOUNDS.get();
    (bottom..mark + reach).contains(&here()).then(|| here().saturating_sub(bottom))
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
    memory: memmap2::MmapMut,
}

#[cfg(unix)]
impl Segment {
    /// A whole number of pages of any size.
    const GUARD: usize = 64 << 10;

    /// Each costs two mappings, which is little beside the stack that must be full before one is made.
    pub fn new(size: StackSize) -> io::Result<Self> {
        let mut options = memmap2::MmapOptions::new();
        let memory = options.len(Self::GUARD + size.bytes()).stack().no_reserve_swap().map_anon();
        let mut memory = memory.map_err(|error| size.blame(error))?;
        // SAFETY: the pages are this mapping's first, and hold nothing.
        match unsafe { libc::mprotect(memory.as_mut_ptr().cast(), Self::GUARD, libc::PROT_NONE) } {
            0 => Ok(Self { size, memory }),
            _ => Err(size.blame(io::Error::last_os_error())),
        }
    }

    /// Calls `f` on this segment. A panic or a kill goes on unwinding on the caller's.
    pub fn run<T>(&mut self, f: impl FnOnce() -> T) -> T {
        let (guard, bottom) = (self.memory.as_mut_ptr(), self.memory.as_mut_ptr().wrapping_add(Self::GUARD));
        let outer_bounds = BOUNDS.get();
        set_bounds(bottom.addr(), self.size.bytes());
        let result = overflow::watching(guard.addr()..bottom.addr(), self.size, || {
            // SAFETY: the memory is page-aligned, guarded and borrowed exclusively, and the callback does not unwind.
            unsafe { psm::on_stack(bottom, self.size.bytes(), || panic::catch_unwind(AssertUnwindSafe(f))) }
        });
        BOUNDS.set(outer_bounds);
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// Here only the OS can make a stack, and `stacker` has it do so for each call.
#[cfg(not(unix))]
impl Segment {
    pub fn new(size: StackSize) -> io::Result<Self> {
        Ok(Self { size })
    }

    pub fn run<T>(&mut self, f: impl FnOnce() -> T) -> T {
        let outer_bounds = BOUNDS.replace(Bounds { bottom: 0, mark: 0, reach: 0 });
        let result = stacker::grow(self.size.bytes(), || panic::catch_unwind(AssertUnwindSafe(f)));
        BOUNDS.set(outer_bounds);
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
