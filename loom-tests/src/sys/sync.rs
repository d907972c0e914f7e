//! The other side of the runtime's loom seam.

pub use super::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
pub use super::injector::{Injector, Steal};
pub(crate) use super::locals::fiber_local;
pub use crossbeam_utils::CachePadded;
pub use loom::cell::UnsafeCell;
pub use loom::sync::MutexGuard;
pub use loom::sync::atomic::{Ordering, fence};
pub use std::sync::Arc;

use crate::model::Ghost;
use std::cell::{Cell, OnceCell};
use std::sync::PoisonError;

pub const RING_SLOTS: usize = 4;
pub const QUIET_STREAK: u32 = 1;
pub const LOCKS_SPIN: bool = false;

macro_rules! const_fn {
    ($function:item) => {
        $function
    };
}
pub(crate) use const_fn;

/// Loom has a `try_lock` wait if another thread takes the lock just before it, and the holder may be asleep in the
/// poller. So here the two never overlap, and a model in which a try must come just before a lock sets [`DOOR`].
#[derive(Default)]
pub struct Mutex<T> {
    lock: loom::sync::Mutex<T>,
    lockers: Ghost<usize>,
    triers: Ghost<usize>,
}

thread_local! {
    /// Each lock and try first notifies this, which is a step that orders nothing.
    pub static DOOR: Cell<Option<&'static loom::sync::Condvar>> = const { Cell::new(None) };
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self { lock: loom::sync::Mutex::new(value), lockers: Ghost::default(), triers: Ghost::default() }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        DOOR.get().inspect(|door| door.notify_one());
        while self.triers.get() > 0 {
            loom::thread::yield_now();
        }
        counted(&self.lockers, || self.lock.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        DOOR.get().inspect(|door| door.notify_one());
        (self.lockers.get() == 0).then(|| counted(&self.triers, || self.lock.try_lock().ok()))?
    }
}

fn counted<R>(count: &Ghost<usize>, step: impl FnOnce() -> R) -> R {
    count.update(|count| count + 1);
    let result = step();
    count.update(|count| count - 1);
    result
}

/// Setting it releases, and finding it set acquires. Finding it empty orders nothing, and may be stale.
pub struct OnceLock<T> {
    is_set: AtomicU8,
    value: OnceCell<T>,
}

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl<T: Send + Sync> Sync for OnceLock<T> {}

impl<T> OnceLock<T> {
    pub fn new() -> Self {
        Self { is_set: AtomicU8::new(0), value: OnceCell::new() }
    }

    pub fn get(&self) -> Option<&T> {
        (self.is_set.load(Ordering::Acquire) != 0).then(|| self.value.get().expect("`make` takes no step"))
    }

    /// `make` takes no step, so that nobody runs between the flag and the value.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        _ = self.is_set.compare_exchange(0, 1, Ordering::Release, Ordering::Acquire);
        self.value.get_or_init(make)
    }
}

#[derive(Default)]
pub struct Backoff(());

impl Backoff {
    pub fn wait(&mut self) {
        loom::thread::yield_now();
    }
}

pub fn pause(_count: u32) {
    super::clock::pause();
}

pub fn back_off(_longest: u32) {}
