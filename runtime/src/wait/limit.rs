//! How long a call may wait. The clock is read only if it does have to.

use crate::sched::Outcome;
use crate::sys::clock;
use crate::sys::time::Time;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    /// Not at all, or no longer.
    Spent,
    After(Duration),
    At(Time),
}

impl Limit {
    pub const NONE: Self = Self::At(Time::NEVER);

    #[inline]
    pub fn after(timeout: Duration) -> Self {
        if timeout.is_zero() { Self::Spent } else { Self::After(timeout) }
    }

    #[inline]
    pub fn at(deadline: Instant) -> Self {
        Self::At(clock::from_instant(deadline))
    }

    #[inline(always)]
    pub fn is_spent(self) -> bool {
        matches!(self, Self::Spent)
    }

    /// A timeout runs from the first call of this.
    #[inline(always)]
    pub fn deadline(&mut self) -> Time {
        match *self {
            Self::At(deadline) => deadline,
            Self::After(timeout) => {
                let deadline = clock::now() + timeout;
                *self = Self::At(deadline);
                deadline
            }
            Self::Spent => Time(0),
        }
    }

    /// After a wait until `deadline` that has left every queue: notes a timeout, and unwinds for a kill.
    #[inline(always)]
    pub fn heed(&mut self, outcome: Outcome, deadline: Time) {
        match outcome {
            Outcome::TIMED_OUT => self.reach(deadline),
            Outcome::KILLED => super::unwind(),
            _ => {}
        }
    }

    /// Notes that a wait until `deadline` has timed out.
    #[inline]
    pub fn reach(&mut self, deadline: Time) {
        if deadline >= self.deadline() {
            *self = Self::Spent;
        }
    }
}
