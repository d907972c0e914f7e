//! A thread from outside as worker 0, for as long as it waits for the runtime anyway.
//!
//! Machine 0 then never gets a thread of its own. A thread in `run` or `shutdown` takes the [`CallerSlot`], which one has
//! at a time, and with it a [`CallerGuard`]: it becomes that machine's thread and works as any M does. While it is away,
//! one P is reserved for it.
//!
//! It is stopped by the main goroutine's end, as a future that joins that would be woken, or by the monitor during a
//! shutdown. A stop calls the M to its pinned queue as a pinned goroutine would, and that queue sends it back to its
//! caller. So a stop takes effect only once no goroutine is keeping the thread.
//!
//! A goroutine that has run pinned to machine 0 is tied to that very thread. While there is one, no other thread gets
//! the slot.

use crate::sched::goroutine::{Runnable, Task};
use crate::sched::idle::Work;
use crate::sched::policy::Arrival;
use crate::sched::shared::seams::Chore;
use crate::sched::shared::{Scheduler, Worker, current};
use crate::sched::worker::run_loop::{self, Exit};
use crate::sched::worker::{JoinWaker, Place};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::thread::{self, ThreadId};

#[derive(Default)]
pub struct CallerSlot {
    /// Whether a thread has the slot, and which had it last.
    occupant: Mutex<(bool, Option<ThreadId>)>,
    /// Held while the occupant counts as an M.
    at_work: crate::sys::kernel::Mutex<()>,
    /// Set only while it does.
    is_at_work: AtomicBool,
    /// During a shutdown, when the monitor is to stop it at the latest.
    limit: Mutex<Option<Time>>,
}

/// The calling thread's right to be worker 0.
pub struct CallerGuard<'a> {
    worker: Worker<'a>,
    slot: &'a CallerSlot,
    main: Cell<Option<Runnable>>,
}

struct Stop(Arc<Scheduler>);

impl Wake for Stop {
    fn wake(self: Arc<Self>) {
        self.0.stop_caller();
    }
}

impl Chore for CallerSlot {
    fn round(&self, scheduler: &Scheduler, now: Time) {
        let is_over = |limit: &mut Time| now >= *limit || !scheduler.phase.is_killing() && scheduler.unfinished() == 0;
        // The lock is held throughout, so that the stop cannot reach a later call.
        let mut limit = self.limit.lock();
        if limit.take_if(is_over).is_some() {
            scheduler.stop_caller();
        }
    }

    fn before_sleep(&self, scheduler: &Scheduler, now: Time, _: Time) -> Time {
        // The last goroutine that a shutdown waits for may have ended since the round.
        self.round(scheduler, now);
        self.limit.lock().unwrap_or(Time::NEVER)
    }

    fn finish(&self) {
        drop(self.at_work.lock());
    }
}

impl Scheduler {
    /// For a new scheduler.
    pub fn reserve_for_caller(&self) {
        self.machine(0);
        self.threads.lock().unused.remove(&0);
        self.idle.reserve_processor();
    }

    pub fn uses_caller(&self) -> bool {
        self.chore_as::<CallerSlot>().is_some()
    }

    /// Gives `work` a guard, unless the runtime takes no caller, the caller is a goroutine, another thread has one, or
    /// goroutines are bound to another thread that had one.
    pub fn with_caller_guard<R>(&self, work: impl FnOnce(Option<&CallerGuard>) -> R) -> R {
        struct Vacate<'a>(&'a CallerSlot);

        impl Drop for Vacate<'_> {
            fn drop(&mut self) {
                self.0.occupant.lock().0 = false;
            }
        }

        let Some(slot) = self.chore_as::<CallerSlot>() else { return work(None) };
        if current::goroutine().is_some() {
            self.idle.let_reservation_lapse(self);
            return work(None);
        }
        let (me, mut occupant) = (thread::current().id(), slot.occupant.lock());
        if occupant.0 || occupant.1.is_some_and(|last| last != me) && !self.may_any_thread_be_caller() {
            drop(occupant);
            return work(None);
        }
        *occupant = (true, Some(me));
        drop(occupant);
        let _vacate = Vacate(slot);
        // SAFETY: machine 0 never gets a thread of its own, and the slot makes this plain thread its only one.
        unsafe {
            self.work_as(self.machine(0), |worker| work(Some(&CallerGuard { worker, slot, main: Cell::default() })))
        }
    }

    fn may_any_thread_be_caller(&self) -> bool {
        !self.machine(0).pinned.has_pinned(|queued| !queued.has_started())
    }

    /// The P is reserved first, or it would call up another thread when the caller lets it go.
    fn stop_caller(&self) {
        self.idle.reserve_processor();
        let machine = self.machine(0);
        if machine.pinned.stop(self) {
            self.notify_pinned(machine);
        }
    }

    pub(super) fn is_caller_at_work(&self) -> bool {
        self.chore_as::<CallerSlot>().is_some_and(|slot| slot.is_at_work.load(SeqCst))
    }

    /// Whether a thread that waits in `run` is about to work. What is kept for it is in no queue that others look at.
    pub(super) fn is_caller_due(&self) -> bool {
        let may_come = |slot: &CallerSlot| slot.occupant.lock().0 || self.may_any_thread_be_caller();
        self.chore_as().is_some_and(|slot| !self.is_caller_at_work() && may_come(slot))
    }
}

/// The main goroutine is the first that the caller runs, when it next works.
impl Place for CallerGuard<'_> {
    fn put(&self, main: Runnable) {
        match self.worker.pinned.has_pinned(|_| false) {
            // Pinned goroutines have the thread to themselves.
            true => self.worker.scheduler().enqueue(main, Arrival::Spawned),
            false => self.main.set(Some(main)),
        }
    }
}

impl CallerGuard<'_> {
    /// Runs goroutines until this one has ended.
    ///
    /// # Safety
    /// The caller has its join handle, exclusively.
    pub unsafe fn work_for(&self, goroutine: &Task) {
        let (waker, mut registered) =
            (Waker::from(Arc::new(Stop(self.worker.scheduler().share()))), JoinWaker::default());
        // SAFETY: the caller has the join handle, and nothing is registered once the goroutine has ended.
        while unsafe { registered.register(goroutine, &waker) } {
            self.work();
        }
    }

    /// For a shutdown: runs goroutines until all have finished, or until `limit`.
    pub fn work_until(&self, limit: Time) {
        *self.slot.limit.lock() = Some(limit);
        self.worker.scheduler().wake_monitor();
        self.work();
        *self.slot.limit.lock() = None;
    }

    fn work(&self) {
        let (scheduler, _at_work) = (self.worker.scheduler(), self.slot.at_work.lock());
        // The thread is the user's, and cannot be ended for the state that a goroutine has left it in.
        self.worker.own().is_borrowed.set(true);
        let processor = scheduler.idle.join_with_reserved(scheduler);
        self.slot.is_at_work.store(true, SeqCst);
        let exit = run_loop::run(self.worker, processor, self.main.take());
        self.slot.is_at_work.store(false, SeqCst);
        if exit == Exit::Stopped {
            scheduler.idle.reserve_processor();
            scheduler.idle.leave(scheduler);
        }
    }
}
