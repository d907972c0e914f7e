//! How long a call may wait. The clock is read only if the call does wait.

use crate::sched::{Outcome, Reason};
use crate::sys::clock;
use crate::sys::time::Time;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub enum Timeout {
    /// The call may not wait, or may wait no longer.
    Expired,
    After(Duration),
    At(Time),
}

impl Timeout {
    pub const NEVER: Self = Self::At(Time::NEVER);

    #[inline]
    pub fn after(timeout: Duration) -> Self {
        if timeout.is_zero() { Self::Expired } else { Self::After(timeout) }
    }

    #[inline]
    pub fn at(deadline: Instant) -> Self {
        Self::At(clock::from_instant(deadline))
    }

    #[inline(always)]
    pub fn is_expired(self) -> bool {
        matches!(self, Self::Expired)
    }

    /// Begins a public call with this timeout. If the call may wait, a kill unwinds here, whether or not it would have.
    #[track_caller]
    #[inline(always)]
    pub fn enter(self, reason: Reason) {
        if !self.is_expired() {
            super::unwind_if_killed();
        }
        super::enter(reason);
    }

    /// When the wait must end. A duration counts from the first call of this method.
    #[inline(always)]
    pub fn deadline(&mut self) -> Time {
        match *self {
            Self::At(deadline) => deadline,
            Self::After(timeout) => {
                let deadline = clock::now() + timeout;
                *self = Self::At(deadline);
                deadline
            }
            Self::Expired => Time(0),
        }
    }

    /// Notes a timeout, or unwinds for a kill. The caller has waited until `deadline`, and has left every queue.
    #[inline(always)]
    pub fn end_wait(&mut self, outcome: Outcome, deadline: Time) {
        match outcome {
            Outcome::TIMED_OUT => self.note_reached(deadline),
            Outcome::KILLED => super::unwind(),
            _ => {}
        }
    }

    /// Notes that a wait until `deadline` has timed out.
    #[inline]
    pub fn note_reached(&mut self, deadline: Time) {
        if deadline >= self.deadline() {
            *self = Self::Expired;
        }
    }
}
