//! Where a goroutine's task and fiber lie, for prefetching them.

use super::Task;
use crate::fiber::prefetch;
use crate::sys::cache::{self, LINE};

/// Whoever keeps this can prefetch a goroutine without reading its task, and it does no harm if that has gone.
#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    task: usize,
    /// The number of the fiber's cache line, and below it the low 16 bits of that of the frame which parked.
    stack: u64,
}

impl Whereabouts {
    #[inline(always)]
    pub fn of(task: &Task) -> Self {
        let fiber = task.fiber().map_or(0, |fiber| fiber.addr().get());
        let stack = ((fiber / LINE) as u64) << u16::BITS | u64::from(task.wait_state.frame_line());
        Self::from_parts(std::ptr::from_ref(task).expose_provenance(), stack)
    }

    /// `stack` is what the method of that name has given.
    #[inline(always)]
    pub fn from_parts(task: usize, stack: u64) -> Self {
        Self { task, stack }
    }

    #[inline(always)]
    pub fn task(self) -> *const Task {
        std::ptr::with_exposed_provenance(self.task)
    }

    #[inline(always)]
    pub fn stack(self) -> u64 {
        self.stack
    }

    /// The fiber's address, unless the goroutine had not started.
    #[inline(always)]
    fn fiber(self) -> Option<usize> {
        Some((self.stack >> u16::BITS) as usize * LINE).filter(|&address| address != 0)
    }

    #[inline(never)]
    pub fn prefetch(self) {
        cache::prefetch(self.task);
        cache::prefetch(self.task + LINE);
        if let Some(fiber) = self.fiber() {
            let depth = ((fiber / LINE) as u16).wrapping_sub(self.stack as u16);
            prefetch::lines(fiber, fiber.wrapping_sub(usize::from(depth) * LINE));
        }
    }

    /// Fetches one line of each page that a switch to it touches.
    #[inline(always)]
    pub fn prefetch_pages(self) {
        cache::prefetch(self.task);
        if let Some(fiber) = self.fiber() {
            prefetch::pages(fiber);
        }
    }
}
