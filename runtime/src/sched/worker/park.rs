//! The calls by which a running goroutine leaves its M to others: parking, yielding and being preempted.

use super::switch::switch_away;
use super::ties::lock_thread_if_tied;
use crate::fiber::prefetch;
use crate::sched::goroutine::{Alarm, Outcome, Runnable, Task, TaskFlags};
use crate::sched::policy::Arrival;
use crate::sched::policy::pick::SHORT_SLICE;
use crate::sched::queue::timers::{Timer, Timers};
use crate::sched::shared::seams::{self, Crossing, YieldPoint};
use crate::sched::shared::{ProcessorGuard, Role, Scheduler, Worker, current};
use crate::sys::sync::LOCKS_SPIN;
use crate::sys::time::Time;
use crate::sys::{clock, fork, kernel, parking};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Parks the caller until whoever ends its wait wakes it. A plain thread blocks instead.
///
/// # Safety
/// `me` is the caller's task, which has prepared to park and has run no user code since.
#[inline(always)]
pub unsafe fn park(me: &Task, deadline: Time) {
    // SAFETY: after the switch, only the heap of timers is used, which any thread may use.
    let Some(worker) = (unsafe { current::worker() }) else {
        // SAFETY: a caller without a worker has a plain thread's task.
        return unsafe { park_thread(me, deadline) };
    };
    debug_assert!(parking::may_park(), "a goroutine parks while it holds a lock of the runtime's");
    // SAFETY: the task outlasts this call. The timer stays in this frame, which nothing unwinds, until it is out of the
    // heap; if it has ended the wait, it was taken out first. Whoever ends the wait queues the goroutine, once.
    unsafe {
        let timer = Timer::new(Alarm::new(me.into()));
        me.wait_state.note_frame(prefetch::stack_pointer());
        let timers = (deadline != Time::NEVER).then(|| set_timer(worker, me, deadline, &timer));
        current::with_wait_info(|info| info.note_block(worker.scheduler().coarse_now()));
        let mut guard = worker.enter();
        let next = guard.as_mut().and_then(ProcessorGuard::pick);
        // The switch is in no function of its own, since the return from one would be mispredicted.
        switch_away(worker, guard, me, next);
        if let Some(timers) = timers
            && me.wait_state.outcome() != Outcome::TIMED_OUT
        {
            timers.remove(&timer);
        }
    }
}

/// # Safety
/// As for [`park`], and the task is a plain thread's.
#[inline(never)]
unsafe fn park_thread(me: &Task, deadline: Time) {
    seams::note_crossing(Crossing::BlockThread { deadline });
    if deadline == Time::NEVER {
        fork::expect_other_thread();
    }
    // SAFETY: the task is a plain thread's.
    unsafe { me.thread_parker() }.park(deadline, || me.wait_state.try_wake(Outcome::TIMED_OUT));
}

/// # Safety
/// As for [`Timers::insert`].
#[inline(never)]
unsafe fn set_timer<'a>(worker: Worker<'a>, me: &Task, deadline: Time, timer: &Timer<Alarm>) -> &'a Timers<Alarm> {
    let is_bound = me.flags.is(TaskFlags::BOUND);
    let timers = if is_bound { &worker.machine().pinned_timers } else { &worker.last_processor().timers };
    if me.flags.is(TaskFlags::HIGH) {
        worker.last_processor().last_urgent_timer.fetch_max(deadline.0, Relaxed);
    }
    let is_exact = me.flags.is(TaskFlags::HIGH | TaskFlags::BOUND);
    // The coarse clock stands still while no P is held.
    let now = || if worker.lease.is_quiet() { worker.scheduler().coarse_now() } else { clock::now() };
    let slack = || if is_exact { Duration::ZERO } else { worker.scheduler().slack_for(deadline, now()) };
    // SAFETY: the caller's promise is the same.
    unsafe { timers.insert(deadline, slack, timer) };
    timers
}

/// Lets other goroutines run. A plain thread yields to other threads.
#[inline]
pub fn yield_now() {
    give_way(Arrival::Yielded);
}

/// A chance to do what the monitor has asked: to yield if the slice is spent, or to find a P if that has been taken.
#[inline(always)]
pub fn check_preempt() {
    // SAFETY: the worker is used only for this load.
    if unsafe { current::worker() }.is_some_and(|worker| !worker.lease.is_quiet()) {
        answer_monitor();
    }
}

#[cold]
fn answer_monitor() {
    let Some((worker, me)) = parkable_caller() else { return };
    if let Some(driver) = &worker.scheduler().driver {
        return driver.yield_point(YieldPoint::Call);
    }
    let is_due = match me.flags.is(TaskFlags::BOUND) {
        true => worker.is_pinned_slice_spent(),
        false if worker.enter().is_some() => worker.lease.is_preempted(),
        false => !may_go_on_without_processor(worker),
    };
    if is_due {
        give_way(Arrival::Preempted);
    }
}

/// A goroutine that has just got a lock of the OS, after losing its P, gets a short slice in which to release that. If it
/// queued at once, whichever goroutine has the P now would block on the same lock, and so on for ever.
fn may_go_on_without_processor(worker: Worker) -> bool {
    let (slice_start, now) = (&worker.own().slice_start, clock::now());
    if worker.was_locked_out.swap(false, Relaxed) {
        slice_start.set(now);
    }
    worker.own().role.get() == Role::Pooled && now < slice_start.get() + SHORT_SLICE
}

