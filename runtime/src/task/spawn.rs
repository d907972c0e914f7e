//! Starting a goroutine, and what every form of that shares.

use super::body::body;
use super::join::JoinHandle;
use super::runtime;
use crate::sched::{Scheduler, SpawnOptions, current};
use std::panic::Location;

/// Starts a goroutine in the caller's runtime, or from a plain thread in the default one. [`go!`](crate::go) is the
/// shorter form.
///
/// ```
/// let answer = gmp::spawn(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
/// ```
///
/// # Panics
/// If the default runtime is needed and cannot start, as when `GOMAXPROCS` is malformed, if the runtime has its
/// [most goroutines](crate::RuntimeBuilder::max_goroutines), or in the child of a `fork`.
#[track_caller]
#[inline]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unless_over_cap(unsafe { spawn_unchecked(f) })
}

/// # Safety
/// Whatever `F` and `T` borrow outlives the goroutine.
#[track_caller]
#[inline]
pub(crate) unsafe fn spawn_unchecked<F: FnOnce() -> T + Send, T: Send>(f: F) -> Launched<T> {
    let options = SpawnOptions::new(Location::caller(), body::<F, T>, None);
    // SAFETY: the caller's promise, and the body is for an `F`.
    with_current_scheduler(|own| unsafe { launch(own, options, f) })
}

/// The caller's, or else the default one.
#[inline]
pub(crate) fn with_current_scheduler<R>(access: impl FnOnce(&Scheduler) -> R) -> R {
    current::with_scheduler(|own| access(own.unwrap_or_else(|| runtime::expect_default())))
}

#[track_caller]
pub(super) fn spawn_plain<F, T>(scheduler: &Scheduler, f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unless_over_cap(unsafe { launch(scheduler, SpawnOptions::new(Location::caller(), body::<F, T>, None), f) })
}

/// The error is a goroutine that the scheduler has turned away, and that has ended unstarted.
type Launched<T> = Result<JoinHandle<T>, JoinHandle<T>>;

/// For the forms of spawning that have no `Result`.
#[track_caller]
#[inline]
pub(crate) fn unless_over_cap<T>(launched: Launched<T>) -> JoinHandle<T> {
    match launched {
        Ok(handle) => handle,
        Err(refused) => refused.unless_over_cap(),
    }
}

/// A closure that calls `f` and then drops `guard`. If it is never called, it drops them in the same order.
pub(crate) fn holding<T>(f: impl FnOnce() -> T, guard: impl Sized) -> impl FnOnce() -> T {
    // Captured as one tuple, since separate captures are dropped in no promised order.
    let both = (f, guard);
    move || {
        let both = both;
        both.0()
    }
}

/// # Safety
/// The body expects an `F`, and leaves a `Result<T, JoinError>`. Whatever those borrow outlives the goroutine.
#[inline]
pub(crate) unsafe fn launch<F: Send, T: Send>(scheduler: &Scheduler, options: SpawnOptions, f: F) -> Launched<T> {
    // SAFETY: the caller's promises.
    unsafe { scheduler.spawn(options, f).map(|own| JoinHandle::new(own)).map_err(|own| JoinHandle::new(own)) }
}
