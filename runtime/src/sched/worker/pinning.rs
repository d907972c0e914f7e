//! Goroutines that stay on one thread: how they come to an M's pinned queue and leave it, and how the M serves that.

use super::{Place, check_preempt, threads};
use crate::fiber::Backend;
use crate::sched::goroutine::{Runnable, Task, TaskFlags};
use crate::sched::policy::pick::SHORT_SLICE;
use crate::sched::queue::pinned_queue::Next;
use crate::sched::shared::{Machine, Role, Scheduler, Worker, current};
use crate::sys::parker::{Parker, Spin};
use crate::sys::sync::fiber_local;
use crate::sys::{clock, invalid, time::Time};
use std::cell::Cell;
use std::io;

/// A place in a worker's pinned queue, for a goroutine that is about to be spawned.
pub struct Reservation<'a>(&'a Scheduler, &'a Machine);

impl Place for Reservation<'_> {
    fn put(&self, unstarted: Runnable) {
        unstarted.flags.set(TaskFlags::PINNED);
        _ = self.1.pinned.pin(self.0);
        self.0.push_pinned(self.1, unstarted);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.1.pinned.unpin(self.0);
    }
}

impl Scheduler {
    pub fn reserve(&self, worker: usize) -> io::Result<Reservation<'_>> {
        self.require_fibers("pin_to")?;
        let procs = self.procs();
        if worker >= procs {
            return Err(invalid(format!("cannot pin to worker {worker}: the workers are 0 to {}", procs - 1)));
        }
        let machine = self.machine(worker);
        // This comes first, so that a new thread takes no other goroutine, and one that is ending is replaced.
        if machine.pinned.pin(self) {
            self.notify_pinned(machine);
        }
        let reservation = Reservation(self, machine);
        threads::ensure_thread(self, worker).map(|()| reservation)
    }

    /// Brings an M to its pinned queue, wherever it is, as soon as no goroutine is in the way.
    pub fn notify_pinned(&self, machine: &Machine) {
        machine.lease.ask_to_release();
        self.idle.wake_for_pinned(self, machine.index);
    }

    pub fn require_fibers(&self, feature: &str) -> io::Result<()> {
        if self.backend == Backend::Fibers {
            return Ok(());
        }
        let message = format!("{feature} needs the fiber backend: here each goroutine has an OS thread of its own");
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }
}

impl Worker<'_> {
    /// For the running pinned goroutine: whether the M would find something else to do.
    pub(super) fn has_other_pinned_work(self) -> bool {
        let timer = self.pinned_timers.earliest();
        self.pinned.is_ready() || timer != Time::NEVER && timer <= clock::now()
    }

    pub(super) fn is_pinned_slice_spent(self) -> bool {
        self.has_other_pinned_work() && clock::now() - self.own().slice_start.get() >= SHORT_SLICE
    }

    /// For a goroutine that has run for the last time. If it still has the thread locked, it has not put back whatever
    /// it changed there, and so the thread ends once no goroutine is pinned to it.
    #[cold]
    pub(super) fn unpin(self, task: &Task) {
        if task.flags.is(TaskFlags::LOCKED) {
            self.taint();
            self.own().is_confined.update(|was| was || self.own().is_confined_while_locked.get());
            self.unlock(task);
        }
        if task.flags.is(TaskFlags::PINNED) {
            task.flags.clear(TaskFlags::PINNED);
            self.pinned.unpin(self.scheduler());
        }
    }

    /// Has the thread end once no goroutine is bound to it.
    pub(super) fn taint(self) {
        self.own().is_tainted.set(!self.own().is_borrowed.get());
        self.pinned.set_tainted(self.own().is_tainted.get());
    }

    /// Gives the thread to a goroutine that it is running, or runs next.
    pub(super) fn lock_for(self, task: &Task) {
        task.flags.set(TaskFlags::LOCKED);
        self.pinned.lock(self.scheduler());
    }

    fn unlock(self, task: &Task) {
        self.own().lock_depth.set(0);
        self.own().is_confined_while_locked.set(false);
        task.flags.clear(TaskFlags::LOCKED);
        self.pinned.unlock(self.scheduler());
    }

    /// On the thread backend the fiber is the thread. Returns whether its last goroutine has ended with that locked.
    #[inline(always)]
    pub(super) fn is_fiber_tainted(self) -> bool {
        self.scheduler().backend == Backend::Threads && OWN_THREAD_LOCKS.with(Cell::get) > 0
    }

    /// Runs pinned goroutines until there are none, or the M is told to stop. Returns whether it was.
    pub(super) fn serve_pinned(self, parker: &Parker) -> bool {
        let (scheduler, mut spin) = (self.scheduler(), Spin::default());
        self.own().role.set(Role::Pinned);
        let is_stopped = loop {
            let timed_out = self.pinned_timers.time_out(clock::now()).filter_map(|wakeup| wakeup.into_runnable());
            timed_out.for_each(|task| scheduler.push_pinned(&self, task));
            match self.pinned.next(scheduler, parker, &mut spin, self.pinned_timers.earliest()) {
                Next::Run(task) => {
                    self.own().slice_start.set(scheduler.update_clock());
                    self.run(None, task);
                }
                Next::Nothing => {}
                Next::Vacant => break false,
                Next::Stop => break true,
            }
        };
        self.own().role.set(Role::Pooled);
        scheduler.idle.rejoin(scheduler);
        is_stopped
    }
}

fiber_local! {
    /// On the thread backend, how many guards the goroutine has for the thread that it has to itself anyway.
    static OWN_THREAD_LOCKS: Cell<usize> = const { Cell::new(0) };
}

/// Gives the calling goroutine its thread alone. Returns what to pass to [`unlock_thread`], if that is due.
pub fn lock_thread() -> Option<u64> {
    // SAFETY: nothing here switches.
    let (worker, me) = unsafe { current::worker() }.zip(current::goroutine())?;
    let (scheduler, depth) = (worker.scheduler(), &worker.own().lock_depth);
    if scheduler.driver.is_some() {
        // All its goroutines share one thread.
        return None;
    } else if scheduler.backend == Backend::Threads {
        OWN_THREAD_LOCKS.with(|locks| locks.update(|locks| locks + 1));
    } else if depth.replace(depth.get() + 1) == 0 {
        worker.lock_for(&me);
        // If it unlocks before its next call into the runtime, it keeps the P and no thread is woken.
        worker.lease.ask_to_release();
    }
    Some(current::generation())
}

/// Does nothing for a later goroutine, which may have found the guard in a thread-local.
pub fn unlock_thread(generation: u64) {
    if current::generation() == generation {
        release_thread();
        // An ordinary goroutine must not stay on an M that serves its pinned queue.
        check_preempt();
    }
}

/// Undoes one [`lock_thread`], and does not switch.
#[cold]
pub(super) fn release_thread() {
    // SAFETY: nothing here switches.
    let Some((worker, me)) = unsafe { current::worker() }.zip(current::goroutine()) else { return };
    match worker.own().lock_depth.get() {
        0 => OWN_THREAD_LOCKS.with(|locks| locks.update(|locks| locks.saturating_sub(1))),
        1 => worker.unlock(&me),
        depth => worker.own().lock_depth.set(depth - 1),
    }
}
