//! In a static binary, gmp's symbol is the only one of its name. So each replaced function has an [`Original`] of that
//! name here, or in its library's file, which is one of these:
//!
//! - a second name that the library has for it. The library's public name must be weak, or it would displace gmp's;
//! - the system call that it makes, with whatever the library does around that;
//! - `None`, if it is neither. Then gmp does not define the function.

#![allow(non_upper_case_globals, clashing_extern_declarations, unused_unsafe, clippy::macro_metavars_in_unsafe)]

/// Those that a function does not take are zero.
pub type Arguments = [usize; 7];

/// It needs the arguments to be valid for the C function, and so does each unsafe function in this folder.
pub type Original = Option<unsafe fn(Arguments) -> isize>;

/// Makes an [`Original`] of a closure, whose body is an unsafe block.
macro_rules! original {
    (|$arguments:pat_param| $body:expr) => {
        // SAFETY: the caller keeps to the C function's contract, and the body uses the arguments as that would.
        Some(|$arguments| unsafe { $body })
    };
}

/// `originals! { KIND: name = source, ... }`, where the kind is a function below or `alias`.
macro_rules! originals {
    (alias: $($name:ident = $alias:literal),* $(,)?) => {
        $(pub const $name: Original = original!(|[a, b, c, d, e, f, g]| {
            // On x86-64 a function ignores the arguments that it does not take.
            unsafe extern "C-unwind" {
                #[link_name = $alias]
                fn alias(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> isize;
            }
            alias(a, b, c, d, e, f, g)
        });)*
    };
    (undefined: $($name:ident),* $(,)?) => {
        $(pub const $name: Original = None;)*
    };
    ($kind:ident: $($name:ident = $number:ident),* $(,)?) => {
        $(pub const $name: Original = original!(|arguments| $kind(libc::$number, arguments));)*
    };
}

#[cfg_attr(target_env = "gnu", path = "glibc.rs")]
#[cfg_attr(target_env = "musl", path = "musl.rs")]
mod library;

pub use library::*;

use crate::intercept::errno;
use libc::{c_int, c_long, timespec};

originals! { plain:
    socket = SYS_socket, socketpair = SYS_socketpair, bind = SYS_bind, listen = SYS_listen, shutdown = SYS_shutdown,
    getsockname = SYS_getsockname, getpeername = SYS_getpeername, getsockopt = SYS_getsockopt, setsockopt = SYS_setsockopt,
    pipe = SYS_pipe, pipe2 = SYS_pipe2, dup = SYS_dup, ioctl = SYS_ioctl, flock = SYS_flock, sendfile64 = SYS_sendfile,
    epoll_create1 = SYS_epoll_create1, getrusage = SYS_getrusage, sched_yield = SYS_sched_yield,
    sched_setaffinity = SYS_sched_setaffinity, sched_setattr = SYS_sched_setattr, setpriority = SYS_setpriority,
    personality = SYS_personality, prctl = SYS_prctl, unshare = SYS_unshare, setns = SYS_setns, capset = SYS_capset,
    setfsuid = SYS_setfsuid, setfsgid = SYS_setfsgid,
}

originals! { cancellable:
    accept4 = SYS_accept4, epoll_wait = SYS_epoll_wait, fsync = SYS_fsync, fdatasync = SYS_fdatasync, splice = SYS_splice,
}

originals! { alias:
    clock_gettime = "__clock_gettime", clock_nanosleep = "__clock_nanosleep", sigaction = "__sigaction",
    pthread_create = "__pthread_create", pthread_join = "__pthread_join", dup3 = "__dup3",
    pthread_mutex_lock = "__pthread_mutex_lock", pthread_mutex_trylock = "__pthread_mutex_trylock",
    pthread_mutex_timedlock = "__pthread_mutex_timedlock", pthread_mutex_unlock = "__pthread_mutex_unlock",
    pthread_rwlock_rdlock = "__pthread_rwlock_rdlock", pthread_rwlock_wrlock = "__pthread_rwlock_wrlock",
    pthread_rwlock_unlock = "__pthread_rwlock_unlock",
}

originals!(undefined: getaddrinfo, getnameinfo, _Fork, sigset);

/// The size of the kernel's signal set.
const SIGNAL_SET: usize = 8;

pub const syscall: Original = original!(|[number, a, b, c, d, e, f]| plain(number as _, [a, b, c, d, e, f, 0]));

pub const epoll_pwait: Original = original!(|[fd, events, most, milliseconds, mask, ..]| {
    cancellable(libc::SYS_epoll_pwait, [fd, events, most, milliseconds, mask, SIGNAL_SET, 0])
});

pub const ppoll: Original = original!(|[list, count, timeout, mask, ..]| {
    with_copy(timeout, |timeout| cancellable(libc::SYS_ppoll, [list, count, timeout, mask, SIGNAL_SET, 0, 0]))
});

pub const usleep: Original = original!(|[microseconds, ..]| {
    let (tv_sec, tv_nsec) = ((microseconds / 1_000_000) as _, (microseconds % 1_000_000 * 1000) as _);
    call(nanosleep, [(&timespec { tv_sec, tv_nsec }).word()])
});

pub const nice: Original = original!(|[increment, ..]| {
    let current = || libc::getpriority(libc::PRIO_PROCESS, 0);
    let wanted = current().saturating_add(increment as c_int);
    if call(setpriority, [libc::PRIO_PROCESS as usize, 0, wanted as usize]) == 0 {
        return current() as isize;
    }
    errno::set(libc::EPERM);
    -1
});

/// Calls `action` with a copy of a timeout, or with null. The kernel changes a timeout, and the C function must not.
unsafe fn with_copy(timeout: usize, action: impl FnOnce(usize) -> isize) -> isize {
    // SAFETY: a timeout is null, or two numbers.
    let mut copy = unsafe { pointer::<[c_long; 2]>(timeout).as_ref() }.copied();
    action(copy.as_mut().map_or(0, |copy| (&raw mut *copy).word()))
}

/// What `signal` and its kin do. Returns the old handler.
unsafe fn install_handler(number: usize, handler: usize, sa_flags: c_int) -> isize {
    // SAFETY: all zeros are a valid `sigaction`, and the caller vouches for the handler.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        let new = libc::sigaction { sa_sigaction: handler, sa_flags, ..old };
        let status = call(sigaction, [number, (&new).word(), (&raw mut old).word()]);
        if status as c_int == 0 { old.sa_sigaction as isize } else { libc::SIG_ERR as isize }
    }
}

