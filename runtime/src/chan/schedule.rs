//! What the clock does to a channel.
//!
//! Nothing runs when the time comes. A receiver compares the schedule with the clock, and if it must wait, makes
//! that time its own deadline. So a timer that nobody awaits costs nothing and belongs to no runtime, and once a
//! schedule has been changed nothing of the old one can arrive. Only futures need something to run: see `alarm.rs`.

use super::alarm::Spawn;
use crate::sys::clock;
use crate::sys::time::Time;
use std::task::Poll;
use std::time::{Duration, Instant};

pub struct Schedule<T> {
    /// `None` once it has fired or been stopped.
    pub due: Option<Instant>,
    pub period: Option<Duration>,
    /// Makes the message. Without it, the channel closes instead.
    pub message: Option<fn(Instant) -> T>,
    pub spawn_alarm: Spawn<T>,
}

impl<T> Schedule<T> {
    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= clock::instant())
    }

    pub fn has_message(&self) -> bool {
        self.message.is_some() && self.is_due()
    }

    pub fn has_closed(&self) -> bool {
        self.message.is_none() && self.is_due()
    }

    pub fn time(&self) -> Time {
        self.due.map_or(Time::NEVER, clock::from_instant)
    }

    /// `Ready(None)` says that the channel has closed.
    #[cold]
    pub fn take(&mut self) -> Poll<Option<T>> {
        let Some((due, late)) = self.due.and_then(|due| Some((due, clock::instant().checked_duration_since(due)?)))
        else {
            return Poll::Pending;
        };
        let Some(message) = self.message else { return Poll::Ready(None) };
        // Ticks that were missed are skipped, and the rest keep their phase.
        self.due = self.period.and_then(|period| {
            let into_period = Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64);
            (due + (late - into_period)).checked_add(period)
        });
        Poll::Ready(Some(message(due)))
    }
}
