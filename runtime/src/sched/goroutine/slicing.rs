//! A goroutine that runs in slices, and is an unstarted one again between them.
//!
//! Between slices it is either queued or *resting*, which is a wait for a request or a kill. A request raises a flag and
//! then tries to end the wait; the task begins the wait and then looks at the flag. So a request during a slice is not
//! lost, and since only the wait's one winner queues the task, it never runs twice at once. A slice takes the flag as
//! it begins, so it sees all that came before the requests which it answers.
//!
//! Waits inside a slice use the same word, and a request does not end them.

use super::{Outcome, Task};
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct Slicing {
    /// The task has rested since its last slice. Only the holder of its `Runnable` uses this.
    has_rested: AtomicBool,
}

/// What a sliced task that has come off a queue is to do.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Slice,
    /// An earlier slice has answered the request.
    Rest,
    /// It would rest, and nobody is left to ask for a slice.
    End,
}

impl Task {
    /// Returns `false` if the task is still the caller's to queue.
    ///
    /// # Safety
    /// The caller has the task's `Runnable`, and gives that up if this returns `true`. Another thread may run the task
    /// before then, so the caller has a reference of its own.
    pub unsafe fn rest(&self) -> bool {
        self.slicing.has_rested.store(true, Relaxed);
        // SAFETY: the holder of the `Runnable` has the right to run the task, which is between two slices.
        unsafe { self.wait_state.rest() }
    }

    /// For a task that is to end with no further slice: whether a kill has ended its rest.
    pub fn was_killed_at_rest(&self) -> bool {
        self.slicing.has_rested.swap(false, Relaxed) && self.wait_state.outcome() == Outcome::KILLED
    }

    #[inline(always)]
    pub fn begin_turn(&self) -> Turn {
        let has_rested = self.slicing.has_rested.load(Relaxed);
        self.slicing.has_rested.store(false, Relaxed);
        // In this order, since the last request comes before the last handle goes.
        let is_abandoned = self.wait_state.is_abandoned();
        match (self.wait_state.take_request() || !has_rested, is_abandoned) {
            (true, _) => Turn::Slice,
            (false, false) => Turn::Rest,
            (false, true) => Turn::End,
        }
    }
}
