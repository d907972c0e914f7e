//! A channel that has a message for as long as something outside is ready, such as a socket.
//!
//! The channel keeps no readiness of its own. It asks under its lock, both to receive and before a waiter joins the
//! queue, and every event takes that lock to wake all waiters. So no event is lost, and a stale one wins no select.

use super::Receiver;
use super::channel::Channel;
use super::schedule::Source;
use crate::sched::{Outcome, Wakeup};
use crate::sys::time::Time;
use crate::wait::queue::Lock;

/// The deadline of a wait that an event from outside may end. It is a century away, and only tells the deadlock check
/// that the waiter is not stuck.
pub const PATIENCE: Time = Time(100 * 365 * 24 * 3600 * 1_000_000_000);

/// The side that reports events. Dropping it disconnects the channel, which then asks no more.
pub struct Probe(Receiver<()>);

impl Probe {
    /// `is_ready` is called under a spin lock, so it does not wait or run user code.
    pub fn new(is_ready: impl Fn() -> bool + Send + 'static) -> Self {
        Self(super::scheduled(Source::Probe(Box::new(move || is_ready().then_some(())))))
    }

    pub fn receiver(&self) -> Receiver<()> {
        self.0.clone()
    }

    /// Has every waiter ask again. It runs no user code, and adds to `woken` those whose waits it has ended. They
    /// unlink themselves.
    pub fn notify(&self, woken: &mut Vec<Wakeup>) {
        let mut state = self.channel().lock();
        woken.extend(state.receiving_tasks().filter_map(|task| task.try_wake(Outcome::WITHDRAWN)));
        woken.extend(state.pending.as_mut().and_then(|pending| pending.alarm.ring()));
    }

    fn channel(&self) -> &Channel<()> {
        self.0.channel().expect("a probe has a channel")
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.channel().change(|state| {
            state.is_closed = true;
            state.schedule.take()
        });
    }
}
