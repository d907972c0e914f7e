//! A mutex around a value.

use super::raw_mutex::RawMutex;
use super::{guard_basics, lock_basics};
use crate::sched::Reason;
use crate::wait::{self, Timeout, holding};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

/// Gives a value to one goroutine or thread at a time. The guard may be held across any wait.
///
/// A new caller may overtake the waiters, until one of them has waited for a millisecond. The waiters are served
/// [by priority and then in order of arrival](super#who-gets-a-lock).
///
/// A mutex is aligned to a cache line of 64 bytes.
///
/// ```
/// static TOTAL: gmp::sync::Mutex<u32> = gmp::sync::Mutex::new(0);
///
/// gmp::scope(|scope| {
///     for n in 1..=100 {
///         scope.spawn(move || *TOTAL.lock() += n);
///     }
/// });
/// assert_eq!(*TOTAL.lock(), 5050);
/// ```
// A contended mutex that lies across two cache lines takes two misses for each turn.
#[repr(align(64))]
pub struct Mutex<T: ?Sized> {
    pub(super) raw: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one at a time.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex::new(), value: UnsafeCell::new(value) }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. A caller that already holds it waits for ever.
    #[inline(always)]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        Timeout::NEVER.enter(Reason::Mutex);
        if !self.raw.try_lock() {
            contend(&self.raw);
        }
        self.guard()
    }

    /// Takes the lock if it is free.
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.lock_within(Timeout::Expired)
    }

    /// Waits for the lock for at most `timeout`.
    #[track_caller]
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.lock_within(Timeout::after(timeout))
    }

    /// Waits for the lock until `deadline` at most.
    #[track_caller]
    pub fn try_lock_until(&self, deadline: Instant) -> Option<MutexGuard<'_, T>> {
        self.lock_within(Timeout::at(deadline))
    }

    /// Whether someone held the lock a moment ago.
    #[track_caller]
    pub fn is_locked(&self) -> bool {
        wait::announce("asks whether a mutex is locked");
        self.raw.is_locked()
    }

    #[inline]
    #[track_caller]
    fn lock_within(&self, limit: Timeout) -> Option<MutexGuard<'_, T>> {
        limit.enter(Reason::Mutex);
        let has_lock = self.raw.try_lock() || holding::awaiting(&self.raw.holder, || self.raw.lock(limit));
        has_lock.then(|| self.guard())
    }

    /// The caller has just taken the lock.
    #[inline(always)]
    fn guard(&self) -> MutexGuard<'_, T> {
        holding::note_taken(&self.raw.holder);
        MutexGuard { lock: self, _access: PhantomData }
    }
}

#[cold]
#[inline(never)]
fn contend(raw: &RawMutex) {
    holding::awaiting(&raw.holder, || raw.contend_without_limit());
}

lock_basics!(Mutex, try_lock);

/// Holds a [`Mutex`] until it is dropped.
#[must_use = "the mutex is unlocked when the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) lock: &'a Mutex<T>,
    /// So that the guard is `Sync` only if the value is.
    _access: PhantomData<&'a mut T>,
}

guard_basics!(mut MutexGuard);

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        wait::announce_drop("unlocks a mutex");
        holding::note_released(&self.lock.raw.holder);
        // SAFETY: the guard holds the lock.
        unsafe { self.lock.raw.unlock() }
    }
}
