//! Waiting for a runtime to end, within bounds.

use super::leftovers::{Leftovers, list_others, merge, with_unfinished_destructors};
use crate::sched::NoKillGuard;
use crate::sched::{CallerGuard, Scheduler};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait;
use std::time::Duration;

/// How long the killed are waited for after the last one has ended.
const GRACE: Duration = Duration::from_millis(250);

/// A goroutine may end its own runtime. It is killed with the rest, but cannot wait for itself.
fn count_others(scheduler: &Scheduler) -> usize {
    scheduler.goroutines().saturating_sub(scheduler.runs_caller().into())
}

/// Waits for `is_done`, which must hold once all goroutines have finished, and works meanwhile if it has a caller.
fn wait_until(caller: Option<&CallerGuard>, deadline: Time, is_done: impl Fn() -> bool) -> bool {
    if let Some(caller) = caller.filter(|_| !is_done() && clock::now() < deadline) {
        caller.work_until(deadline);
    }
    poll_until(deadline, is_done)
}

pub fn stop(scheduler: &Scheduler, limit: Duration) -> Result<(), Leftovers> {
    let (_no_kill, deadline) = (NoKillGuard::new(), clock::now() + limit);
    scheduler.kill_all(|_| ());
    scheduler.close();
    let has_stopped =
        scheduler.with_caller_guard(|caller| wait_until(caller, deadline, || count_others(scheduler) == 0));
    if has_stopped { Ok(()) } else { list_others(&scheduler.live()) }
}

pub fn shut_down(scheduler: &Scheduler, limit: Duration) -> Result<(), Leftovers> {
    if crate::sys::fork::is_child() {
        // Its goroutines and threads are the parent's.
        return Ok(());
    }
    let (_no_kill, is_inside, others) = (NoKillGuard::new(), scheduler.runs_caller(), || count_others(scheduler));
    scheduler.close();
    let deadline = clock::now() + limit;
    // Destructors get the rest of the limit, and beyond it a moment after each sign of progress.
    let backoff = || deadline.max(clock::now() + GRACE);
    let (mut outcome, mut count) = (Ok(()), 0);
    scheduler.with_caller_guard(|caller| {
        wait_until(caller, deadline, || scheduler.unfinished() <= is_inside.into());
        if scheduler.goroutines() > 0 {
            // Once the killing has begun, a queued goroutine may be refused and gone before it can be listed.
            let before = list_others(&scheduler.live());
            scheduler.kill_all(|live| outcome = merge(before, list_others(live)));
        }
        count = others();
        while count > 0 && wait_until(caller, backoff(), || others() < count) {
            count = others();
        }
    });
    if count > 0 {
        // This adds idle sliced tasks that are stuck in the destructor of their closure.
        return with_unfinished_destructors(merge(outcome, list_others(&scheduler.live())));
    }
    if !is_inside {
        // What remains is the fibers' thread-locals, and the workers' hooks and thread-locals.
        let mut fibers = usize::MAX;
        while !poll_until(backoff(), || scheduler.is_dismantled()) {
            if scheduler.fibers.count() >= fibers {
                return with_unfinished_destructors(outcome);
            }
            fibers = scheduler.fibers.count();
        }
    }
    outcome
}

/// Polling keeps any signalling out of the path by which every goroutine ends.
pub fn poll_until(deadline: Time, is_done: impl Fn() -> bool) -> bool {
    let mut pause = Duration::from_micros(20);
    while !is_done() {
        let now = clock::now();
        if now >= deadline {
            return false;
        }
        wait::sleep_until(deadline.min(now + pause));
        pause = (pause + pause / 2).min(Duration::from_millis(5));
    }
    true
}
