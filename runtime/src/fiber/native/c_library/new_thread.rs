//! Threads on which nothing has run yet, whose control blocks can be watched.
//!
//! One of std's has already used its control block. So has one from a `pthread_create` that has been wrapped, as crash
//! reporters do, and that one has another start routine too.

use crate::sys::{no_thread, sync::Backoff};
use libc::{c_int, c_void, pthread_attr_t, pthread_t};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type StartRoutine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Action<'a> = &'a mut (dyn FnMut() + Send);

/// The C library's own functions, whichever have replaced them.
#[derive(Clone, Copy)]
pub struct ThreadMaker {
    pub create: unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, StartRoutine, *mut c_void) -> c_int,
    pub join: unsafe extern "C" fn(pthread_t, *mut *mut c_void) -> c_int,
}

impl ThreadMaker {
    /// Both C libraries have these second names, which only a static binary can reach.
    #[cfg(static_libc)]
    pub fn linked() -> Self {
        unsafe extern "C" {
            fn __pthread_create(_: *mut pthread_t, _: *const pthread_attr_t, _: StartRoutine, _: *mut c_void) -> c_int;
            fn __pthread_join(_: pthread_t, _: *mut *mut c_void) -> c_int;
        }
        Self { create: __pthread_create, join: __pthread_join }
    }

    pub fn run(self, action: impl FnMut() + Send) -> io::Result<()> {
        self.run_beside(action, || ())
    }

    /// Runs `action` on a new thread and `meanwhile` on this one, and waits for both. Neither may unwind.
    pub fn run_beside<T>(self, mut action: impl FnMut() + Send, meanwhile: impl FnOnce() -> T) -> io::Result<T> {
        let (mut thread, is_done) = (0 as pthread_t, AtomicBool::new(false));
        let mut action: Action = &mut || {
            action();
            is_done.store(true, Relaxed);
        };
        // SAFETY: the thread is joined before `action` goes out of scope.
        let error = unsafe { (self.create)(&mut thread, null(), start_routine, (&raw mut action).cast()) };
        if error != 0 {
            return Err(no_thread(io::Error::from_raw_os_error(error)));
        }
        let result = meanwhile();
        // A join writes to the thread's block, which the action may be watching.
        let mut backoff = Backoff::default();
        while !is_done.load(Relaxed) {
            backoff.wait();
        }
        // SAFETY: the thread is joinable.
        unsafe { (self.join)(thread, null_mut()) };
        Ok(result)
    }
}

/// # Safety
/// The argument points to an [`Action`].
#[inline(never)]
pub unsafe extern "C" fn start_routine(action: *mut c_void) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { (*action.cast::<Action>())() };
    null_mut()
}
