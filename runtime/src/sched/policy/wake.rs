//! Where a goroutine is queued when it becomes runnable.

use crate::sched::goroutine::{Runnable, Task, TaskFlags, Wakeup};
use crate::sched::queue::global_queue::Batch;
use crate::sched::queue::pinned_queue::Activity;
use crate::sched::queue::priority::Priority;
use crate::sched::queue::shared_queues::Queue;
use crate::sched::shared::seams::{self, Crossing, Event};
use crate::sched::shared::{Machine, ProcessorGuard, Scheduler, TaskRef, current};
use crate::sys::{fork, os_thread};
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Why a goroutine is queued. That decides the queue of an ordinary one that has no P's ring to go to.
#[derive(Clone, Copy)]
pub enum Arrival {
    Spawned,
    Yielded,
    Woken,
    Preempted,
}

impl Wakeup {
    /// Wakes the task, as Go's `goready` does. An ordinary goroutine of the caller's own runtime becomes its P's
    /// `runnext`. This never switches, and the caller must not hold a processor guard.
    #[inline]
    pub fn ready(self) {
        self.ready_after(|_, _| (), |guard, task| guard.make_ready(task));
    }

    /// The same, for a caller that may hold a processor's guard.
    pub fn ready_from_runtime(self) {
        self.ready_without_processor(|_, _| ());
    }

    /// The same for a goroutine that has left the cache. It would gain nothing by running next, so it goes behind the
    /// others, and is prefetched together with them.
    #[inline(never)]
    pub fn ready_cold(self) {
        let queue = |guard: &mut ProcessorGuard, task: Runnable| {
            let is_alone = guard.processor().queue.is_ring_empty() && guard.scheduler().queues.global.is_empty();
            if is_alone || !task.flags.is_ordinary() { guard.make_ready(task) } else { guard.push_back(task) }
        };
        self.ready_after(|_, _| (), queue);
    }

    /// `count` is called for a goroutine, before `queue` is.
    #[inline(always)]
    fn ready_after(
        self,
        count: impl FnOnce(&Scheduler, Option<&ProcessorGuard>),
        queue: impl FnOnce(&mut ProcessorGuard, Runnable),
    ) {
        let Some(mut guard) = current::enter().filter(|guard| guard.scheduler().owns(self.task())) else {
            return self.ready_without_processor(count);
        };
        count(guard.scheduler(), Some(&guard));
        guard.worker().emit(Event::Woke(self.task()));
        if let Some(task) = self.into_runnable() {
            queue(&mut guard, task);
        }
    }

    #[inline(never)]
    fn ready_without_processor(self, count: impl FnOnce(&Scheduler, Option<&ProcessorGuard>)) {
        if self.task().is_thread() && !self.task().is_proxy() {
            seams::note_crossing(Crossing::WakeThread);
        }
        let Some(task) = self.into_runnable() else { return };
        let enqueue = |scheduler: &Scheduler, task: Runnable| {
            count(scheduler, None);
            scheduler.emit(scheduler.current_machine(), Event::Woke(&task));
            scheduler.enqueue(task, Arrival::Woken);
        };
        current::with_scheduler(|own| match own.filter(|own| own.owns(&task)) {
            Some(own) => enqueue(own, task),
            None => {
                let other = Scheduler::of(&task);
                seams::note_crossing(Crossing::Into(&other));
                enqueue(&other, task);
                drop_elsewhere(other);
            }
        });
    }

    /// Returns the goroutine if it is an ordinary one of `scheduler`, and otherwise wakes the task.
    #[inline]
    pub fn keep_for(self, scheduler: &Scheduler) -> Option<Runnable> {
        if scheduler.owns(self.task()) && self.task().flags.is_ordinary() {
            return self.into_runnable();
        }
        self.ready_without_processor(|_, _| ());
        None
    }
}

/// A scheduler's last owner drops its hooks, which are user code, and a waker may be inside a wait or hold a guard.
/// Without a thread for that, they leak.
fn drop_elsewhere(scheduler: Arc<Scheduler>) {
    if let Some(last) = Arc::into_inner(scheduler).map(ManuallyDrop::new) {
        _ = os_thread::spawn(format!("{}-end", last.name), move || drop(ManuallyDrop::into_inner(last)));
    }
}

