//! A goroutine that starts at a given time or on request, or never. Until then it has no stack.
//!
//! It is an unstarted goroutine with an armed cell, so its timer, `start`, `cancel` and a shutdown's kill race as the
//! ends of any wait do. Once it runs, the same cell serves its own waits; so its closure first drops a [`Fuse`], after
//! which the handle and the timer leave the cell alone.

use super::payload::Payload;
use super::processor::Alarm;
use super::record::{Record, Refusal, Shared, Wakeup};
use super::timers::{Timer, Timers};
use super::waiter::Outcome;
use super::{Birth, Scheduler, current, records};
use crate::sys::{self, spin_lock::SpinLock, time::Time};
use std::sync::Arc;

struct Clockwork {
    scheduler: Arc<Scheduler>,
    processor: usize,
    timer: Timer<Alarm>,
    /// Until the fuse is dropped, which the goroutine outlives.
    is_live: SpinLock<bool>,
}

// SAFETY: the timer is touched only under its heap's lock.
unsafe impl Send for Clockwork {}
// SAFETY: as above.
unsafe impl Sync for Clockwork {}

impl Clockwork {
    fn timers(&self) -> &Timers<Alarm> {
        &self.scheduler.processor(self.processor).timers
    }

    /// Stops the timer, and calls `action` if the cell is still the dormant goroutine's.
    fn if_live<R>(&self, action: impl FnOnce(&Record) -> Option<R>) -> Option<R> {
        let is_live = self.is_live.lock();
        // SAFETY: the timer is only ever in this heap, and the record is there as long as the fuse.
        unsafe {
            self.timers().remove(&self.timer);
            if *is_live { action(self.timer.target.0.as_ref()) } else { None }
        }
    }
}

/// The closure must drop this before it does anything else, or is itself dropped.
pub struct Fuse(Arc<Clockwork>);

impl Drop for Fuse {
    fn drop(&mut self) {
        let mut is_live = self.0.is_live.lock();
        *is_live = false;
        // SAFETY: the timer is only ever in this heap.
        unsafe { self.0.timers().remove(&self.0.timer) };
    }
}

/// Dropping it changes nothing for the goroutine.
#[derive(Clone)]
pub struct Dormant(Arc<Clockwork>);

impl Scheduler {
    /// Also returns what [`Scheduler::spawn`] does.
    ///
    /// # Safety
    /// As for [`Scheduler::spawn`], and the closure treats its fuse as it must.
    pub unsafe fn spawn_dormant<F: Send>(
        &self,
        birth: Birth,
        closure: impl FnOnce(Fuse) -> F,
    ) -> (Dormant, Result<Shared, Shared>) {
        let own_machine = current::machine_of(self);
        let record = records::take_for_caller();
        let clockwork = Arc::new(Clockwork {
            scheduler: self.share(),
            processor: own_machine.map_or_else(|| sys::random_below(self.procs()), |own| own.last_processor().index),
            timer: Timer::new(Alarm(record)),
            is_live: SpinLock::new(true),
        });
        // SAFETY: the record is not in use, and the caller's promises. The `Runnable` is made anew by the wait's
        // winner.
        let handle = unsafe {
            record.as_ref().payload.put(Payload::pack(closure(Fuse(clockwork.clone()))));
            self.admit(record, birth, own_machine.is_some(), |runnable| runnable.waiter.arm(true, false))
        };
        let dormant = Dormant(clockwork);
        // A shutdown that has passed it by would leave it dormant for ever.
        if self.phase.is_killing() {
            dormant.cancel();
        }
        (dormant, handle)
    }
}

impl Dormant {
    /// Has it start at `when`, and not at any time set before. Returns `false` if it is too late for that.
    pub fn start_at(&self, when: Time) -> bool {
        let set = |record: &Record| {
            // SAFETY: the timer has just been removed, and the fuse removes it before the clockwork can go.
            record.waiter.is_armed().then(|| unsafe { self.0.timers().insert(when, &self.0.timer) })
        };
        let is_set = self.0.if_live(set).is_some();
        self.0.scheduler.idle.notify_timer(&*self.0.scheduler);
        is_set
    }

    pub fn start(&self) {
        self.claim().into_iter().for_each(Wakeup::send);
    }

    /// Drops its closure here and now. Returns `false` if it is too late for that.
    pub fn cancel(&self) -> bool {
        // SAFETY: while the fuse is live, it has not started.
        let refuse = |wakeup: Wakeup| unsafe { self.0.scheduler.refuse(wakeup.into_runnable(), Refusal::Killed) };
        self.claim().map(refuse).is_some()
    }

    fn claim(&self) -> Option<Wakeup> {
        self.0.if_live(|record| record.claim(Outcome::WOKEN))
    }
}
