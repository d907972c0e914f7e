//! A timer or a ticker, and the turns that its receivers take.
//!
//! If all receivers of a ticker slept until its next tick, each tick would wake them all. So each sleeps one period
//! longer than the one before it. One that leaves early makes a gap, and a reset can make them all late. Therefore
//! whoever has waited here, or resets the timer, afterwards wakes the first receiver if that would miss the next tick.
//! The woken receiver goes back to the front with the right time.

use super::waiter::ChanWaiter;
use crate::sched::note_deadline;
use crate::sys::{clock, time::Time};
use crate::wait::queue::{End, Queue, WakeGuard};
use std::time::{Duration, Instant};

/// Each run of a simulation works on its own copy of the real setting, so that virtual time changes no real timer.
pub struct Timer {
    real: Setting,
    simulated: Setting,
    simulated_run: Option<u64>,
}

pub struct Setting {
    /// `None` once the timer has fired or been stopped.
    pub due: Option<Instant>,
    pub period: Option<Duration>,
    pub receivers: Queue<ChanWaiter>,
}

impl Timer {
    pub fn new(due: Instant, period: Option<Duration>) -> Self {
        note_deadline(Some(due));
        let setting = || Setting { due: Some(due), period, receivers: Queue::new() };
        Self { real: setting(), simulated: setting(), simulated_run: None }
    }

    /// The setting that goes by the caller's clock.
    pub fn setting(&mut self) -> &mut Setting {
        let Some(run) = clock::simulated_run() else { return &mut self.real };
        if self.simulated_run.replace(run) != Some(run) {
            (self.simulated.due, self.simulated.period) = (self.real.due, self.real.period);
        }
        &mut self.simulated
    }
}

impl Setting {
    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= clock::instant())
    }

    pub fn time(&self) -> Time {
        self.due.map_or(Time::NEVER, clock::from_instant)
    }

    /// If the timer is due, sets it for its next tick and returns the time at which it was due.
    pub fn fire(&mut self) -> Option<Instant> {
        let (due, now) = (self.due?, clock::instant());
        let late = now.checked_duration_since(due)?;
        // Ticks that were missed are skipped, and the rest keep their phase.
        self.due = self.period.and_then(|period| {
            let into_period = late.as_nanos().checked_rem(period.as_nanos()).unwrap_or(0);
            (now - Duration::from_nanos(into_period as u64)).checked_add(period)
        });
        note_deadline(self.due);
        Some(due)
    }

    /// Decides at which end of the queue a receiver waits, and until when.
    pub fn assign_turn(&self, waiter: &ChanWaiter) -> (End, Time) {
        let (due, has_waited) = (self.time(), waiter.wakes_at.get().is_some());
        let wakes_at = |end| self.receivers.peek(end).and_then(|waiter| waiter.wakes_at.get());
        let turn = match (wakes_at(End::Front), wakes_at(End::Back)) {
            (Some(first), Some(last)) if first <= due || !has_waited => {
                (End::Back, due.max(last + self.period.unwrap_or_default()))
            }
            _ => (End::Front, due),
        };
        waiter.wakes_at.set(Some(turn.1));
        turn
    }

    pub fn pop_late_receiver(&mut self) -> Option<WakeGuard<ChanWaiter>> {
        let due = Some(self.time());
        self.receivers.pop_if(|first| first.wakes_at.get() > due)
    }
}
