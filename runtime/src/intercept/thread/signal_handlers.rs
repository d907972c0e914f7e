//! A hook must not park in a signal handler, which may have interrupted anything, and may be on the thread's signal stack.
//!
//! So the kernel is given a *trampoline* in the handler's place, which tells the gate and calls the handler. Each
//! trampoline is bound to one handler for good. It therefore stays right when a shared library, which these hooks do not
//! see, saves it and later calls it or puts it back. Code that does come through the hooks gets its own handler back.

use crate::intercept::gate::{self, KeepThread};
use crate::intercept::symbols::symbols;
use libc::{c_int, c_void, sighandler_t};
use std::mem::{ManuallyDrop, transmute};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

symbols! {
    hidden fn sigaction(number: c_int, action: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        let spare = spare_handler(number);
        let wrapped = action.as_ref().map(|action| libc::sigaction { sa_sigaction: wrap(number, action.sa_sigaction), ..*action });
        let status = next::sigaction(number, wrapped.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), old);
        if status == 0 && !old.is_null() {
            (*old).sa_sigaction = unwrap((*old).sa_sigaction, spare);
        }
        status
    }

    hidden fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        exchange(number, handler, next::signal)
    }

    hidden fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        exchange(number, handler, next::bsd_signal)
    }

    hidden fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        exchange(number, handler, next::sysv_signal)
    }

    /// What `signal` means in a C program that is compiled as strict ISO C.
    hidden fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        exchange(number, handler, next::__sysv_signal)
    }

    hidden fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t {
        super::signal_mask::change(|| exchange(number, handler, next::sigset))
    }
}

/// # Safety
/// As for `signal`, which `install` is or is like.
unsafe fn exchange(
    number: c_int,
    handler: sighandler_t,
    install: unsafe fn(c_int, sighandler_t) -> sighandler_t,
) -> sighandler_t {
    let spare = spare_handler(number);
    // SAFETY: a trampoline is as good a handler as the one that it calls.
    unwrap(unsafe { install(number, wrap(number, handler)) }, spare)
}

/// A handler that takes only the signal's number ignores the other two registers.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void);

const COUNT: usize = 64;

/// The handler of each trampoline, or zero while it has none.
static BOUND: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

static TRAMPOLINES: [Handler; COUNT] = {
    macro_rules! eight_from_each {
        ($($first:literal)*) => {
            [$(
                trampoline::<$first>, trampoline::<{ $first + 1 }>, trampoline::<{ $first + 2 }>, trampoline::<{ $first + 3 }>,
                trampoline::<{ $first + 4 }>, trampoline::<{ $first + 5 }>, trampoline::<{ $first + 6 }>, trampoline::<{ $first + 7 }>,
            )*]
        };
    }
    eight_from_each!(0 8 16 24 32 40 48 56)
};

/// Once all trampolines are bound, a spare one calls whichever further handler was last installed for its signal.
static SPARE: Handler = spare_trampoline;
static SPARE_HANDLERS: [AtomicUsize; 65] = [const { AtomicUsize::new(0) }; 65];

fn spare_handler(number: c_int) -> sighandler_t {
    SPARE_HANDLERS.get(number as usize).map_or(libc::SIG_DFL, |handler| handler.load(SeqCst))
}

/// What to give to the kernel for `handler`.
fn wrap(number: c_int, handler: sighandler_t) -> sighandler_t {
    const SIG_HOLD: sighandler_t = 2;
    let is_function = ![libc::SIG_DFL, libc::SIG_IGN, SIG_HOLD, libc::SIG_ERR].contains(&handler);
    let is_wrapped = handler == SPARE as usize || index_of(handler).is_some();
    let Some(spare) = SPARE_HANDLERS.get(number as usize).filter(|_| is_function && !is_wrapped) else {
        return handler;
    };
    // std and the runtime handle these two, and neither can wake a program in which nothing runs.
    if ![libc::SIGSEGV, libc::SIGBUS].contains(&number) {
        gate::note_signal_handler();
    }
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, handler, SeqCst, SeqCst).err().is_none_or(|bound| bound == handler)
    };
    match BOUND.iter().position(claim) {
        Some(index) => TRAMPOLINES[index] as usize,
        None => {
            spare.store(handler, SeqCst);
            SPARE as usize
        }
    }
}

/// What to tell the program of a handler that the kernel had while the signal's spare handler was `spare`.
fn unwrap(installed: sighandler_t, spare: sighandler_t) -> sighandler_t {
    match index_of(installed) {
        Some(index) => BOUND[index].load(SeqCst),
        None if installed == SPARE as usize => spare,
        None => installed,
    }
}

fn index_of(address: sighandler_t) -> Option<usize> {
    TRAMPOLINES.iter().position(|&trampoline| trampoline as usize == address)
}

unsafe extern "C-unwind" fn trampoline<const INDEX: usize>(number: c_int, info: *mut c_void, context: *mut c_void) {
    // SAFETY: a trampoline is bound before anyone learns its address.
    unsafe { call(number, info, context, BOUND[INDEX].load(SeqCst)) }
}

unsafe extern "C-unwind" fn spare_trampoline(number: c_int, info: *mut c_void, context: *mut c_void) {
    let handler = spare_handler(number);
    if handler != libc::SIG_DFL {
        // SAFETY: the program has installed it for this signal.
        unsafe { call(number, info, context, handler) }
    }
}

/// # Safety
/// `handler` is a signal handler, and the other arguments are the kernel's for it.
#[inline(never)]
unsafe fn call(number: c_int, info: *mut c_void, context: *mut c_void, handler: sighandler_t) {
    // A handler may leave by `siglongjmp`, which must skip no destructor. The goroutine's hooks then block until it ends.
    let keep = ManuallyDrop::new(KeepThread::for_signal_handler());
    // SAFETY: the caller's promise.
    unsafe { transmute::<sighandler_t, Handler>(handler)(number, info, context) };
    drop(ManuallyDrop::into_inner(keep));
}
