//! The locks of C code. They block their thread as ever, and the hooks only count those that a goroutine holds.
//!
//! While it holds any, no hook parks it: the lock may be an allocator's, which the runtime needs in order to resume it.
//! A lock that records its thread also ties the goroutine to that thread. A wait on a condition variable needs no hook,
//! because it blocks the thread and returns with the mutex held.
//!
//! These are called by allocators, by the runtime and before `main`, so they neither allocate nor lock. They are
//! exported, since a shared library's callback is as much under its lock as any.

use crate::intercept::gate;
use crate::intercept::symbols::symbols;
use crate::sched::{current, worker::ties};
use libc::{c_int, clockid_t, pthread_mutex_t, pthread_rwlock_t, pthread_spinlock_t, timespec};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

symbols! {
    exported fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::pthread_mutex_lock(mutex))
    }

    exported fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::pthread_mutex_trylock(mutex))
    }

    exported fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, limit: *const timespec) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::pthread_mutex_timedlock(mutex, limit))
    }

    exported fn pthread_mutex_clocklock(mutex: *mut pthread_mutex_t, clock: clockid_t, limit: *const timespec) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::pthread_mutex_clocklock(mutex, clock, limit))
    }

    exported fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int {
        unlock(|| mutex_records_thread(mutex), || next::pthread_mutex_unlock(mutex))
    }

    exported fn mtx_lock(mutex: *mut pthread_mutex_t) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::mtx_lock(mutex))
    }

    exported fn mtx_trylock(mutex: *mut pthread_mutex_t) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::mtx_trylock(mutex))
    }

    exported fn mtx_timedlock(mutex: *mut pthread_mutex_t, limit: *const timespec) -> c_int {
        lock(|| mutex_records_thread(mutex), || next::mtx_timedlock(mutex, limit))
    }

    exported fn mtx_unlock(mutex: *mut pthread_mutex_t) -> c_int {
        unlock(|| mutex_records_thread(mutex), || next::mtx_unlock(mutex))
    }

    exported fn pthread_rwlock_rdlock(rwlock: *mut pthread_rwlock_t) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_rdlock(rwlock))
    }

    exported fn pthread_rwlock_tryrdlock(rwlock: *mut pthread_rwlock_t) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_tryrdlock(rwlock))
    }

    exported fn pthread_rwlock_timedrdlock(rwlock: *mut pthread_rwlock_t, limit: *const timespec) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_timedrdlock(rwlock, limit))
    }

    exported fn pthread_rwlock_clockrdlock(rwlock: *mut pthread_rwlock_t, clock: clockid_t, limit: *const timespec) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_clockrdlock(rwlock, clock, limit))
    }

    exported fn pthread_rwlock_wrlock(rwlock: *mut pthread_rwlock_t) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_wrlock(rwlock))
    }

    exported fn pthread_rwlock_trywrlock(rwlock: *mut pthread_rwlock_t) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_trywrlock(rwlock))
    }

    exported fn pthread_rwlock_timedwrlock(rwlock: *mut pthread_rwlock_t, limit: *const timespec) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_timedwrlock(rwlock, limit))
    }

    exported fn pthread_rwlock_clockwrlock(rwlock: *mut pthread_rwlock_t, clock: clockid_t, limit: *const timespec) -> c_int {
        lock(|| has_writer(rwlock), || next::pthread_rwlock_clockwrlock(rwlock, clock, limit))
    }

    exported fn pthread_rwlock_unlock(rwlock: *mut pthread_rwlock_t) -> c_int {
        unlock(|| has_writer(rwlock), || next::pthread_rwlock_unlock(rwlock))
    }

    exported fn pthread_spin_lock(spin: *mut pthread_spinlock_t) -> c_int {
        lock(|| false, || next::pthread_spin_lock(spin))
    }

    exported fn pthread_spin_trylock(spin: *mut pthread_spinlock_t) -> c_int {
        lock(|| false, || next::pthread_spin_trylock(spin))
    }

    exported fn pthread_spin_unlock(spin: *mut pthread_spinlock_t) -> c_int {
        unlock(|| false, || next::pthread_spin_unlock(spin))
    }
}

#[inline(always)]
fn lock(records_thread: impl FnOnce() -> bool, call: impl FnOnce() -> c_int) -> c_int {
    if current::goroutine().is_none() {
        return as_thread(call);
    }
    #[cfg(target_env = "musl")]
    if super::musl::is_taking_mutex_back() {
        return call();
    }
    let status = call();
    if status == 0 || status == libc::EOWNERDEAD {
        gate::count_lock();
        if records_thread() {
            ties::tie();
        }
    }
    status
}

#[inline(always)]
fn unlock(records_thread: impl FnOnce() -> bool, call: impl FnOnce() -> c_int) -> c_int {
    if current::goroutine().is_none() {
        return as_thread(call);
    }
    // Another thread may free the lock as soon as it is unlocked.
    let was_tied = records_thread();
    let status = call();
    if status == 0 {
        gate::uncount_lock();
        if was_tied {
            ties::untie();
        }
    }
    status
}

static ARE_FOUND: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn as_thread(call: impl FnOnce() -> c_int) -> c_int {
    if ARE_FOUND.load(Relaxed) || find_mutex_functions() { call() } else { 0 }
}

/// Before glibc 2.34, a thread's first `dlsym` allocates, and so an allocator may come back here for a lock. That is
/// before there is a second thread, so the answer is `false`: the lock is not needed.
#[cold]
fn find_mutex_functions() -> bool {
    thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
    if IS_LOOKING.replace(true) {
        return false;
    }
    for function in
        [&definitions::pthread_mutex_lock, &definitions::pthread_mutex_trylock, &definitions::pthread_mutex_unlock]
    {
        function.address();
    }
    ARE_FOUND.store(true, Relaxed);
    true
}

/// Whether it is recursive, error-checking, robust, or has a protocol for priorities.
///
/// # Safety
/// It is an initialised mutex.
#[inline(always)]
unsafe fn mutex_records_thread(mutex: *mut pthread_mutex_t) -> bool {
    /// The place of `__kind` is fixed, since programs have glibc's static initialisers compiled in. musl's kind is first.
    const KIND: usize = if cfg!(target_env = "musl") { 0 } else { 16 };
    const TYPE_AND_PROTOCOLS: c_int = 0x7f;
    const ADAPTIVE: c_int = 3;
    // SAFETY: the field lies in the mutex, and glibc changes it only atomically.
    let kind = unsafe { AtomicI32::from_ptr(mutex.byte_add(KIND).cast()) }.load(Relaxed);
    !matches!(kind & TYPE_AND_PROTOCOLS, libc::PTHREAD_MUTEX_NORMAL | ADAPTIVE)
}

/// For the lock's holder: whether it holds it for writing, which records the thread. musl's never does.
///
/// # Safety
/// It is an initialised lock.
#[inline(always)]
unsafe fn has_writer(rwlock: *mut pthread_rwlock_t) -> bool {
    /// `__cur_writer`, in glibc's public header.
    const WRITER: usize = 24;
    // SAFETY: the field lies in the lock, and glibc changes it only atomically.
    cfg!(target_env = "gnu") && unsafe { AtomicI32::from_ptr(rwlock.byte_add(WRITER).cast()) }.load(Relaxed) != 0
}
