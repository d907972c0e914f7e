//! The frame between a fiber and the user's closure: nothing unwinds past it.

use super::error::JoinError;
use crate::sched::current;
use crate::sched::{Payload, Record, Refusal, Sequel, contain};
use crate::sys;
use std::mem::needs_drop;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::sync::Once;

/// # Safety
/// The record's payload holds an `F`, which the caller may take.
pub unsafe fn body<F: FnOnce() -> T, T>(record: &Record, refusal: Option<Refusal>) -> Sequel {
    // SAFETY: the caller's promise. It is taken inside, so that a large one is not copied from frame to frame.
    unsafe { deliver(record, conclude(record, refusal, || record.payload.take::<F>())) }
}

/// Runs or drops the closure that `closure` gives.
#[inline(always)]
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
#[inline(always)]
pub unsafe fn deliver<T>(record: &Record, result: Result<T, JoinError>) -> Sequel {
    let is_inert = result.is_ok() && const { !needs_drop::<T>() && Payload::fits::<Result<T, JoinError>>() };
    // SAFETY: the handle does not touch the payload before it is sealed or the goroutine has ended.
    unsafe {
        record.payload.put(Payload::pack(result));
        if !is_inert && !record.life.seal() {
            contain(|| JoinError::discard::<T>(record.payload.take()));
        }
    }
    Sequel::End
}

/// Has each panic's message say which goroutine it is in: to std, all are threads without a name.
pub fn name_goroutines_in_panics() {
    static HOOK: Once = Once::new();
    // A thread that is unwinding may not touch the hook.
    if !std::thread::panicking() {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if let Some(report) = current::with_scheduler(|own| own?.simulation.as_ref()?.take_epitaph()) {
                    sys::report(format_args!(
                        "{report}\nthe panic below came after that, as the goroutines were killed"
                    ));
                }
                if let Some(me) = current::goroutine() {
                    sys::report(format_args!("panic in {}:", *me));
                }
                earlier(info);
            }));
        });
    }
}
