//! A lock for a few instructions' work: one read-modify-write to take it and a plain store to release it, which is
//! half the cost of a futex lock. Nothing that waits, and no user code, may run under it.

use crate::sys::clock;
use crate::sys::parking::{LOCK, NoPark};
use crate::sys::sync::{AtomicBool, Backoff, Ordering::*, UnsafeCell, back_off, const_fn};
use std::ops::{Deref, DerefMut};
use std::time::Duration;

#[derive(Default)]
pub struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    const_fn! {
        pub fn new(value: T) -> Self {
            Self { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
        }
    }

    #[inline]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        self.lock_noting(|_| ())
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        if self.locked.swap(true, Acquire) {
            return None;
        }
        // SAFETY: just taken.
        let mut guard = unsafe { SpinGuard::new(&self.locked, &self.value) };
        guard.no_park.get_or_insert_with(NoPark::new);
        Some(guard)
    }

    /// If it has to wait, it tells `note` for how long.
    #[inline(always)]
    pub fn lock_noting(&self, note: fn(Duration)) -> SpinGuard<'_, T> {
        match self.try_lock() {
            Some(guard) => guard,
            None => self.contend(note),
        }
    }

    #[cold]
    fn contend(&self, note: fn(Duration)) -> SpinGuard<'_, T> {
        let mut backoff = Backoff::default();
        let start = clock::now();
        back_off(16);
        loop {
            if let Some(guard) = (!self.locked.load(Relaxed)).then(|| self.try_lock()).flatten() {
                note(clock::now() - start);
                return guard;
            }
            backoff.wait();
        }
    }
}

pub struct SpinGuard<'a, T> {
    held: &'a AtomicBool,
    value: &'a UnsafeCell<T>,
    /// A biased lock has none in a release build: see `parking::LOCK`.
    no_park: Option<NoPark<LOCK>>,
    #[cfg(debug_assertions)]
    raised: Option<&'a std::sync::atomic::AtomicBool>,
}

impl<'a, T> SpinGuard<'a, T> {
    /// # Safety
    /// The value is the caller's alone until `held` is cleared.
    #[inline(always)]
    pub(super) unsafe fn new(held: &'a AtomicBool, value: &'a UnsafeCell<T>) -> Self {
        Self {
            held,
            value,
            no_park: cfg!(debug_assertions).then(NoPark::new),
            #[cfg(debug_assertions)]
            raised: None,
        }
    }

    /// Keeps `flag` up for as long as the guard exists.
    #[cfg(debug_assertions)]
    pub(super) fn raising(mut self, flag: Option<&'a std::sync::atomic::AtomicBool>) -> Self {
        self.raised = flag.inspect(|flag| flag.store(true, Relaxed));
        self
    }

    /// Keeps the lock, which clearing the flag will release.
    #[inline(always)]
    pub(super) fn into_flag(self) -> &'a AtomicBool {
        let mut this = std::mem::ManuallyDrop::new(self);
        this.no_park = None;
        this.held
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        self.value.with_mut(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock, and is borrowed exclusively.
        self.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        #[cfg(debug_assertions)]
        if let Some(flag) = self.raised {
            flag.store(false, Relaxed);
        }
        self.held.store(false, Release);
    }
}
