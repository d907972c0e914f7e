//! Who is calling. A thread that [`go`](super::go) did not start is a plain thread.

use super::Priority;
use super::record::{Record, Shared};
use std::cell::{Cell, OnceCell};
use std::marker::PhantomData;
use std::ops::Deref;

#[derive(Default)]
struct Current {
    record: OnceCell<Shared>,
    runner: Cell<Option<usize>>,
    priority: Cell<Priority>,
    shields: Cell<usize>,
    unwinds: Cell<u32>,
    /// `std::thread::panicking` would answer for all of loom's threads at once.
    is_unwinding: Cell<bool>,
}

loom::thread_local! {
    static CURRENT: Current = Current::default();
}

pub struct Me(Shared, PhantomData<*const ()>);

impl Me {
    /// For a model, to hand to whoever wakes or kills the caller.
    pub fn share(&self) -> Shared {
        self.0.clone()
    }
}

impl Deref for Me {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

pub(super) fn adopt(record: impl FnOnce() -> Shared) -> Me {
    let record = CURRENT.with(|current| current.record.get_or_init(record).clone());
    record.hang_bell();
    Me(record, PhantomData)
}

pub fn me() -> Me {
    adopt(|| Record::share(false))
}

pub fn goroutine() -> Option<Me> {
    let record = CURRENT.with(|current| current.record.get().cloned())?;
    (!record.is_thread()).then_some(Me(record, PhantomData))
}

/// For a model: what the caller needs in order to run. Until then it counts as having a thread to itself.
pub fn run_as(runner: usize, priority: Priority) {
    CURRENT.with(|current| {
        current.runner.set(Some(runner));
        current.priority.set(priority);
    });
}

pub fn runner() -> Option<usize> {
    CURRENT.with(|current| current.runner.get())
}

pub fn priority() -> Priority {
    CURRENT.with(|current| current.priority.get())
}

pub struct Shield(PhantomData<*const ()>);

impl Shield {
    pub fn raise() -> Self {
        CURRENT.with(|current| current.shields.update(|shields| shields + 1));
        Self(PhantomData)
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        CURRENT.with(|current| current.shields.update(|shields| shields - 1));
    }
}

pub fn is_killable() -> bool {
    // Every wait asks this as it begins.
    assert!(!me().is_woken.get(), "a wake-up is left over");
    CURRENT.with(|current| current.shields.get() == 0 && !current.is_unwinding.get())
}

pub fn count_unwind() -> u32 {
    CURRENT.with(|current| {
        current.is_unwinding.set(true);
        current.unwinds.replace(current.unwinds.get() + 1)
    })
}

pub(super) fn end_unwind() {
    CURRENT.with(|current| current.is_unwinding.set(false));
}

/// No model reports a deadlock from these notes.
pub fn note_wait(_: super::Reason, _: &'static std::panic::Location<'static>) {}

pub struct Scheduler;

impl Scheduler {
    pub fn is_killing(&self) -> bool {
        false
    }
}

/// No model shuts a scheduler down.
pub fn with_scheduler<R>(access: impl FnOnce(Option<&Scheduler>) -> R) -> R {
    access(None)
}

/// Only a shutdown leads here.
pub fn as_plain_thread<R>(f: impl FnOnce() -> R) -> R {
    f()
}

/// The stand-in for the biased lock has no bias.
pub fn seat() -> Option<()> {
    None
}

/// No model has goroutine-locals.
pub fn perform_last_act() {}
