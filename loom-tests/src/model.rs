//! Running a model, and what models check with.

use crate::sched::running;
use crate::sys::sync::UnsafeCell;
use crate::sys::{atomic, barrier, clock};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;

pub use loom::thread::spawn;

/// Runs `model` in every interleaving with at most `preemptions` forced switches, or as many as
/// `LOOM_MAX_PREEMPTIONS` says. A thread that is never woken fails it as a deadlock.
pub fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = builder.max_branches.max(5000);
    builder.check(move || {
        barrier::reset();
        clock::prepare();
        running::prepare();
        model();
    });
}

/// Plain memory. Two accesses of which neither happens before the other fail the model.
#[derive(Default)]
pub struct Plain<T>(UnsafeCell<T>);

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl<T> Sync for Plain<T> {}

impl<T: Copy> Plain<T> {
    pub fn get(&self) -> T {
        // SAFETY: no reference to the value outlives a call.
        self.0.with_mut(|value| unsafe { *value })
    }

    pub fn replace(&self, new: T) -> T {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe { value.replace(new) })
    }
}

impl Plain<usize> {
    pub fn add_one(&self) {
        self.replace(self.get() + 1);
    }
}

/// A model's own bookkeeping. Loom does not see it, so it orders nothing, and is never stale.
#[derive(Default)]
pub struct Ghost<T>(Cell<T>);

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl<T> Sync for Ghost<T> {}

impl<T> Deref for Ghost<T> {
    type Target = Cell<T>;

    fn deref(&self) -> &Cell<T> {
        &self.0
    }
}

/// A value that the protocol frees while the model keeps its memory.
pub struct Freeable<T> {
    value: std::cell::UnsafeCell<ManuallyDrop<T>>,
    is_freed: Ghost<bool>,
}

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl<T> Sync for Freeable<T> {}

impl<T> Freeable<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value).into(), is_freed: Ghost::default() }
    }

    /// Fails the model unless every access to the value's atomics, earlier or later, happens before this.
    pub fn free(&self) {
        assert!(!self.is_freed.replace(true), "freed twice");
        // SAFETY: it is dropped once, and a dropped atomic stays fit to report a late access.
        atomic::checking_drops(|| unsafe { ManuallyDrop::drop(&mut *self.value.get()) });
    }

    pub fn is_freed(&self) -> bool {
        self.is_freed.get()
    }
}

impl<T> Deref for Freeable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        assert!(!self.is_freed(), "used after it was freed");
        // SAFETY: it has not been dropped.
        unsafe { &*self.value.get() }
    }
}

impl<T> Drop for Freeable<T> {
    fn drop(&mut self) {
        if !self.is_freed() {
            // SAFETY: it has not been dropped.
            unsafe { ManuallyDrop::drop(self.value.get_mut()) }
        }
    }
}
