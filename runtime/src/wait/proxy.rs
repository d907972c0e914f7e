//! A wait during which the waiter may run user code, such as the waker of a future that is to find it waiting.
//!
//! The waiter queues a proxy record in place of its own. Whoever ends the proxy's wait raises a [`Signal`], and the waiter
//! stays an ordinary running goroutine or thread until it waits for the signal.

use super::signal::Signal;
use crate::sched::current::Shield;
use crate::sched::{Outcome, Record};
use crate::sys::time::Time;
use std::sync::Arc;

#[must_use]
pub struct ProxyWaiter {
    /// The record must not move until it is out of every queue, and nothing may unwind before that.
    pub record: Record,
    signal: Arc<Signal>,
}

impl ProxyWaiter {
    pub fn begin() -> Self {
        let signal = Signal::new();
        let record = Record::relay(signal.clone().into());
        record.waiter.arm(false, false);
        Self { record, signal }
    }

    /// Blocks until `deadline`, or without one withdraws. As in any wait, a winner's wake-up is taken in the end.
    pub fn end(&self, deadline: Option<Time>) -> Outcome {
        let outcome = deadline.map_or(Outcome::WITHDRAWN, |deadline| self.signal.wait(deadline));
        if self.record.waiter.claim(outcome) {
            // SAFETY: it is a relay, and has just been claimed.
            drop(unsafe { self.record.retire_relay() });
        } else if outcome != Outcome::WOKEN {
            let _shield = Shield::raise();
            self.signal.wait(Time::NEVER);
        }
        self.record.waiter.outcome()
    }
}
