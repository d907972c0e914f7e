//! A goroutine is tied to its thread while it has changed the signal mask. Most put the mask back soon, and so this does
//! not cost them the thread for life.

use super::is_goroutines_code;
use crate::intercept::symbols::symbols;
use crate::sched::{current, worker::ties};
use crate::sys::os_thread::OsThread;
use libc::{c_int, sigset_t};
use std::cell::Cell;
use std::mem::MaybeUninit;

symbols! {
    hidden fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
        let call = || next::pthread_sigmask(how, set, old);
        if set.is_null() { call() } else { change(call) }
    }

    hidden fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
        let call = || next::sigprocmask(how, set, old);
        if set.is_null() { call() } else { change(call) }
    }
}

/// The mask that a goroutine found on its thread.
#[derive(Clone, Copy)]
struct Original {
    generation: u64,
    mask: u64,
    thread: OsThread,
}

thread_local! {
    /// There is one while the mask differs from it.
    static ORIGINAL: Cell<Option<Original>> = const { Cell::new(None) };
}

/// Makes a call that may change the mask.
pub fn change<R>(call: impl FnOnce() -> R) -> R {
    if !is_goroutines_code() {
        return call();
    }
    let generation = current::generation();
    let known = ORIGINAL.get().filter(|original| original.generation == generation);
    // The child of a `vfork` has the goroutine's thread-locals, and a mask of its own. musl's `posix_spawn` sets that here.
    if known.is_some_and(|original| original.thread != OsThread::current()) {
        return call();
    }
    let original = known.unwrap_or_else(|| Original { generation, mask: mask(), thread: OsThread::current() });
    let result = call();
    let differs = mask() != original.mask;
    ORIGINAL.set(differs.then_some(original));
    match (known, differs) {
        (None, true) => ties::tie(),
        (Some(_), false) => ties::untie(),
        _ => {}
    }
    result
}

fn mask() -> u64 {
    let mut set = MaybeUninit::<sigset_t>::zeroed();
    // SAFETY: without a new set the call only writes the old one, whose first word holds all of Linux's signals.
    unsafe {
        next::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), set.as_mut_ptr());
        set.as_ptr().cast::<u64>().read()
    }
}
