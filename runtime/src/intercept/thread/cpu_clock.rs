//! The processor time of the calling thread, which must not go backwards for a goroutine that moves.
//!
//! Each fiber adds an offset to its thread's clock. When it finds itself on another thread, it picks the offset with which
//! the time goes on from what the old thread's clock says by now. So, as on a thread pool, the time includes that of
//! other goroutines on the same thread, and it never runs faster than real time.

use super::is_goroutines_code;
use crate::intercept::errno;
use crate::intercept::simulated::divert;
use crate::intercept::symbols::symbols;
use crate::sys::os_thread::OsThread;
use libc::{c_int, c_long, clockid_t, rusage, timespec, timeval};
use std::cell::Cell;
use std::ptr::with_exposed_provenance_mut;

symbols! {
    hidden fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
        divert!(clock_gettime(clock, time));
        if clock == libc::CLOCK_THREAD_CPUTIME_ID { thread_time(time) } else { next::clock_gettime(clock, time) }
    }

    hidden fn getrusage(who: c_int, usage: *mut rusage) -> c_int {
        let status = next::getrusage(who, usage);
        if status == 0 && who == libc::RUSAGE_THREAD {
            adjust_usage(&mut *usage);
        }
        status
    }
}

/// # Safety
/// As for `clock_gettime`.
#[cold]
#[inline(never)]
pub unsafe extern "C-unwind" fn thread_time(time: *mut timespec) -> c_int {
    // SAFETY: the caller's promise. A call that succeeds has filled `time`.
    unsafe {
        let status = next::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, time);
        if status == 0 {
            adjust_time(&mut *time);
        }
        status
    }
}

/// # Safety
/// The system call has succeeded.
#[inline]
pub unsafe fn after_raw_call(number: c_long, [first, second, ..]: [usize; 6]) {
    // SAFETY: the kernel has filled the structure that the second argument points to.
    unsafe {
        match (number, first as c_int) {
            (libc::SYS_clock_gettime, libc::CLOCK_THREAD_CPUTIME_ID) => {
                adjust_time(&mut *with_exposed_provenance_mut(second))
            }
            (libc::SYS_getrusage, libc::RUSAGE_THREAD) => adjust_usage(&mut *with_exposed_provenance_mut(second)),
            _ => {}
        }
    }
}

/// The last look at one of a thread's counts of time, in nanoseconds.
#[derive(Clone, Copy)]
struct Reading {
    thread: OsThread,
    kernel: i64,
    shown: i64,
}

thread_local! {
    static TOTAL: Cell<Option<Reading>> = const { Cell::new(None) };
    static USER: Cell<Option<Reading>> = const { Cell::new(None) };
    static SYSTEM: Cell<Option<Reading>> = const { Cell::new(None) };
}

/// Turns the kernel's count into the caller's. `count_of` tells the same count of another thread, if it can.
fn carry_on(last: &Cell<Option<Reading>>, kernel: i64, count_of: impl FnOnce(OsThread) -> Option<i64>) -> i64 {
    let thread = OsThread::current();
    let shown = last.get().map_or(kernel, |last| {
        let reached = if last.thread == thread { Some(kernel) } else { count_of(last.thread) };
        // The old thread may have ended, and another may have its id.
        last.shown + reached.map_or(0, |reached| reached - last.kernel).max(0)
    });
    last.set(Some(Reading { thread, kernel, shown }));
    shown
}

const SECOND: i64 = 1_000_000_000;

fn adjust_time(time: &mut timespec) {
    if is_goroutines_code() {
        let before = errno::get();
        let count_of = |thread: OsThread| Some(thread.cpu_time()?.as_nanos() as i64);
        let shown = TOTAL.with(|last| carry_on(last, time.tv_sec * SECOND + time.tv_nsec, count_of));
        (time.tv_sec, time.tv_nsec) = (shown / SECOND, shown % SECOND);
        errno::set(before);
    }
}

/// The kernel does not tell another thread's usage, so the time between the last look and a move is left out.
fn adjust_usage(usage: &mut rusage) {
    let adjust = |last: &Cell<Option<Reading>>, time: &mut timeval| {
        let shown = carry_on(last, time.tv_sec * SECOND + time.tv_usec * 1000, |_| None);
        (time.tv_sec, time.tv_usec) = (shown / SECOND, shown % SECOND / 1000);
    };
    if is_goroutines_code() {
        USER.with(|last| adjust(last, &mut usage.ru_utime));
        SYSTEM.with(|last| adjust(last, &mut usage.ru_stime));
    }
}
