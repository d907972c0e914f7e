//! An M's whole life, on its scheduler stack: it finds a goroutine and runs it, or sleeps.

use super::search::Search;
use crate::sched::goroutine::Runnable;
use crate::sched::idle::{Sleeper, WakeReason};
use crate::sched::policy::Arrival;
use crate::sched::shared::{OwnedProcessor, ProcessorGuard, Worker};
use crate::sys::clock;
use crate::sys::sync::Arc;

#[derive(PartialEq)]
pub enum Exit {
    /// It no longer counts as an M.
    Dismissed,
    /// Its pinned queue has told it to stop. It still counts, until `Idle::leave`.
    Stopped,
}

/// The M counts in `Idle` already. It starts as a spinner if it is given a P, and runs `first` before anything else.
pub fn run(worker: Worker, processor: Option<OwnedProcessor>, first: Option<Runnable>) -> Exit {
    let (scheduler, sleeper) = (worker.scheduler(), Sleeper::new(worker.index));
    let mut search = Search::new(worker, &sleeper.parker);
    let mut guard = processor.map(|processor| search.start_on(processor));
    if let Some(first) = first {
        search.stop();
        worker.run(guard, first);
        guard = worker.enter();
    }
    loop {
        if let Some(task) = find_task(&mut guard, &mut search) {
            search.stop();
            worker.run(guard, task);
            guard = worker.enter();
            continue;
        }
        if let Some(task) = worker.own().next_task.take() {
            // It was picked, and the M has lost its P since.
            scheduler.enqueue(task, Arrival::Preempted);
        }
        guard = match sleep(worker, guard, &mut search, &sleeper) {
            WakeReason::Search(processor) => Some(search.start_on(processor)),
            WakeReason::ServePinned if worker.serve_pinned(&sleeper.parker) => return Exit::Stopped,
            WakeReason::ServePinned => None,
            WakeReason::Exit => return Exit::Dismissed,
        };
    }
}

/// Takes the guard if the P was on loan, and has been given back.
fn find_task(held: &mut Option<ProcessorGuard>, search: &mut Search) -> Option<Runnable> {
    loop {
        let guard = held.as_mut().filter(|guard| !guard.worker().must_release_processor())?;
        let (worker, processor) = (guard.worker(), guard.processor());
        if let Some(task) = worker.own().next_task.take().or_else(|| guard.pick()) {
            return Some(task);
        }
        let Some(lender) = processor.lender() else {
            return guard.take_own_timers().or_else(|| guard.poll()).or_else(|| search.spin(guard));
        };
        search.stop();
        processor.set_lender(None);
        let refused = worker.scheduler().give_back(lender, held.take()?.release()).err()?;
        *held = Some(worker.adopt(refused));
    }
}

/// Gives up the P, if there is one, and returns when there is something to do.
fn sleep(
    worker: Worker,
    guard: Option<ProcessorGuard>,
    search: &mut Search,
    sleeper: &Arc<Sleeper<OwnedProcessor>>,
) -> WakeReason<OwnedProcessor> {
    let (scheduler, has_pinned) = (worker.scheduler(), || worker.pinned.needs_machine());
    if worker.own().is_tainted.get() && worker.pinned.is_spent() {
        search.stop();
        if let Some(guard) = guard {
            guard.hand_off();
        }
        scheduler.idle.leave(scheduler);
        return WakeReason::Exit;
    }
    let Some(guard) = guard else { return scheduler.idle.acquire_or_park(scheduler, sleeper, has_pinned) };
    guard.processor().parks.add_one();
    let (start, given_up) = (clock::now(), (guard.release(), search.pass_to_idle()));
    let poll = |deadline, may_wait: &dyn Fn() -> bool| scheduler.wait_in_poller(deadline, may_wait);
    let reason = scheduler.idle.release_and_park(scheduler, sleeper, given_up, has_pinned, poll);
    search.learn(scheduler.update_clock() - start);
    reason
}
