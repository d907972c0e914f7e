//! Switching between goroutines.
//!
//! A goroutine that leaves its fiber switches straight to the next one. It goes by way of its M's scheduler stack only
//! when there is no next one, or that one needs something slow: a new fiber, or a wait until its own has been left.
//! Only the scheduler stack ever waits for a fiber, so two Ms that have taken each other's goroutines cannot wait for
//! each other.
//!
//! The M stays inside its lease across a switch, so the monitor never takes a P from under one. Every stack that is
//! resumed begins by leaving the lease: in [`switch_away`], in [`fiber_main`] or in [`Worker::run`].

use super::exit::finish_task;
use super::ties::lock_thread_if_tied;
use crate::fiber::{self, Carrier, Fiber};
use crate::sched::goroutine::{Runnable, SpawnError, Task};
use crate::sched::shared::seams::Event;
use crate::sched::shared::{Machine, ProcessorGuard, Scheduler, Spare, Worker, current};
use crate::sys::{self, fork, parking};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

/// Leaves the M to `next`, or to its scheduler stack, and returns when the calling goroutine is resumed.
///
/// # Safety
/// `me` is the calling goroutine, which has been or will be queued once for this call. `worker` is its M, and `guard`
/// that M's. Neither is used afterwards.
#[inline(always)]
pub(super) unsafe fn switch_away(worker: Worker, guard: Option<ProcessorGuard>, me: &Task, next: Option<Runnable>) {
    // A goroutine that was woken before it had left can be its own successor.
    if next.as_ref().is_none_or(|next| !ptr::eq(&**next, me)) {
        // SAFETY: a running goroutine has a fiber. Only a spare fiber is ever resumed without an M.
        let resumer = unsafe { leave_fiber(worker, guard, me.fiber().unwrap_unchecked(), next).unwrap_unchecked() };
        current::set_worker(resumer);
        resumer.lease.leave();
    }
}

/// Switches to `next`, or to the scheduler stack. Returns the M that resumes `from`.
///
/// # Safety
/// `from` is the caller, and `worker` is its M.
#[inline(always)]
unsafe fn leave_fiber<'a>(
    worker: Worker<'a>,
    guard: Option<ProcessorGuard>,
    from: NonNull<Fiber>,
    next: Option<Runnable>,
) -> Option<Worker<'a>> {
    worker.is_blocking.store(false, Relaxed);
    let mut to = NonNull::from(worker.scheduler_stack());
    if let Some(mut guard) = guard {
        if let Some(next) = next {
            to = fiber_at_hand(&mut guard, next).unwrap_or(to);
        }
        guard.stay_inside();
    }
    // SAFETY: the `Runnable` or the `Spare` was the right to resume the fiber, which was seen suspended.
    unsafe { switch(worker, from.as_ref(), to.as_ref()) }
}

/// The fiber to switch to for `next`, if it can be had at once. Otherwise `next` is left for the scheduler stack.
#[inline(always)]
fn fiber_at_hand(guard: &mut ProcessorGuard, next: Runnable) -> Option<NonNull<Fiber>> {
    let spare = match next.fiber() {
        // SAFETY: a goroutine keeps its fiber until it ends.
        Some(own) if unsafe { own.as_ref() }.is_suspended() => return Some(own),
        None if next.stack_size() == guard.scheduler().stack_size => guard.local().fibers.take(),
        _ => None,
    };
    guard.worker().own().next_task.set(Some(next));
    spare.map(Spare::into_fiber)
}

/// # Safety
/// As for [`fiber::switch`], with the worker's machine as the carrier.
#[inline(always)]
unsafe fn switch<'a>(worker: Worker<'a>, from: &Fiber, to: &Fiber) -> Option<Worker<'a>> {
    // SAFETY: the caller's promise is the same. Only a machine resumes a fiber with a carrier, which is its first field.
    unsafe { fiber::switch(NonNull::from(worker.machine()).cast(), from, to).map(|carrier| worker_of(carrier)) }
}

/// # Safety
/// The carrier is a machine's, and has just resumed the caller.
#[inline(always)]
unsafe fn worker_of<'a>(carrier: NonNull<Carrier>) -> Worker<'a> {
    // SAFETY: the carrier is the machine's first field, and that machine now runs the caller.
    unsafe { Worker::new(carrier.cast::<Machine>().as_ref()) }
}

