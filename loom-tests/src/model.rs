//! Running a model, and what models check with.

use crate::sched::shared::seams::{Chore, Driver};
use crate::sched::{Scheduler, Settings};
use crate::sys::sync::UnsafeCell;
use crate::sys::{self, atomic};
use crate::{fiber, goroutines};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;
use std::task::Waker;

pub use loom::thread::spawn;

/// Runs `model` in every interleaving with at most `preemptions` forced switches, or as many as
/// `LOOM_MAX_PREEMPTIONS` says. A thread that is never woken fails it as a deadlock.
pub fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = builder.max_branches.max(5000);
    builder.check(move || {
        free_last_run();
        sys::reset();
        model();
    });
    free_last_run();
}

thread_local! {
    static KEPT: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

fn free_last_run() {
    KEPT.take();
    goroutines::reset();
    fiber::reset();
}

/// Keeps a value until the run is over. Its destructor must take no step.
pub fn keep<T: 'static>(value: T) -> &'static T {
    let value = Rc::new(value);
    KEPT.with_borrow_mut(|kept| kept.push(value.clone()));
    // SAFETY: no thread of the model is left when the value is freed.
    unsafe { &*Rc::as_ptr(&value) }
}

/// The same as `spawn`, with a stack that is deep enough for the scheduler.
pub fn spawn_deep<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(0x4000).spawn(work).unwrap()
}

pub fn scheduler(
    procs: usize,
    max_threads: usize,
    monitor: Waker,
    driver: Option<Box<dyn Driver>>,
    chores: Vec<Box<dyn Chore>>,
) -> &'static Scheduler {
    let (name, max_goroutines, stack_size, stack_limit, hooks) = Default::default();
    let settings = Settings { name, procs, max_threads, max_goroutines, stack_size, stack_limit, hooks };
    keep(Scheduler::new(settings, monitor, driver, chores).unwrap()).as_ref()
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
