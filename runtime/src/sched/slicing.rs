//! A goroutine that runs in slices, and is an unstarted one again between them.
//!
//! Between slices it is either queued or *resting*: its cell is armed, for a wake or a kill. A wake leaves a flag and
//! then tries the cell; a task arms the cell and then looks at the flag. So a wake during a slice is not lost, and
//! since only the cell's one winner queues the task, it never runs twice at once. A slice takes the flag as it begins,
//! so it sees all that any wake which it answers has come after.
//!
//! Waits inside a slice use the same cell, and are not armed for a wake.

use super::waiter::{Outcome, Waiter};
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};

/// What a task keeps besides its waiter.
#[derive(Default)]
pub struct Slicing {
    /// It has rested since its last slice. Only the holder of its `Runnable` uses this.
    has_rested: AtomicBool,
}

/// What a task that has come off a queue is to do.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Slice,
    /// An earlier slice has answered the wake.
    Rest,
    /// It would rest, and nobody is left to wake it.
    End,
}

impl Slicing {
    /// Returns `false` if the task is still the caller's to queue. Otherwise another thread may have it already, so
    /// the caller needs a reference of its own.
    pub fn rest(&self, waiter: &Waiter) -> bool {
        self.has_rested.store(true, Relaxed);
        waiter.arm_for_wake();
        !waiter.claim_if_woken()
    }

    /// For a task that is to end with no further slice. Returns whether a kill has ended its rest.
    pub fn refuse(&self, waiter: &Waiter) -> bool {
        self.has_rested.swap(false, Relaxed) && waiter.outcome() == Outcome::KILLED
    }

    #[inline(always)]
    pub fn begin(&self, waiter: &Waiter) -> Turn {
        let has_rested = self.has_rested.load(Relaxed);
        self.has_rested.store(false, Relaxed);
        // In this order, since the last wake comes before the last handle goes.
        let is_abandoned = waiter.is_abandoned();
        match (waiter.take_wake() || !has_rested, is_abandoned) {
            (true, _) => Turn::Slice,
            (false, false) => Turn::Rest,
            (false, true) => Turn::End,
        }
    }
}
