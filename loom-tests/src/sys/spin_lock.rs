//! A lock that blocks orders just as one that spins, in far fewer interleavings. The real one has its own model.

use loom::sync::{Mutex, MutexGuard};
use std::cell::{Cell, OnceCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

thread_local! {
    static DROPPED: Cell<usize> = const { Cell::new(0) };
}

loom::thread_local! {
    static HELD: Cell<usize> = Cell::new(0);
}

/// By the calling thread.
pub fn is_any_held() -> bool {
    HELD.with(Cell::get) > 0
}

/// A running count, which shows when a lock's owner is freed.
pub fn dropped() -> usize {
    DROPPED.get()
}

#[derive(Default)]
pub struct SpinLock<T> {
    /// Made on first use, so that `new` is `const`.
    lock: OnceCell<Mutex<()>>,
    value: UnsafeCell<T>,
    /// Seen only in a `Freeable`, which keeps the memory.
    is_dropped: bool,
}

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub const fn new(value: T) -> Self {
        Self { lock: OnceCell::new(), value: UnsafeCell::new(value), is_dropped: false }
    }

    pub fn lock(&self) -> SpinGuard<'_, T> {
        crate::goroutines::before_lock();
        self.hold(self.lock.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        Some(self.hold(self.lock.get_or_init(Mutex::default).try_lock().ok()?))
    }

    fn hold<'a>(&'a self, _guard: MutexGuard<'a, ()>) -> SpinGuard<'a, T> {
        assert!(!self.is_dropped, "a lock is taken after it was freed");
        HELD.with(|held| held.update(|held| held + 1));
        // SAFETY: the guard holds the lock.
        SpinGuard { value: unsafe { &mut *self.value.get() }, _guard }
    }
}

impl<T> Drop for SpinLock<T> {
    fn drop(&mut self) {
        self.is_dropped = true;
        DROPPED.set(DROPPED.get() + 1);
    }
}

pub struct SpinGuard<'a, T> {
    value: &'a mut T,
    _guard: MutexGuard<'a, ()>,
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    fn drop(&mut self) {
        HELD.with(|held| held.update(|held| held - 1));
    }
}
