//! What sets a goroutine apart from the ordinary ones, for which the fast paths are made.

use crate::sched::queue::priority::Priority;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Written before the goroutine is first queued, and after that only by itself.
#[derive(Default)]
pub struct TaskFlags(AtomicU8);

impl TaskFlags {
    pub const HIGH: u8 = 1;
    pub const LOW: u8 = 2;
    pub const PINNED: u8 = 4;
    /// It holds its thread's lock.
    pub const LOCKED: u8 = 8;
    pub const SLICED: u8 = 16;
    /// It was refused at the cap on goroutines.
    pub const UNCOUNTED: u8 = 32;
    /// Its payload still holds its closure, or holds its result already, though code of the user's may run on it.
    pub const PAYLOAD_IN_USE: u8 = 128;
    /// It runs only from its M's pinned queue.
    pub const BOUND: u8 = Self::PINNED | Self::LOCKED;

    #[inline(always)]
    pub(super) fn reset(&self, priority: Priority) {
        self.0.store([Self::LOW, 0, Self::HIGH][priority as usize], Relaxed);
    }

    #[inline(always)]
    pub fn is(&self, any_of: u8) -> bool {
        self.0.load(Relaxed) & any_of != 0
    }

    /// Whether it may go to a P's queue.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        !self.is(Self::HIGH | Self::LOW | Self::BOUND)
    }

    pub fn set(&self, flag: u8) {
        self.0.store(self.0.load(Relaxed) | flag, Relaxed);
    }

    pub fn clear(&self, flag: u8) {
        self.0.store(self.0.load(Relaxed) & !flag, Relaxed);
    }

    pub fn priority(&self) -> Priority {
        match (self.is(Self::HIGH), self.is(Self::LOW)) {
            (true, _) => Priority::High,
            (_, true) => Priority::Low,
            _ => Priority::Normal,
        }
    }
}
