//! musl's ring of threads, and its lock.
//!
//! The lock is recursive, and knows its holder by the tid. So a signal handler that forks or calls `setuid` gets in while
//! its thread changes the ring. Such a handler follows only `next`, and one store changes that chain.

use super::layout::Pthread;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// `action` does not switch or unwind.
pub fn locked<R>(action: impl FnOnce() -> R) -> R {
    unsafe extern "C" {
        safe fn __tl_lock();
        safe fn __tl_unlock();
    }
    __tl_lock();
    let result = action();
    __tl_unlock();
    result
}

/// # Safety
/// `listed` is in the ring. `new` is not, and stays valid until it is removed.
pub unsafe fn insert(new: *mut Pthread, listed: *mut Pthread) {
    // SAFETY: the lock is held, and the caller's promise.
    locked(|| unsafe {
        let next = (*listed).next;
        ((*new).previous, (*new).next) = (listed, next);
        compiler_fence(SeqCst);
        ((*next).previous, (*listed).next) = (new, new);
    });
}

/// # Safety
/// `old` is in the ring. A `fork` empties that in the child, but the threads that retire fibers do not survive one.
pub unsafe fn remove(old: *mut Pthread) {
    // SAFETY: the lock is held, and the caller's promise.
    locked(|| unsafe {
        let (previous, next) = ((*old).previous, (*old).next);
        ((*next).previous, (*previous).next) = (previous, next);
    });
}
