//! A readers-writer lock: a reader takes one permit, and a writer takes all.

use super::permits::{MOST, Permits};
use super::{guard_basics, lock_basics};
use crate::sched::Reason;
use crate::sched::goroutine::Holder;
use crate::wait::{self, Timeout, holding};
use std::cell::UnsafeCell;
use std::time::Duration;

/// Gives a value to many readers or to one writer, by priority and then
/// [in order of arrival](super#who-gets-a-lock).
///
/// Readers that arrive after a waiting writer wait behind it. So a caller that holds a read guard must not call `read`
/// again, or it may deadlock.
///
/// ```
/// let settings = gmp::sync::RwLock::new(vec![1]);
/// settings.write().push(2);
/// let (first, second) = (settings.read(), settings.read());
/// assert_eq!(first.len() + second.len(), 4);
/// ```
pub struct RwLock<T: ?Sized> {
    raw: Permits,
    holder: Holder,
    value: UnsafeCell<T>,
}

// SAFETY: readers share the value, and a writer has it alone.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self { raw: Permits::new(MOST), holder: Holder::new(), value: UnsafeCell::new(value) }
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits until there is no writer, holding or waiting.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.read_within(Timeout::NEVER).expect("there is no limit")
    }

    /// The same as [`read`](Self::read), if that needs no wait.
    #[track_caller]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.read_within(Timeout::Expired)
    }

    /// The same as [`read`](Self::read), waiting for at most `timeout`.
    #[track_caller]
    pub fn try_read_for(&self, timeout: Duration) -> Option<RwLockReadGuard<'_, T>> {
        self.read_within(Timeout::after(timeout))
    }

    /// Waits until nobody else holds the lock.
    #[inline]
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.write_within(Timeout::NEVER).expect("there is no limit")
    }

    /// The same as [`write`](Self::write), if that needs no wait.
    #[track_caller]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.write_within(Timeout::Expired)
    }

    /// The same as [`write`](Self::write), waiting for at most `timeout`.
    #[track_caller]
    pub fn try_write_for(&self, timeout: Duration) -> Option<RwLockWriteGuard<'_, T>> {
        self.write_within(Timeout::after(timeout))
    }

    #[inline]
    #[track_caller]
    fn read_within(&self, limit: Timeout) -> Option<RwLockReadGuard<'_, T>> {
        limit.enter(Reason::Read);
        self.take(1, limit).then(|| RwLockReadGuard { lock: self })
    }

    #[inline]
    #[track_caller]
    fn write_within(&self, limit: Timeout) -> Option<RwLockWriteGuard<'_, T>> {
        limit.enter(Reason::Write);
        self.take(MOST, limit).then(|| RwLockWriteGuard { lock: self })
    }

    #[inline]
    fn take(&self, permits: usize, limit: Timeout) -> bool {
        let has_lock = self.raw.take(permits, Timeout::Expired)
            || holding::awaiting(&self.holder, || self.raw.take(permits, limit));
        if has_lock {
            holding::note_taken(&self.holder);
        }
        has_lock
    }

    #[inline]
    fn release(&self, permits: usize) {
        holding::note_released(&self.holder);
        self.raw.give(permits);
    }
}

lock_basics!(RwLock, try_read);

/// Holds a [`RwLock`] for reading until it is dropped.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
}

guard_basics!(RwLockReadGuard);

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        wait::announce_drop("releases a read lock");
        self.lock.release(1);
    }
}

/// Holds a [`RwLock`] for writing until it is dropped.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    lock: &'a RwLock<T>,
}

guard_basics!(mut RwLockWriteGuard);

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Goes on as a reader, with no writer in between.
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        wait::announce("downgrades a write lock");
        let lock = std::mem::ManuallyDrop::new(guard).lock;
        lock.raw.give(MOST - 1);
        RwLockReadGuard { lock }
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        wait::announce_drop("releases a write lock");
        self.lock.release(MOST);
    }
}