/// Makes a system call at which `pthread_cancel` has no effect.
#[inline(always)]
unsafe fn plain(number: c_long, arguments: Arguments) -> isize {
    // SAFETY: the caller's promise.
    with_errno(unsafe { enter_kernel(number, arguments) })
}

/// A failure is the error's number, negated.
#[inline(always)]
unsafe fn enter_kernel(number: c_long, [a, b, c, d, e, f, _]: Arguments) -> isize {
    let result;
    // SAFETY: the caller's promise, and these are the registers that the kernel uses.
    unsafe {
        std::arch::asm!(
            "syscall",
            inout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}

#[inline(always)]
fn with_errno(result: isize) -> isize {
    if !(-4095..0).contains(&result) {
        return result;
    }
    errno::set(-result as c_int);
    -1
}

fn pointer<T>(word: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(word)
}

/// # Safety
/// See [`Original`].
#[inline(always)]
pub unsafe fn call<const COUNT: usize>(original: Original, given: [usize; COUNT]) -> isize {
    let mut arguments = Arguments::default();
    arguments[..COUNT].copy_from_slice(&given);
    // Nothing calls the hook of a function that is not defined.
    let Some(original) = original else { std::process::abort() };
    // SAFETY: the caller's promise.
    unsafe { original(arguments) }
}

/// An argument, as it is in its register.
pub trait Word {
    fn word(self) -> usize;
}

macro_rules! words {
    ($(impl$(<$generic:ident>)? for $type:ty: |$value:ident| $word:expr;)*) => {
        $(impl$(<$generic>)? Word for $type {
            #[inline(always)]
            fn word(self) -> usize {
                let $value = self;
                $word
            }
        })*
    };
}

words! {
    impl for i32: |number| number as usize;
    impl for u32: |number| number as usize;
    impl for i64: |number| number as usize;
    impl for u64: |number| number as usize;
    impl for usize: |number| number;
    impl<T> for *const T: |pointer| pointer.expose_provenance();
    impl<T> for *mut T: |pointer| pointer.expose_provenance();
    impl<T> for &T: |reference| std::ptr::from_ref(reference).word();
    impl<T> for Option<unsafe extern "C" fn(T) -> c_int>: |function| function.map_or(0, |function| function as usize);
}

/// There is nothing to look up, and no tool can be preloaded.
pub struct Next;

impl Next {
    pub const fn new(_: &str, _: bool) -> Self {
        Self
    }

    pub fn address(&self) {}

    pub fn resolve(&self) {}

    pub fn is_preloaded(&self) -> bool {
        false
    }
}

macro_rules! call_next {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        use $crate::intercept::symbols::linked;
        linked::call(linked::$name, [$(linked::Word::word($argument)),*]) as $result
    }};
}

macro_rules! is_defined {
    ($name:ident) => {
        $crate::intercept::symbols::linked::$name.is_some()
    };
}

pub(in crate::intercept) use {call_next, is_defined};