impl Task {
    pub fn unpark(&self) {
        if let Some(wakeup) = self.give_token() {
            wakeup.ready();
        }
    }

    /// Returns whether that has ended a wait.
    pub fn kill(&self) -> bool {
        self.wake_for_kill().map(Wakeup::ready).is_some()
    }

    /// The same as `kill` for each, with one heavy barrier for all.
    pub fn kill_each(tasks: &[TaskRef]) {
        Self::wake_each_for_kill(tasks).for_each(Wakeup::ready);
    }

    /// Asks a sliced task for a slice.
    #[inline]
    pub fn wake_sliced(&self) {
        end_rest(self.request_slice());
    }

    /// Tells a sliced task that its last handle has gone.
    pub fn abandon_sliced(&self) {
        end_rest(self.abandon());
    }
}

#[inline(always)]
fn end_rest(wakeup: Option<Wakeup>) {
    if let Some(wakeup) = wakeup {
        wakeup.ready_after(
            |scheduler, guard| scheduler.count(guard, |counts| &counts.resumed),
            |guard, task| guard.make_ready(task),
        );
    }
}

impl ProcessorGuard<'_> {
    /// Queues a goroutine that the running one has spawned or woken.
    #[inline(always)]
    pub fn make_ready(&mut self, task: Runnable) {
        if task.flags.is_ordinary() { self.push_next(task) } else { self.scheduler().enqueue(task, Arrival::Woken) }
    }

    /// Makes a goroutine the next to run here.
    #[inline(always)]
    pub(super) fn push_next(&mut self, task: Runnable) {
        match self.queue().push_next(task) {
            Some(displaced) => self.push_back(displaced),
            None => self.scheduler().idle.notify_local(self.scheduler()),
        }
    }

    #[inline(always)]
    pub(super) fn push_back(&mut self, task: Runnable) {
        match self.queue().push(task) {
            Some(overflow) => self.spill(overflow),
            None => self.scheduler().idle.notify_local(self.scheduler()),
        }
    }

    /// Queues a goroutine that yields behind all that other goroutines have queued. Go always uses the global queue
    /// for that. The ring does as well while the global queue is empty, and no other P has to see it.
    #[inline(always)]
    pub fn push_last(&mut self, task: Runnable) {
        self.let_woken_go_next();
        if self.scheduler().queues.global.is_empty() && task.flags.is_ordinary() {
            self.push_back(task)
        } else {
            self.scheduler().enqueue(task, Arrival::Yielded)
        }
    }
}

impl Scheduler {
    /// Queues one of this scheduler's goroutines, from anywhere.
    pub fn enqueue(&self, task: Runnable, arrival: Arrival) {
        assert!(self.owns(&task));
        if fork::is_child() {
            // It is the parent's to run.
            return;
        }
        if let Some(driver) = &self.driver {
            return driver.enqueue(task);
        }
        if task.flags.is(TaskFlags::BOUND) {
            let machine = self.last_machine_of(&task).expect("a pinned goroutine is first queued by its reservation");
            return self.push_pinned(machine, task);
        }
        match (task.flags.priority(), arrival) {
            (Priority::High, _) => self.queues.push(Queue::High, task),
            (Priority::Low, _) => self.queues.push(Queue::Low, task),
            (_, Arrival::Woken) => self.queues.push(Queue::Woken, task),
            (_, Arrival::Preempted) => self.queues.push(Queue::Preempted, task),
            (_, Arrival::Spawned | Arrival::Yielded) => self.queues.global.push(Batch::one(task)),
        }
        self.idle.notify_shared(self);
    }

    #[inline(never)]
    pub fn push_global(&self, batch: Batch<Runnable>) {
        self.queues.global.push(batch);
        self.idle.notify_shared(self);
    }

    pub fn push_pinned(&self, machine: &Machine, task: Runnable) {
        let priority = task.flags.priority();
        match task.flags.is(TaskFlags::LOCKED) {
            true => machine.pinned.push_lock_holder(self, task),
            false => machine.pinned.push(self, task, priority),
        }
    }
}

impl Activity for Scheduler {
    fn on_idle(&self) {
        self.idle.pinned_thread_idles(self);
    }

    fn on_busy(&self) {
        self.idle.pinned_thread_resumes();
    }
}
