//! A counting semaphore.

use super::permits::{MOST, Permits};
use crate::chan::watch::Watch;
use crate::sched::Reason;
use crate::wait::{self, Timeout};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Hands out a limited number of permits, by priority and then [in order of arrival](super#who-gets-a-lock).
///
/// ```
/// static CONNECTIONS: gmp::sync::Semaphore = gmp::sync::Semaphore::new(2);
///
/// let (first, second) = (CONNECTIONS.acquire(), CONNECTIONS.acquire());
/// assert!(CONNECTIONS.try_acquire().is_none());
/// drop(first);
/// assert!(CONNECTIONS.try_acquire().is_some());
/// ```
pub struct Semaphore(Permits);

impl std::panic::UnwindSafe for Semaphore {}
impl std::panic::RefUnwindSafe for Semaphore {}

const TOO_MANY: &str = "a semaphore cannot have more than Semaphore::MAX_PERMITS permits";

impl Semaphore {
    /// The most permits that a semaphore can have.
    pub const MAX_PERMITS: usize = MOST;

    /// # Panics
    /// If there are more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[track_caller]
    pub const fn new(permits: usize) -> Self {
        assert!(permits <= MOST, "{}", TOO_MANY);
        Self(Permits::new(permits))
    }

    /// Waits for a permit. [`Context::acquire`](crate::Context::acquire) does so until a context is cancelled.
    #[inline]
    #[track_caller]
    pub fn acquire(&self) -> Permit<'_> {
        self.acquire_many(1)
    }

    /// Waits until it can have `count` permits at once. Those who come later wait behind it.
    ///
    /// # Panics
    /// If that is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[track_caller]
    #[inline]
    pub fn acquire_many(&self, count: usize) -> Permit<'_> {
        assert!(count <= MOST, "{TOO_MANY}");
        self.acquire_within(count, Timeout::NEVER).expect("there is no limit")
    }

    /// The same as [`acquire`](Self::acquire), for a permit that can be moved into a goroutine.
    ///
    /// ```
    /// let limit = std::sync::Arc::new(gmp::sync::Semaphore::new(2));
    /// for job in 0..10 {
    ///     let permit = limit.acquire_owned();
    ///     gmp::go!(move || (println!("job {job}"), drop(permit)));
    /// }
    /// let _all_have_finished = limit.acquire_many(2);
    /// ```
    #[track_caller]
    pub fn acquire_owned(self: &Arc<Self>) -> OwnedPermit {
        self.acquire().forget();
        OwnedPermit(self.clone())
    }

    /// The same as [`try_acquire`](Self::try_acquire), for a permit that can be moved into a goroutine.
    #[track_caller]
    pub fn try_acquire_owned(self: &Arc<Self>) -> Option<OwnedPermit> {
        self.try_acquire()?.forget();
        Some(OwnedPermit(self.clone()))
    }

    /// Takes a permit if one is free and nobody waits.
    #[track_caller]
    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        self.acquire_within(1, Timeout::Expired)
    }

    /// Waits for a permit for at most `timeout`.
    #[track_caller]
    pub fn try_acquire_for(&self, timeout: Duration) -> Option<Permit<'_>> {
        self.acquire_within(1, Timeout::after(timeout))
    }

    #[inline]
    #[track_caller]
    fn acquire_within(&self, count: usize, limit: Timeout) -> Option<Permit<'_>> {
        limit.enter(Reason::Semaphore);
        self.0.take(count, limit).then(|| Permit { semaphore: self, count })
    }

    /// Waits for `count` permits until `cancellation` is ready. If that is so already, it takes none.
    #[track_caller]
    pub(crate) fn acquire_unless(&self, count: usize, cancellation: &Watch) -> Option<Permit<'_>> {
        assert!(count <= MOST, "{TOO_MANY}");
        Timeout::NEVER.enter(Reason::Semaphore);
        let is_taken = !cancellation.is_ready() && self.0.take_unless(count, cancellation);
        is_taken.then(|| Permit { semaphore: self, count })
    }

    /// Adds permits: new ones, or those of a [forgotten](Permit::forget) `Permit`.
    ///
    /// # Panics
    /// If more than [`MAX_PERMITS`](Self::MAX_PERMITS) would be free.
    #[track_caller]
    pub fn add_permits(&self, count: usize) {
        wait::announce("adds permits");
        assert!(self.0.add(count), "{TOO_MANY}");
    }

    /// How many permits were free a moment ago.
    #[track_caller]
    pub fn available_permits(&self) -> usize {
        wait::announce("counts permits");
        self.0.available()
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Semaphore").field("available_permits", &self.0.available()).finish()
    }
}

/// Permits of a [`Semaphore`], which go back when this is dropped.
#[derive(Debug)]
#[must_use = "the permit goes back when it is dropped"]
pub struct Permit<'a> {
    semaphore: &'a Semaphore,
    count: usize,
}

impl Permit<'_> {
    /// Keeps the permits from going back.
    pub fn forget(self) {
        std::mem::forget(self);
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        wait::announce_drop("releases a permit");
        self.semaphore.0.give(self.count);
    }
}

/// A permit that keeps its [`Semaphore`], and goes back when this is dropped.
#[derive(Debug)]
#[must_use = "the permit goes back when it is dropped"]
pub struct OwnedPermit(pub(crate) Arc<Semaphore>);

impl Drop for OwnedPermit {
    fn drop(&mut self) {
        wait::announce_drop("releases a permit");
        self.0.0.give(1);
    }
}
