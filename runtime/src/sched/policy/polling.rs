//! When the scheduler looks at its timers and its poller, and where the goroutines that they wake go.

use crate::fiber::prefetch;
use crate::sched::goroutine::{Runnable, TaskFlags, Wakeup};
use crate::sched::queue::shared_queues::Queue;
use crate::sched::shared::{Poller, Processor, ProcessorGuard, Scheduler};
use crate::sys::clock;
use crate::sys::time::Time;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long busy Ps go without a look at the poller. A look costs about a thousandth of that.
const POLL_PERIOD: Duration = Duration::from_micros(300);

/// A wait that is shorter than this has the least slack. It allows for the lag of the coarse clock.
const SHORT_WAIT: Duration = Duration::from_millis(4);
/// A longer one may be late by this share of the rest of its length.
const SLACK_DIVISOR: u32 = 16;
/// The least is well below the time that a thread takes to wake.
const LEAST_SLACK: Duration = Duration::from_nanos(1 << 13);
const MOST_SLACK: Duration = Duration::from_nanos(1 << 20);

impl Scheduler {
    /// How much later than `deadline` a timer may fire, so as to fire together with others. `now` may lag a little.
    #[inline]
    pub fn slack_for(&self, deadline: Time, now: Time) -> Duration {
        if self.driver.is_some() {
            return Duration::ZERO;
        }
        ((deadline - (now + SHORT_WAIT)) / SLACK_DIVISOR).clamp(LEAST_SLACK, MOST_SLACK)
    }

    /// Queues this scheduler's ordinary goroutines as woken, and wakes the other tasks. Returns whether it has queued
    /// any, in which case the caller must see to it that an M looks.
    fn queue_woken(&self, woken: impl Iterator<Item = Wakeup>) -> bool {
        let push = |task: Runnable| {
            let is_fresh = task.flags.is(TaskFlags::SLICED) && !task.has_started();
            self.queues.push(if is_fresh { Queue::Fresh } else { Queue::Woken }, task);
        };
        woken.filter_map(|wakeup| wakeup.keep_for(self)).map(push).count() > 0
    }

    /// Queues the goroutines whose timers on this P are due.
    pub fn fire_timers(&self, processor: &Processor, now: Time) {
        if self.queue_woken(processor.timers.time_out(now)) {
            self.idle.notify_shared(self);
        }
    }

    /// For the M that sleeps in the poller. Returns whether it has queued goroutines.
    pub fn wait_in_poller(&self, deadline: Time, may_wait: &dyn Fn() -> bool) -> bool {
        let poller = self.poller().expect("the poller has been in use");
        poller.wait(deadline, may_wait, |woken| Some(self.queue_woken(woken))) == Some(true)
    }

    /// For the monitor, since no P may have switched for a while.
    pub fn poll_if_neglected(&self, now: Time) {
        self.poll_if_due(now, 2 * POLL_PERIOD);
    }

    fn poll_if_due(&self, now: Time, period: Duration) {
        if let Some(poller) = self.poller_if_due(now, period)
            && poller.look(|woken| Some(self.queue_woken(woken))) == Some(true)
        {
            self.idle.notify_shared(self);
        }
    }

    fn poller_if_due(&self, now: Time, period: Duration) -> Option<&Poller> {
        self.poller_in_use().filter(|poller| now - poller.last_look() >= period)
    }
}

/// The first two methods are for a P that has other work. One that has run dry keeps the woken goroutines in its own ring,
/// which is quicker.
impl ProcessorGuard<'_> {
    /// A due timer stays in the P's heap until its turn, so that its goroutine stays near its data. The timers are fired
    /// into the shared queues only if one may have high priority, or would wait behind goroutines that were woken later.
    pub(super) fn queue_due_events(&self, now: Time) {
        let (scheduler, own) = (self.scheduler(), self.processor());
        let earliest = own.timers.earliest();
        if earliest <= now && (earliest.0 <= own.last_urgent_timer.load(Relaxed) || scheduler.queues.has(Queue::Woken))
        {
            scheduler.fire_timers(own, now);
        }
        scheduler.poll_if_due(now, POLL_PERIOD);
    }

    pub(super) fn take_due_timer(&mut self, now: Time) -> Option<Runnable> {
        let (scheduler, timers) = (self.scheduler(), &self.processor().timers);
        if prefetch::is_worthwhile() && timers.earliest() <= now {
            self.prefetch_timers(now);
        }
        timers.time_out(now).find_map(|wakeup| wakeup.keep_for(scheduler))
    }

    /// Returns the goroutine whose timer on that P was due first.
    pub fn take_timers(&mut self, of: &Processor, now: Time) -> Option<Runnable> {
        self.keep(of.timers.time_out(now))
    }

    /// Reads the clock only if there is a timer.
    pub fn take_own_timers(&mut self) -> Option<Runnable> {
        let own = self.processor();
        if own.timers.earliest() == Time::NEVER { None } else { self.take_timers(own, clock::now()) }
    }

    /// Returns the first goroutine whose descriptor is ready.
    #[inline]
    pub fn poll(&mut self) -> Option<Runnable> {
        self.scheduler().poller_in_use()?.look(|woken| self.keep(woken))
    }

    /// For a goroutine that yields with nothing queued, perhaps in a tight loop.
    pub fn take_due_events(&mut self) -> Option<Runnable> {
        let scheduler = self.scheduler();
        let is_poll_due = || scheduler.poller_in_use().and_then(|_| scheduler.poller_if_due(clock::now(), POLL_PERIOD));
        self.take_own_timers().or_else(|| is_poll_due().and_then(|_| self.poll()))
    }

    /// Returns the first ordinary goroutine of this scheduler, queues the others here, and wakes the other tasks.
    fn keep(&mut self, woken: impl Iterator<Item = Wakeup>) -> Option<Runnable> {
        let scheduler = self.scheduler();
        let mut own = woken.filter_map(|wakeup| wakeup.keep_for(scheduler));
        let first = own.next()?;
        own.for_each(|task| self.push_back(task));
        Some(first)
    }
}
