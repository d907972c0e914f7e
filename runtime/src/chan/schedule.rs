//! What feeds a channel that has no senders: a timer, a context or a probe.
//!
//! Nothing runs when the time comes. A receiver asks the schedule, and if it must wait, makes the schedule's time its
//! own deadline. So a timer that nobody awaits costs nothing and belongs to no runtime, and nothing of an old setting
//! can arrive after a reset. Only futures need something to run: see `alarm.rs`.

use super::alarm::Spawn;
use super::seats::Seats;
use super::timer::{Setting, Timer};
use crate::sys::{clock, parking, time::Time};
use std::sync::Arc;
use std::time::Instant;

/// The status of a context. The channel asks it under its lock, so these methods do not wait or run user code.
pub trait Cancellation: Send + Sync {
    fn is_cancelled(&self) -> bool;
    fn deadline(&self) -> Option<Instant>;
}

pub enum Source<T> {
    /// The function makes a message of the time at which the timer was due.
    Timer(Timer, fn(Instant) -> T),
    /// The channel counts as closed from the instant at which the context is cancelled. It lets go of the context once
    /// that has closed it, since the context holds the channel.
    Context(Option<Arc<dyn Cancellation>>, Seats),
    /// The channel has a message whenever the function returns one, and taking that changes nothing. See `probe.rs`.
    Probe(Box<dyn Fn() -> Option<T> + Send>),
}

pub struct Schedule<T> {
    pub source: Source<T>,
    pub spawn_alarm: Spawn<T>,
}

impl<T> Schedule<T> {
    pub fn timer(&mut self) -> Option<&mut Setting> {
        if let Source::Timer(timer, _) = &mut self.source { Some(timer.setting()) } else { None }
    }

    pub fn take_context(&mut self) -> Option<Arc<dyn Cancellation>> {
        if let Source::Context(context, _) = &mut self.source { context.take() } else { None }
    }

    pub fn seats(&mut self) -> Option<&mut Seats> {
        if let Source::Context(_, seats) = &mut self.source { Some(seats) } else { None }
    }

    /// A context may wait for a `OnceLock` here, under the channel's lock.
    pub fn has_closed(&self) -> bool {
        matches!(&self.source, Source::Context(Some(context), _) if parking::forbid(|| context.is_cancelled()))
    }

    pub fn due(&mut self) -> Time {
        match &mut self.source {
            Source::Timer(timer, _) => timer.setting().time(),
            Source::Context(context, _) => {
                context.as_ref().and_then(|it| it.deadline()).map_or(Time::NEVER, clock::from_instant)
            }
            Source::Probe(_) => super::probe::PATIENCE,
        }
    }

    pub fn take(&mut self) -> Option<T> {
        match &mut self.source {
            Source::Timer(timer, message) => timer.setting().fire().map(message),
            Source::Context(..) => None,
            Source::Probe(probe) => probe(),
        }
    }

    /// Whether `take` would return a message.
    pub fn has_message(&mut self) -> bool {
        match &mut self.source {
            Source::Timer(timer, _) => timer.setting().is_due(),
            Source::Context(..) => false,
            Source::Probe(probe) => probe().is_some(),
        }
    }
}
