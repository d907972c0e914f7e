//! When the scheduler asks its poller, and where the woken go.

use super::claim::Claim;
use super::global_queue::Batch;
use super::poller::Poller;
use super::record::{Runnable, Wakeup};
use super::{Scheduler, current};
use crate::sys::clock;
use crate::sys::time::Time;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long busy Ps go without a look. A look costs about a thousandth of that.
const NEGLECT: Duration = Duration::from_micros(300);

impl Scheduler {
    /// It is made when first asked for, since it takes descriptors.
    #[inline]
    pub fn poller(&self) -> io::Result<&Arc<Poller>> {
        match self.poller.get() {
            Some(poller) => Ok(poller),
            None => Poller::new().map(|poller| self.poller.get_or_init(|| Arc::new(poller))),
        }
    }

    /// After [`Poller::watch`]. An M that takes Ps looks for itself before it sleeps; one in its berth never does.
    pub fn notify_watch(&self) {
        if current::machine_of(self).is_none_or(|machine| machine.is_berthed.get()) {
            self.idle.notify_timer(self);
        }
    }

    #[inline]
    pub(super) fn poller_in_use(&self) -> Option<&Poller> {
        self.poller.get().map(|poller| &**poller).filter(|poller| poller.is_in_use())
    }

    /// For the M that sleeps in the poller. Returns whether it has queued goroutines.
    pub(super) fn wait_in_poller(&self, deadline: Time, may_wait: impl FnOnce() -> bool) -> bool {
        let poller = self.poller.get().expect("it has been in use");
        poller.wait(deadline, may_wait, |woken| self.own_of(woken)).map(|batch| self.global.push(batch)).is_some()
    }

    /// For the monitor: no P may have switched for a while.
    pub(super) fn poll_if_neglected(&self, now: Time) {
        let neglected = self.poller_in_use().filter(|poller| now - poller.last_look() >= 2 * NEGLECT);
        if let Some(batch) = neglected.and_then(|poller| poller.look(|woken| self.own_of(woken))) {
            self.inject_all(batch);
        }
    }

    fn own_of(&self, woken: impl ExactSizeIterator<Item = Wakeup>) -> Option<Batch<Runnable>> {
        let (count, mut own) = (woken.len(), woken.filter_map(|wakeup| wakeup.keep_for(self)));
        if count <= 1 {
            return own.next().map(Batch::one);
        }
        let mut all = Vec::with_capacity(count);
        all.extend(own);
        Some(Batch::many(all))
    }

    /// Exact at a standstill.
    pub(super) fn awaits_descriptor(&self) -> bool {
        self.machines.lock().iter().map(|machine| machine.descriptor_waits.load(Relaxed)).sum::<isize>() != 0
    }
}

impl Claim {
    /// Returns the first goroutine whose descriptor is ready, and queues the others here.
    #[inline]
    pub fn poll(&mut self) -> Option<Runnable> {
        self.scheduler().poller_in_use()?.look(|woken| self.accept(woken))
    }

    #[inline]
    pub fn poll_if_neglected(&mut self) {
        if self.scheduler().poller_in_use().is_some_and(|poller| clock::now() - poller.last_look() >= NEGLECT)
            && let Some(runnable) = self.poll()
        {
            self.push_back(runnable);
        }
    }
}

/// Counts the caller as one whom a descriptor may wake, so that no deadlock is reported. `wait` does not unwind.
pub fn awaiting_descriptor<R>(wait: impl FnOnce() -> R) -> R {
    let count = |change| {
        if let Some(machine) = current::machine() {
            machine.descriptor_waits.store(machine.descriptor_waits.load(Relaxed) + change, Relaxed);
        }
    };
    count(1);
    (wait(), count(-1)).0
}