impl Worker<'_> {
    /// Runs a goroutine, and whatever that switches to, until one switches back to the scheduler stack.
    pub fn run(self, mut guard: Option<ProcessorGuard>, task: Runnable) {
        assert!(self.scheduler().owns(&task) && current::goroutine().is_none(), "this is for the scheduler stack");
        self.emit(Event::Resuming(&task));
        let fiber = match task.fiber() {
            Some(own) => own,
            None => match self.find_fiber(guard.as_mut(), &task) {
                Ok(spare) => {
                    self.own().next_task.set(Some(task));
                    spare.into_fiber()
                }
                Err(error) => {
                    self.emit(Event::Returned { has_run: true });
                    drop(guard);
                    // Nobody may be joining it, and work must not vanish in silence.
                    sys::report(format_args!("{} could not start: {error}", *task));
                    self.unpin(&task);
                    return self.scheduler().refuse(task, SpawnError::Failed(Box::new(error)));
                }
            },
        };
        if let Some(guard) = guard {
            guard.stay_inside();
        }
        // SAFETY: the `Runnable` or the `Spare` was the right to resume the fiber. A caller with a worker that is no
        // goroutine is on that M's scheduler stack.
        unsafe {
            fiber.as_ref().wait_until_suspended();
            switch(self, self.scheduler_stack(), fiber.as_ref());
        }
        self.lease.leave();
        let left_for_here = self.own().next_task.take();
        self.emit(Event::Returned { has_run: left_for_here.is_none() });
        self.own().next_task.set(left_for_here);
    }

    fn find_fiber(self, guard: Option<&mut ProcessorGuard>, task: &Task) -> std::io::Result<Spare> {
        let (scheduler, size) = (self.scheduler(), task.stack_size());
        let mut cache = guard.filter(|_| size == scheduler.stack_size).map(|guard| &mut guard.local().fibers);
        match cache.as_mut().and_then(|cache| cache.take()) {
            Some(spare) => Ok(spare),
            None => scheduler.fibers.take(size, fiber_main, cache),
        }
    }
}

impl Scheduler {
    /// Sees to it that the pool has this many fibers of the default size, if they can be had.
    pub fn stock_fibers(&self, count: usize) {
        let fibers = (0..count).map_while(|_| self.fibers.take(self.stack_size, fiber_main, None).ok());
        self.fibers.give(Vec::from_iter(fibers));
    }
}

/// Every fiber's life: it runs the goroutine that it was given, and then any that it can start with no switch at all.
///
/// # Safety
/// `carrier` is a machine whose `next_task` is an unstarted goroutine. So is each machine that resumes the fiber later.
unsafe fn fiber_main(fiber: NonNull<Fiber>, carrier: NonNull<Carrier>) {
    // SAFETY: the caller is this fiber, which the carrier has just resumed.
    let (this, mut worker) = unsafe { (fiber.as_ref(), worker_of(carrier)) };
    let scheduler = worker.scheduler();
    current::with_wait_info(|info| this.attach(ptr::from_ref(info).cast()));
    if let Some(driver) = &scheduler.driver {
        // SAFETY: a scheduler retires its fibers before it goes.
        unsafe { driver.start_fiber() };
    }
    let mut unstarted = worker.own().next_task.take();
    while let Some(task) = unstarted {
        // SAFETY: the caller has the goroutine's `Runnable`, and is that goroutine from here on. It has the `Runnable`
        // again when the body returns, since it is running.
        let result = unsafe {
            task.set_fiber(Some(fiber));
            current::begin_goroutine(Some(worker), &task);
            worker.lease.leave();
            this.begin_use();
            let is_killed = task.wait_state.is_killed() || scheduler.phase.is_killing();
            if is_killed { scheduler.run_refused(&task, SpawnError::Killed) } else { task.run(None) }
        };
        current::run_exit_hook();
        lock_thread_if_tied();
        // SAFETY: nothing switches before `leave_fiber`, after which the worker is replaced.
        worker = unsafe { current::worker() }.unwrap_or_else(|| fork::end_of_goroutine());
        current::end_goroutine();
        // SAFETY: the goroutine's body has just returned this result.
        let (mut guard, mut next) = unsafe { finish_task(worker, task, result) };
        let is_reusable = !worker.is_fiber_tainted();
        unstarted = next.take_if(|next| is_reusable && !next.has_started() && next.stack_size() == this.stack_size());
        if unstarted.is_some() {
            guard.map(ProcessorGuard::stay_inside);
            continue;
        }
        // SAFETY: the caller is the fiber, and switches away next. Whoever resumes it has given it a goroutine.
        let resumer = unsafe {
            let spare = Spare::new(fiber);
            match &mut guard {
                _ if !is_reusable => scheduler.fibers.discard([spare]),
                Some(guard) if this.stack_size() == scheduler.stack_size => {
                    guard.local().fibers.put(spare, &scheduler.fibers)
                }
                _ => scheduler.fibers.give([spare]),
            }
            leave_fiber(worker, guard, fiber, next)
        };
        let Some(resumer) = resumer else { break };
        worker = resumer;
        unstarted = worker.own().next_task.take();
    }
    debug_assert!(parking::is_outside_runtime());
}
