//! Locks and other synchronisation types, which goroutines and plain threads can share.
//!
//! A goroutine that waits for one of these parks, so that its thread can run other goroutines. Unlike a wait for one of
//! std's locks, the wait can be ended by a kill, and it parks even without interception. As in `parking_lot`, nothing
//! is poisoned, so guards come without a `Result`.
//!
//! A goroutine that has been [killed](crate::Goroutine::kill) unwinds in any call here that can wait, even if the lock
//! is free, and takes nothing. Calls that never wait, such as `try_lock`, a notification or an unlock, never unwind.
//!
//! # Who gets a lock
//!
//! [`Mutex`], [`RwLock`] and [`Semaphore`] serve their waiters by [priority](crate::Priority), and then in order of
//! arrival. A plain thread counts as `Normal`. A waiter that higher priorities have passed 16 times goes next.
//!
//! The waiter whose turn it is may be unable to run, because its priority is low, its runtime is busy or the thread
//! that it is pinned to is blocked. After about a millisecond, the lock then goes to a waiter that can run. The first
//! waiter keeps its place. Next time it has twice as long to take the lock, unless the other waiter has a higher
//! priority.

mod barrier;
mod condvar;
mod mutex;
mod once;
mod permits;
mod raw_mutex;
mod rw_lock;
mod semaphore;
mod traffic;
mod wait_group;
mod waiters;

use crate::sched::current::runner;
pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub use rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{OwnedPermit, Permit, Semaphore};
pub use wait_group::WaitGroup;

/// What `Mutex` and `RwLock` have in common: a `raw` lock, and a `value` that `$try_lock` can show.
macro_rules! lock_basics {
    ($lock:ident, $try_lock:ident) => {
        impl<T> $lock<T> {
            /// The value.
            pub fn into_inner(self) -> T {
                self.value.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The value, which needs no locking since the borrow is exclusive.
            pub fn get_mut(&mut self) -> &mut T {
                self.value.get_mut()
            }
        }

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                // The caller may hold stdout's lock, so a simulation must not switch here.
                use crate::sched::current::as_plain_thread;
                let Some(guard) = as_plain_thread(|| self.$try_lock()) else {
                    return f.write_str(concat!(stringify!($lock), "(<locked>)"));
                };
                let written = f.debug_tuple(stringify!($lock)).field(&guard).finish();
                as_plain_thread(|| drop(guard));
                written
            }
        }

        impl<T: ?Sized> std::panic::UnwindSafe for $lock<T> {}
        impl<T: ?Sized> std::panic::RefUnwindSafe for $lock<T> {}
    };
}

/// A guard, whose `lock` it holds, stands for the value.
macro_rules! guard_basics {
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                // SAFETY: the guard holds the lock, so nobody else writes.
                unsafe { &*self.lock.value.get() }
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + std::fmt::Display> std::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
    (mut $guard:ident) => {
        guard_basics!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                // SAFETY: the guard holds the lock alone, and is borrowed exclusively.
                unsafe { &mut *self.lock.value.get() }
            }
        }
    };
}

use {guard_basics, lock_basics};
