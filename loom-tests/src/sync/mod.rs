//! The real lock protocols. The public types around them have `const` constructors, which loom's atomics cannot be in.

#[path = "../../../runtime/src/sync/barrier.rs"]
pub mod barrier;
#[path = "../../../runtime/src/sync/condvar.rs"]
pub mod condvar;
#[path = "../../../runtime/src/sync/once.rs"]
pub mod once;
#[path = "../../../runtime/src/sync/permits.rs"]
pub mod permits;
#[path = "../../../runtime/src/sync/raw_mutex.rs"]
pub mod raw_mutex;
#[path = "../../../runtime/src/sync/traffic.rs"]
mod traffic;
#[path = "../../../runtime/src/sync/wait_group.rs"]
pub mod wait_group;
#[path = "../../../runtime/src/sync/waiters.rs"]
mod waiters;

use crate::goroutines::runner;

/// As much of a mutex as a `Once` or a `Broadcast` sees. It orders as the real one does, which has its own models.
#[derive(Debug, Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

/// As much of a mutex as a condition variable sees. A model locks and unlocks `raw` itself.
pub mod mutex {
    pub struct Mutex<T: ?Sized> {
        pub raw: super::raw_mutex::RawMutex,
        pub value: T,
    }

    pub struct MutexGuard<'a, T: ?Sized> {
        pub lock: &'a Mutex<T>,
        pub value: &'a mut T,
    }

    impl<T: ?Sized> std::ops::Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.value
        }
    }

    impl<T: ?Sized> std::ops::DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.value
        }
    }
}
