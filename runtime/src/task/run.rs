//! Running a main goroutine, which may borrow, and waiting for it.

use super::body::body;
use super::deadlock::Deadlock;
use super::error::JoinError;
use super::join::JoinHandle;
use super::runtime;
use super::spawn::launch;
use crate::fiber::StackSize;
use crate::sched::{CallerGuard, Placement, Scheduler, SpawnOptions, current};
use std::panic::Location;
use std::time::Duration;

/// Runs `f` as the main goroutine of the default runtime, with a stack of 8 MiB, and returns its result.
///
/// `f` may borrow. As in Go, goroutines that it has started are not waited for.
///
/// ```
/// let words = ["one", "two"];
/// let letters = gmp::run(|| words.concat().len());
/// assert_eq!(letters, 6);
/// ```
///
/// # Panics
/// If `f` does, or is killed, or [deadlocks](crate::Handle::try_run), or if the default runtime cannot start.
#[track_caller]
pub fn run<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    run_on(runtime::expect_default(), f)
}

#[track_caller]
pub(super) fn run_on<F: FnOnce() -> T + Send, T: Send>(scheduler: &Scheduler, f: F) -> T {
    match try_run_on(scheduler, f) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => error.resume(),
        Err(refusal) => panic!("{}", refusal.into_refusal()),
    }
}

/// The outer error is for a goroutine that the scheduler has turned away.
#[track_caller]
pub(super) fn try_run_on<F: FnOnce() -> T + Send, T: Send>(
    scheduler: &Scheduler,
    f: F,
) -> Result<Result<T, JoinError>, JoinError> {
    let (site, stack_size) = (Location::caller(), Some(StackSize::MAIN.max(scheduler.stack_size)));
    let options = SpawnOptions { stack_size, ..SpawnOptions::new(site, body::<F, T>, Some("main".into())) };
    scheduler.with_caller_guard(|caller| {
        let options =
            SpawnOptions { placement: caller.map_or(Placement::Queued, |caller| Placement::In(caller)), ..options };
        // SAFETY: the body is for an `F`. Nothing returns or unwinds before `join_lent` has seen the goroutine end.
        let mut main = unsafe { launch(scheduler, options, f) }.map_err(JoinHandle::refusal)?;
        let outcome = scheduler.guard_against_deadlock(main.goroutine().0.clone(), || {
            serve_until_finished(scheduler, caller, &mut main);
            main.join_lent(site)
        });
        Ok(match outcome {
            (_, Some(stuck)) => Err(JoinError::deadlocked(Deadlock::new(stuck))),
            (result, None) => result,
        })
    })
}

/// Works as worker 0, if the runtime wants that. A thread that finds the place taken keeps asking, since the other
/// may leave first.
fn serve_until_finished<T>(scheduler: &Scheduler, caller: Option<&CallerGuard>, main: &mut JoinHandle<T>) {
    // SAFETY: the handle is borrowed exclusively.
    let serve = |caller: &CallerGuard, main: &mut JoinHandle<T>| unsafe { caller.work_for(&main.goroutine().0) };
    caller.into_iter().for_each(|caller| serve(caller, main));
    while scheduler.uses_caller() && current::goroutine().is_none() && !main.wait_timeout(Duration::from_millis(2)) {
        scheduler.with_caller_guard(|caller| caller.map(|caller| serve(caller, main)));
    }
}
