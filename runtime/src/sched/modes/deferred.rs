//! A goroutine that starts at a given time or on request, or never. Until then it has no stack.
//!
//! It is an unstarted goroutine that is in a wait, so its timer, `start`, `cancel` and a shutdown's kill race as the ends
//! of any wait do. Once it runs, the same word serves its own waits. So its closure first drops a [`StartGuard`], after
//! which the handle and the timer leave that word alone.

use crate::sched::goroutine::{Alarm, EndedBy, Outcome, Payload, Runnable, SpawnError, Task, Wakeup, task_slab};
use crate::sched::queue::timers::{Timer, Timers};
use crate::sched::shared::{Scheduler, TaskRef, current};
use crate::sched::worker::{Place, Placement, SpawnOptions};
use crate::sys::{self, clock, spin_lock::SpinLock, time::Time};
use std::sync::Arc;
use std::time::Duration;

struct Inner {
    scheduler: Arc<Scheduler>,
    processor: usize,
    timer: Timer<Alarm>,
    /// Until the start guard is dropped, which the goroutine outlives.
    is_pending: SpinLock<bool>,
}

// SAFETY: the timer is touched only under its heap's lock.
unsafe impl Send for Inner {}
// SAFETY: the same holds for shared use.
unsafe impl Sync for Inner {}

impl Inner {
    fn timers(&self) -> &Timers<Alarm> {
        &self.scheduler.processor(self.processor).timers
    }

    fn stop_timer(&self) {
        // SAFETY: the timer is only ever in this heap.
        unsafe { self.timers().remove(&self.timer) }
    }

    /// Stops the timer, and calls `action` if the goroutine has not begun to run.
    fn if_pending<R>(&self, action: impl FnOnce(&Task) -> Option<R>) -> Option<R> {
        let is_pending = self.is_pending.lock();
        self.stop_timer();
        if *is_pending { action(self.timer.target.task()) } else { None }
    }
}

impl Place for Inner {
    fn put(&self, unstarted: Runnable) {
        // SAFETY: the `Runnable` is the right to run the task, and is given up to whoever ends the wait.
        unsafe { unstarted.wait_state.prepare_to_park(EndedBy { kill: true, unpark: false }) }
    }
}

/// The closure must drop this before it does anything else, or is itself dropped.
pub struct StartGuard(Arc<Inner>);

impl Drop for StartGuard {
    fn drop(&mut self) {
        let mut is_pending = self.0.is_pending.lock();
        *is_pending = false;
        self.0.stop_timer();
    }
}

/// Dropping it changes nothing for the goroutine.
#[derive(Clone)]
pub struct Deferred(Arc<Inner>);

impl Scheduler {
    /// Also returns what [`Scheduler::spawn`] does.
    ///
    /// # Safety
    /// As for [`Scheduler::spawn`], and the closure treats its guard as it must.
    pub unsafe fn spawn_deferred<F: Send>(
        &self,
        options: SpawnOptions,
        closure: impl FnOnce(StartGuard) -> F,
    ) -> (Deferred, Result<TaskRef, TaskRef>) {
        let own = current::enter().filter(|guard| std::ptr::eq(guard.scheduler(), self));
        let own = own.map(|mut guard| (guard.local().tasks.take(), guard.processor().index));
        let (task, processor) = own.unwrap_or_else(|| (task_slab::take_one(), sys::random_below(self.procs())));
        // SAFETY: the alarm is used only while the start guard lives, and that is in the task.
        let timer = Timer::new(unsafe { Alarm::new(task) });
        let inner = Arc::new(Inner { scheduler: self.share(), processor, timer, is_pending: SpinLock::new(true) });
        let options = SpawnOptions { placement: Placement::In(&*inner), ..options };
        // SAFETY: the task has just been taken, and the caller vouches for the body.
        let handle = unsafe { self.spawn_into(task, options, Payload::pack(closure(StartGuard(inner.clone())))) };
        let deferred = Deferred(inner);
        // A shutdown that has passed it by would leave it waiting for ever.
        if self.phase.is_killing() {
            deferred.cancel();
        }
        (deferred, handle)
    }
}

impl Deferred {
    /// Has it start at `when`, and not at any time set before. Returns `false` if it is too late for that.
    pub fn start_at(&self, when: Time) -> bool {
        self.set_timer(when, clock::now)
    }

    /// The same, with one look at the clock.
    pub fn start_after(&self, delay: Duration) -> bool {
        let now = clock::now();
        self.set_timer(now + delay, || now)
    }

    fn set_timer(&self, when: Time, now: impl FnOnce() -> Time) -> bool {
        let set = |task: &Task| {
            let slack = || self.0.scheduler.slack_for(when, now());
            // SAFETY: the timer has just been removed, and the start guard removes it before `Inner` can go.
            task.wait_state.is_waiting().then(|| unsafe { self.0.timers().insert(when, slack, &self.0.timer) })
        };
        let is_set = self.0.if_pending(set).is_some();
        self.0.scheduler.idle.notify_timer(&*self.0.scheduler);
        is_set
    }

    pub fn start(&self) {
        if let Some(wakeup) = self.try_wake() {
            wakeup.ready();
        }
    }

    /// Drops its closure here and now. Returns `false` if it is too late for that.
    pub fn cancel(&self) -> bool {
        let unstarted = self.try_wake().and_then(Wakeup::into_runnable);
        unstarted.map(|task| self.0.scheduler.refuse(task, SpawnError::Killed)).is_some()
    }

    /// The first half of `start`, for a caller that cannot wake anybody yet.
    pub fn try_wake(&self) -> Option<Wakeup> {
        self.0.if_pending(|task| task.try_wake(Outcome::WOKEN))
    }
}
