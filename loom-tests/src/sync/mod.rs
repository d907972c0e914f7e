//! The real lock protocols. The public types around them have `const` constructors, which loom's atomics cannot be in.

#[path = "../../../runtime/src/sync/condvar.rs"]
pub mod condvar;
#[path = "../../../runtime/src/sync/permits.rs"]
pub mod permits;
#[path = "../../../runtime/src/sync/raw_mutex.rs"]
pub mod raw_mutex;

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
