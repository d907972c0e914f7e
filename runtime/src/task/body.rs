//! The frame between a fiber and the user's closure: nothing unwinds past it.

use super::abort;
use super::error::JoinError;
use crate::sched::goroutine::TaskFlags;
use crate::sched::{Payload, RunResult, SpawnError, Task, catch_and_report};
use std::mem::needs_drop;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// # Safety
/// The task's payload holds an `F`, which the caller may take.
pub unsafe fn body<F: FnOnce() -> T, T>(task: &Task, refusal: Option<SpawnError>) -> RunResult {
    // SAFETY: the caller's promise. It is taken inside, so that a large one is not copied from frame to frame.
    let closure = || unsafe { task.payload.take::<F>() };
    if refusal.is_none() && abort::is_policy() {
        // SAFETY: this is the task's body, and the closure empties the payload.
        return unsafe { run_or_abort(task, closure) };
    }
    // SAFETY: this is the task's body, and `conclude` has emptied the payload.
    unsafe { deliver(task, conclude(task, refusal, closure)) }
}

/// The rest of [`body`] under [`PanicPolicy::Abort`](crate::PanicPolicy::Abort).
///
/// # Safety
/// The caller is the task's body, on the goroutine itself, and `closure` empties the payload.
#[inline(never)]
unsafe fn run_or_abort<F: FnOnce() -> T, T>(task: &Task, closure: impl FnOnce() -> F) -> RunResult {
    // SAFETY: the caller's promises, and `conclude` turns an unwinding into the error that is delivered.
    unsafe { deliver(task, conclude(task, None, || || abort::unless_joinable(task, || closure()()))) }
}

/// Runs or drops the closure that `closure` gives.
#[inline]
pub fn conclude<F: FnOnce() -> T, T>(
    task: &Task,
    refusal: Option<SpawnError>,
    closure: impl FnOnce() -> F,
) -> Result<T, JoinError> {
    match refusal {
        None => {
            let run = || {
                #[cfg(feature = "tracing")]
                crate::tracing::begin_goroutine();
                closure()()
            };
            catch_unwind(AssertUnwindSafe(run)).map_err(|payload| JoinError::unwound(task, payload))
        }
        Some(refusal) => {
            catch_and_report(|| drop(closure()));
            Err(JoinError::refused(task, refusal))
        }
    }
}

/// Leaves the result for the join handle, or drops it if there is none.
///
/// # Safety
/// The caller is the task's body, and has emptied the payload.
#[inline]
pub unsafe fn deliver<T>(task: &Task, result: Result<T, JoinError>) -> RunResult {
    task.flags.set(TaskFlags::PAYLOAD_IN_USE);
    let is_ok = result.is_ok();
    let is_inert = is_ok && const { !needs_drop::<T>() && Payload::fits::<Result<T, JoinError>>() };
    // SAFETY: the handle does not touch the payload before it is sealed or the goroutine has ended.
    unsafe {
        task.payload.put(Payload::pack(result));
        if !is_ok {
            abort::note_delivered(task);
        }
        if !is_inert && !task.join_state().seal() {
            catch_and_report(|| JoinError::discard::<T>(task.payload.take()));
        }
    }
    RunResult::End
}
