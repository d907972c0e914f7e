//! glibc has a second name for nearly every function. `build.rs` makes sure that the linker will find each one.

use super::{Arguments, Original, enter_kernel, install_handler, with_errno};
use libc::{c_int, c_long};

originals! { alias:
    read = "__read", write = "__write", readv = "__readv", writev = "__writev", pread64 = "__pread64", pwrite64 = "__pwrite64",
    open64 = "__open64", close = "__close", dup2 = "__dup2", fcntl = "__fcntl", fcntl64 = "__fcntl64",
    recv = "__recv", recvfrom = "__recvfrom", recvmsg = "__recvmsg", send = "__send", sendto = "__sendto", sendmsg = "__sendmsg",
    accept = "__libc_accept", connect = "__connect", poll = "__poll", select = "__select", pselect = "__pselect",
    nanosleep = "__nanosleep", sleep = "__sleep", getrandom = "__getrandom",
    waitpid = "__waitpid", wait4 = "__wait4", waitid = "__waitid", clone = "__clone", posix_spawnattr_init = "__posix_spawnattr_init",
    sched_setscheduler = "__sched_setscheduler", sched_setparam = "__sched_setparam",
    pthread_setaffinity_np = "__pthread_setaffinity_new", pthread_setschedprio = "__pthread_setschedprio",
    signal = "__bsd_signal", bsd_signal = "__bsd_signal", pthread_sigmask = "__pthread_sigmask", sigprocmask = "__sigprocmask",
    dlopen = "___dlopen", dlmopen = "___dlmopen", dlclose = "__dlclose", dl_iterate_phdr = "__dl_iterate_phdr",
    dlsym = "___dlsym", pthread_mutex_clocklock = "__pthread_mutex_clocklock",
    mtx_lock = "__mtx_lock", mtx_trylock = "__mtx_trylock", mtx_timedlock = "__mtx_timedlock", mtx_unlock = "__mtx_unlock",
    pthread_rwlock_tryrdlock = "___pthread_rwlock_tryrdlock", pthread_rwlock_trywrlock = "___pthread_rwlock_trywrlock",
    pthread_rwlock_timedrdlock = "___pthread_rwlock_timedrdlock", pthread_rwlock_timedwrlock = "___pthread_rwlock_timedwrlock",
    pthread_rwlock_clockrdlock = "___pthread_rwlock_clockrdlock", pthread_rwlock_clockwrlock = "___pthread_rwlock_clockwrlock",
    pthread_spin_lock = "__pthread_spin_lock", pthread_spin_trylock = "__pthread_spin_trylock",
    pthread_spin_unlock = "__pthread_spin_unlock",
}

originals!(undefined: pthread_setschedparam);

pub const sysv_signal: Original =
    original!(|[number, handler, ..]| install_handler(number, handler, libc::SA_RESETHAND | libc::SA_NODEFER));
pub const __sysv_signal: Original = sysv_signal;

/// Makes a system call that `pthread_cancel` ends. That unwinds from the instruction itself, so this frame must have
/// nothing to drop.
#[inline(never)]
pub(super) unsafe fn cancellable(number: c_long, arguments: Arguments) -> isize {
    const PTHREAD_CANCEL_ASYNCHRONOUS: c_int = 1;
    unsafe extern "C-unwind" {
        fn pthread_setcanceltype(kind: c_int, old: *mut c_int) -> c_int;
    }
    let mut old = 0;
    // SAFETY: the caller's promise. Only the system call runs while the thread can be cancelled anywhere.
    unsafe {
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &mut old);
        let result = enter_kernel(number, arguments);
        pthread_setcanceltype(old, &mut old);
        with_errno(result)
    }
}
