//! The functions that gmp defines only for musl.

use crate::intercept::symbols::symbols;
use libc::{c_int, c_void, pid_t, pthread_cond_t, pthread_mutex_t, pthread_t, timespec};
use std::cell::Cell;

thread_local!(static IS_WAITING: Cell<bool> = const { Cell::new(false) });

/// A wait on a condition variable releases its mutex unseen, but takes it again through the hook. That must not count.
#[inline(always)]
pub fn is_taking_mutex_back() -> bool {
    IS_WAITING.get()
}

fn wait(call: impl FnOnce() -> c_int) -> c_int {
    IS_WAITING.set(true);
    let status = call();
    IS_WAITING.set(false);
    status
}

symbols! {
    hidden fn pthread_cond_timedwait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, limit: *const timespec) -> c_int {
        wait(|| next::pthread_cond_timedwait(condition, mutex, limit))
    }

    hidden fn cnd_timedwait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, limit: *const timespec) -> c_int {
        wait(|| next::cnd_timedwait(condition, mutex, limit))
    }

    // Each of the rest shares an object file with a function that has a hook. Were the linker to take that file, musl's
    // definition would displace gmp's.

    hidden fn epoll_create(size: c_int) -> c_int {
        next::epoll_create(size)
    }

    hidden fn epoll_ctl(epoll: c_int, operation: c_int, fd: c_int, event: *mut c_void) -> c_int {
        next::epoll_ctl(epoll, operation, fd, event)
    }

    hidden fn capget(header: *mut c_void, data: *mut c_void) -> c_int {
        next::capget(header, data)
    }

    hidden fn sched_getaffinity(thread: pid_t, size: usize, set: *mut c_void) -> c_int {
        next::sched_getaffinity(thread, size, set)
    }

    hidden fn pthread_getaffinity_np(thread: pthread_t, size: usize, set: *mut c_void) -> c_int {
        next::pthread_getaffinity_np(thread, size, set)
    }
}
