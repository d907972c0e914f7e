//! The frame between a fiber and the user's closure: nothing unwinds past it.

use super::abort;
use super::error::JoinError;
use crate::sched::{Payload, Record, Refusal, Sequel, contain};
use std::mem::needs_drop;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// # Safety
/// The record's payload holds an `F`, which the caller may take.
pub unsafe fn body<F: FnOnce() -> T, T>(record: &Record, refusal: Option<Refusal>) -> Sequel {
    // SAFETY: the caller's promise. It is taken inside, so that a large one is not copied from frame to frame.
    let closure = || unsafe { record.payload.take::<F>() };
    if refusal.is_none() && abort::is_policy() {
        // SAFETY: this is the record's body, and the closure empties the payload.
        return unsafe { run_or_abort(record, closure) };
    }
    // SAFETY: this is the record's body, and `conclude` has emptied the payload.
    unsafe { deliver(record, conclude(record, refusal, closure)) }
}

/// The rest of [`body`] under [`PanicPolicy::Abort`](crate::PanicPolicy::Abort).
///
/// # Safety
/// The caller is the record's body, on the goroutine itself, and `closure` empties the payload.
#[inline(never)]
unsafe fn run_or_abort<F: FnOnce() -> T, T>(record: &Record, closure: impl FnOnce() -> F) -> Sequel {
    // SAFETY: the caller's promises, and `conclude` turns an unwinding into the error that is delivered.
    unsafe { deliver(record, conclude(record, None, || || abort::unless_joinable(record, || closure()()))) }
}

/// Runs or drops the closure that `closure` gives.
#[inline]
pub fn conclude<F: FnOnce() -> T, T>(
    record: &Record,
    refusal: Option<Refusal>,
    closure: impl FnOnce() -> F,
) -> Result<T, JoinError> {
    match refusal {
        None => catch_unwind(AssertUnwindSafe(|| closure()())).map_err(|payload| JoinError::unwound(record, payload)),
        Some(refusal) => {
            contain(|| drop(closure()));
            Err(JoinError::refused(record, refusal))
        }
    }
}

/// Leaves the result for the join handle, or drops it if there is none.
///
/// # Safety
/// The caller is the record's body, and has emptied the payload.
#[inline]
pub unsafe fn deliver<T>(record: &Record, result: Result<T, JoinError>) -> Sequel {
    let is_ok = result.is_ok();
    let is_inert = is_ok && const { !needs_drop::<T>() && Payload::fits::<Result<T, JoinError>>() };
    // SAFETY: the handle does not touch the payload before it is sealed or the goroutine has ended.
    unsafe {
        record.payload.put(Payload::pack(result));
        if !is_ok {
            abort::note_delivered(record);
        }
        if !is_inert && !record.life.seal() {
            contain(|| JoinError::discard::<T>(record.payload.take()));
        }
    }
    Sequel::End
}
