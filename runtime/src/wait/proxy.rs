//! A wait during which the waiter may run user code, such as the waker of a future that is to find it waiting.
//!
//! The waiter queues a proxy task in place of its own. Whoever ends the proxy's wait raises a [`Signal`], and the waiter
//! stays an ordinary running goroutine or thread until it waits for the signal.

use super::signal::Signal;
use crate::sched::NoKillGuard;
use crate::sched::{EndedBy, Outcome, Task};
use crate::sys::time::Time;
use std::sync::Arc;

#[must_use]
pub struct ProxyWaiter {
    /// The task must not move until it is out of every queue, and nothing may unwind before that.
    pub task: Task,
    signal: Arc<Signal>,
}

impl ProxyWaiter {
    pub fn begin() -> Self {
        let signal = Signal::new();
        let task = Task::proxy(signal.clone().into());
        // SAFETY: the proxy is new, and `end` takes its wake-up.
        unsafe { task.wait_state.prepare_to_park(EndedBy { kill: false, unpark: false }) };
        Self { task, signal }
    }

    /// Blocks until `deadline`, or without one withdraws. As in any wait, a winner's wake-up is taken in the end.
    pub fn end(&self, deadline: Option<Time>) -> Outcome {
        let outcome = deadline.map_or(Outcome::WITHDRAWN, |deadline| self.signal.wait(deadline));
        if self.task.wait_state.try_wake(outcome) {
            // SAFETY: it is a proxy, whose wait has just been ended.
            drop(unsafe { self.task.take_proxy_waker() });
        } else if outcome != Outcome::WOKEN {
            let _no_kill = NoKillGuard::new();
            self.signal.wait(Time::NEVER);
        }
        self.task.wait_state.outcome()
    }
}
