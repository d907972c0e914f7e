//! It orders as any lock does. The real one has its own models.

use super::spin_lock::{SpinGuard, SpinLock};
use std::time::Duration;

#[derive(Default)]
pub struct BiasOwner;

#[derive(Default)]
pub struct OwnerHandle(());

impl OwnerHandle {
    pub fn get(&self) -> &'static BiasOwner {
        &BiasOwner
    }
}

pub struct BiasedLock<T>(SpinLock<T>);

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinLock::new(value))
    }

    /// # Safety
    /// Nothing is required here.
    pub unsafe fn lock(&self, _seat: Option<&BiasOwner>, _note: fn(Duration)) -> SpinGuard<'_, T> {
        self.0.lock()
    }

    pub fn is_biased(&self) -> bool {
        false
    }

    pub fn shorten_streak(&self) {}

    /// # Safety
    /// Nor here.
    pub unsafe fn by_bias(&self, _seat: Option<&BiasOwner>) -> Option<SpinGuard<'_, T>> {
        None
    }

    /// # Safety
    /// Nor here.
    pub unsafe fn try_lock(&self, _seat: Option<&BiasOwner>) -> Option<SpinGuard<'_, T>> {
        self.0.try_lock()
    }
}
