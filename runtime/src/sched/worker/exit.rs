//! What happens to a goroutine whose body has returned: it ends and wakes its joiner, or waits for another slice.

use super::joiner::Joiner;
use crate::sched::goroutine::join_state::{Ended, JoinState};
use crate::sched::goroutine::{RunResult, Runnable, SpawnError, TaskFlags};
use crate::sched::idle::Work;
use crate::sched::policy::Arrival;
use crate::sched::shared::seams::Event;
use crate::sched::shared::{ProcessorGuard, Scheduler, TaskRef, Worker, catch_and_report, current};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

/// Is called with the address of a goroutine's task when that ends, if it is watched (`JoinState::watch`).
pub static ON_WATCHED_END: OnceLock<fn(usize)> = OnceLock::new();

/// Sees to the goroutine, and picks the next. Unoptimised, its frame is large, and so it is not part of the frame that
/// lies under every goroutine.
///
/// # Safety
/// The goroutine's body has just returned `result`, on the caller's fiber.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn finish_task(
    worker: Worker<'_>,
    task: Runnable,
    result: RunResult,
) -> (Option<ProcessorGuard<'_>>, Option<Runnable>) {
    if task.flags.is(TaskFlags::BOUND) {
        worker.unpin(&task);
    }
    let (scheduler, mut guard) = (worker.scheduler(), worker.enter());
    // SAFETY: the body has ended or has returned from a slice, as its result says.
    let joiner = unsafe {
        if result == RunResult::End {
            // The next goroutine on this fiber must not find locals that a waker has made.
            scheduler.end(task, &mut guard, current::run_exit_hook)
        } else {
            task.set_fiber(None);
            match result {
                RunResult::Requeue => scheduler.requeue(task, guard.as_mut()),
                _ => scheduler.rest(task, guard.as_mut()),
            }
            None
        }
    };
    let next = match (&mut guard, joiner) {
        (Some(guard), Some(joiner)) => guard.pick_preferring(joiner),
        (Some(guard), None) => guard.pick(),
        (None, Some(joiner)) => {
            worker.emit(Event::Woke(&joiner));
            scheduler.enqueue(joiner, Arrival::Woken);
            None
        }
        (None, None) => None,
    };
    (guard, next)
}

impl Scheduler {
    /// Queues a sliced task behind all that are waiting.
    #[inline(always)]
    fn requeue(&self, task: Runnable, guard: Option<&mut ProcessorGuard>) {
        match guard {
            Some(guard) => guard.push_last(task),
            None => self.enqueue(task, Arrival::Yielded),
        }
    }

    /// Has a sliced task without a fiber wait for a request.
    pub(super) fn rest(&self, task: Runnable, mut guard: Option<&mut ProcessorGuard>) {
        // SAFETY: a runnable goroutine holds a reference. The caller gives up the `Runnable` if the task rests, and
        // keeps a reference of its own, which may turn out to be the last.
        let (own, rests) = unsafe {
            let own = TaskRef::acquire(&task);
            // A shutdown that has passed the task by would leave it at rest for ever.
            (own, !self.phase.is_killing() && task.rest())
        };
        match rests {
            true => self.count(guard.as_deref(), |counts| &counts.rested),
            false => self.requeue(task, guard.as_deref_mut()),
        }
        own.release(guard);
    }

    /// Ends one of this scheduler's goroutines that has not started. Its closure is dropped here, by a caller that
    /// holds no guard.
    pub fn refuse(&self, unstarted: Runnable, error: SpawnError) {
        assert!(self.owns(&unstarted) && !unstarted.has_started());
        // SAFETY: the goroutine has not started, and a body that is given an error ends.
        let joiner = unsafe {
            self.run_refused(&unstarted, error);
            self.end(unstarted, &mut None, || ())
        };
        if let Some(joiner) = joiner {
            self.enqueue(joiner, Arrival::Woken);
        }
        // It may have been the last goroutine, or have had the last timer.
        if self.phase.is_closing_after_count() || !self.runs_caller() && self.idle.is_monitor_asleep() {
            self.wake_monitor();
        }
    }

    /// # Safety
    /// As for [`Task::run`](crate::sched::goroutine::Task::run).
    #[cold]
    pub(super) unsafe fn run_refused(&self, unstarted: &Runnable, error: SpawnError) -> RunResult {
        if unstarted.was_killed_at_rest() {
            self.count(None, |counts| &counts.resumed);
        }
        // SAFETY: the caller's promise is the same.
        unsafe { unstarted.run(Some(error)) }
    }

    /// Publishes a goroutine's result. Returns its joiner, if that is an ordinary goroutine of this scheduler.
    /// `after_waker` is called if a waker may have run.
    ///
    /// # Safety
    /// The goroutine's body has returned `RunResult::End`.
    #[inline(always)]
    unsafe fn end(&self, ended: Runnable, guard: &mut Option<ProcessorGuard>, after_waker: fn()) -> Option<Runnable> {
        // Counted first, so that whoever has joined it does not find it in the metrics.
        self.count(guard.as_ref(), |counts| &counts.ended);
        if let Some(cap) = self.cap.as_ref().filter(|_| !ended.flags.is(TaskFlags::UNCOUNTED)) {
            cap.count.fetch_sub(1, Relaxed);
        }
        let task = ended.as_ptr();
        // SAFETY: the goroutine gives up its reference here, and uses the task again only if that was the last. The
        // address is the one that `JoinState::end` shows.
        unsafe {
            match JoinState::end(ended.join_state(), |address| Joiner::try_wake(address)) {
                Ended::Joined(Joiner::Waiter(wakeup)) => return wakeup?.keep_for(self),
                Ended::Joined(Joiner::Future(waker)) => run_wakers(|| waker.wake(), guard, after_waker),
                Ended::Watched(joiner) => self.tell_watcher(task.addr().get(), joiner, guard, after_waker),
                Ended::Alone { is_last: true } => TaskRef::free(task, guard.as_mut()),
                Ended::Alone { is_last: false } => {}
            }
        }
        None
    }

    #[cold]
    fn tell_watcher(&self, task: usize, joiner: Option<Joiner>, guard: &mut Option<ProcessorGuard>, afterwards: fn()) {
        match joiner {
            Some(Joiner::Waiter(Some(wakeup))) => wakeup.ready_from_runtime(),
            Some(Joiner::Future(waker)) => run_wakers(|| waker.wake(), guard, afterwards),
            Some(Joiner::Waiter(None)) | None => {}
        }
        run_wakers(|| ON_WATCHED_END.get().expect("a watcher sets it first")(task), guard, afterwards);
    }
}

/// A waker is user code, so the monitor must be able to take the P from it. An M has a guard here only between two
/// goroutines, where its fiber counts as a plain thread; so nothing switches, and it is the same M afterwards.
#[cold]
fn run_wakers(wake: impl FnOnce(), guard: &mut Option<ProcessorGuard>, afterwards: fn()) {
    let worker = guard.take().map(|guard| guard.worker());
    catch_and_report(wake);
    afterwards();
    *guard = worker.and_then(Worker::enter);
}