/// The calling goroutine and its M, if it may park. The functions of this file switch only as their last step, and so
/// never use the worker afterwards.
#[inline(always)]
fn parkable_caller<'a>() -> Option<(Worker<'a>, current::Me)> {
    // SAFETY: this is private to the file, whose functions do not use the worker after a switch.
    unsafe { current::worker() }.zip(current::goroutine()).filter(|_| parking::may_park())
}

#[inline(always)]
fn give_way(arrival: Arrival) {
    let Some((worker, me)) = parkable_caller() else { return kernel::yield_now() };
    lock_thread_if_tied();
    let Some(mut guard) = worker.enter() else { return reacquire_processor(worker, &me, arrival) };
    if !me.flags.is_ordinary() || !worker.scheduler().queues.allow_fast_path() {
        return give_way_by_priority(guard, &me, arrival);
    }
    let Some(next) = guard.pick().or_else(|| guard.take_due_events()) else {
        // A P that is on loan picks nothing though others may wait, and only the scheduler stack gives it back.
        if guard.processor().lender().is_some() {
            give_way_by_priority(guard, &me, arrival);
        }
        return;
    };
    // SAFETY: the caller is in no wait, queues itself once, and switches away.
    unsafe {
        requeue(&mut guard, Runnable::new(&me), arrival);
        switch_away(worker, Some(guard), &me, Some(next));
    }
}

/// The goroutine queues itself before the pick, and so gives way only to those whose priority puts them first.
#[inline(never)]
fn give_way_by_priority(mut guard: ProcessorGuard, me: &Task, arrival: Arrival) {
    // SAFETY: the caller is in no wait, queues itself once, and switches away.
    unsafe {
        requeue(&mut guard, Runnable::new(me), arrival);
        let next = guard.pick();
        switch_away(guard.worker(), Some(guard), me, next);
    }
}

#[inline(always)]
fn requeue(guard: &mut ProcessorGuard, task: Runnable, arrival: Arrival) {
    match arrival {
        Arrival::Yielded => guard.push_last(task),
        _ => guard.scheduler().enqueue(task, arrival),
    }
}

/// For a goroutine without a P: it finds one, or queues. A goroutine that is bound to its M needs none.
#[cold]
fn reacquire_processor(worker: Worker, me: &Task, arrival: Arrival) {
    let (scheduler, role) = (worker.scheduler(), worker.own().role.get());
    if let Some(driver) = &scheduler.driver {
        return driver.yield_point(YieldPoint::Yield);
    }
    let is_for_pinned = worker.pinned.needs_machine() || role == Role::Pinned;
    let may_go_on = match me.flags.is(TaskFlags::BOUND) {
        true => !worker.has_other_pinned_work(),
        false => role == Role::Extra && !is_for_pinned,
    };
    if may_go_on {
        return;
    }
    // While threads have run out, others are waiting for this one.
    let may_stay = !is_for_pinned && !scheduler.idle.state().is_starved();
    match may_stay.then(|| scheduler.idle.acquire(scheduler)).flatten() {
        Some(processor) => worker.adopt(processor).processor().set_lender(None),
        None => requeue_and_switch(arrival),
    }
}

/// Queues the calling goroutine, and leaves its M to find something else to do. It does nothing if it may not park.
pub fn requeue_and_switch(arrival: Arrival) {
    let Some((worker, me)) = parkable_caller() else { return };
    lock_thread_if_tied();
    // SAFETY: a caller that may park is in no wait. It queues itself once, and switches away.
    unsafe {
        worker.scheduler().enqueue(Runnable::new(&me), arrival);
        switch_away(worker, None, &me, None);
    }
}

/// The caller has lost this long to another processor that uses the same channel.
pub fn note_contention(lost: Duration) {
    // SAFETY: the worker is used only for this sum.
    if let Some(worker) = unsafe { current::worker() } {
        worker.own().contention.update(|contention| contention + lost);
    }
}

/// Whether a lock's holder may be running at this moment.
pub fn others_may_run() -> bool {
    let state = || current::with_scheduler(|own| own.map(|own| own.idle.state()));
    LOCKS_SPIN && state().is_none_or(|now| now.spinners() + 1 < now.held_processors())
}

/// Whether to spin before waiting: what is awaited may come from a running thread, and there is nothing better to do.
pub fn is_spinning_worthwhile() -> bool {
    // SAFETY: the worker is used only for this look.
    others_may_run() && unsafe { current::worker() }.is_none_or(|worker| worker.last_processor().queue.is_empty())
}

/// Counts the caller as a goroutine that a descriptor may wake, while `wait` runs. That must not unwind.
pub fn awaiting_descriptor<R>(wait: impl FnOnce() -> R) -> R {
    let count = |change| {
        // SAFETY: the worker is fetched anew for each count.
        if let Some(worker) = unsafe { current::worker() } {
            worker.descriptor_waits.store(worker.descriptor_waits.load(Relaxed) + change, Relaxed);
        }
    };
    count(1);
    let result = wait();
    count(-1);
    result
}

impl Scheduler {
    /// To be called after `Poller::watch`. An M that takes Ps looks at the poller before it sleeps, and no other does.
    pub fn notify_watch(&self) {
        // SAFETY: the worker is used only for this look.
        let is_pooled = unsafe { current::worker() }.is_some_and(|worker| worker.own().role.get() == Role::Pooled);
        if !is_pooled || !self.runs_caller() {
            self.idle.notify_timer(self);
        }
    }
}
