//! Calls that change the kernel's thread for good. The goroutine keeps that thread, which ends with it.

use super::is_goroutines_code;
use crate::intercept::symbols::symbols;
use crate::sched::worker::ties::{self, Change};
use crate::sys::os_thread::OsThread;
use libc::{c_int, c_long, c_uint, c_ulong, c_void, pid_t, pthread_t};

symbols! {
    hidden fn sched_setaffinity(thread: pid_t, size: usize, set: *const c_void) -> c_int {
        note(next::sched_setaffinity(thread, size, set), || setting_of(thread))
    }

    hidden fn sched_setscheduler(thread: pid_t, policy: c_int, parameters: *const c_void) -> c_int {
        note(next::sched_setscheduler(thread, policy, parameters), || setting_of(thread))
    }

    hidden fn sched_setparam(thread: pid_t, parameters: *const c_void) -> c_int {
        note(next::sched_setparam(thread, parameters), || setting_of(thread))
    }

    /// glibc has this only from 2.41.
    hidden fn sched_setattr(thread: pid_t, attributes: *mut c_void, flags: c_uint) -> c_int {
        libc::syscall(libc::SYS_sched_setattr, thread, attributes, flags) as c_int
    }

    hidden fn pthread_setaffinity_np(thread: pthread_t, size: usize, set: *const c_void) -> c_int {
        note(next::pthread_setaffinity_np(thread, size, set), || setting_of_pthread(thread))
    }

    hidden fn pthread_setschedparam(thread: pthread_t, policy: c_int, parameters: *const c_void) -> c_int {
        note(next::pthread_setschedparam(thread, policy, parameters), || setting_of_pthread(thread))
    }

    hidden fn pthread_setschedprio(thread: pthread_t, priority: c_int) -> c_int {
        note(next::pthread_setschedprio(thread, priority), || setting_of_pthread(thread))
    }

    hidden fn setpriority(kind: c_uint, who: c_uint, niceness: c_int) -> c_int {
        note(next::setpriority(kind, who, niceness), || priority_change(kind, who as pid_t))
    }

    /// Its result cannot tell a failure from a niceness of -1.
    hidden fn nice(increment: c_int) -> c_int {
        apply(|| (increment != 0).then_some(Change::Setting));
        next::nice(increment)
    }

    hidden fn personality(persona: c_ulong) -> c_int {
        apply(|| personality_change(persona as c_uint));
        next::personality(persona)
    }

    hidden fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
        note(next::prctl(option, a, b, c, d), || prctl_change(option, a as usize))
    }

    hidden fn unshare(flags: c_int) -> c_int {
        note(next::unshare(flags), || (flags != 0).then_some(Change::Confinement))
    }

    hidden fn setns(namespace: c_int, kind: c_int) -> c_int {
        note(next::setns(namespace, kind), || Some(Change::Confinement))
    }

    hidden fn capset(header: *mut c_void, data: *const c_void) -> c_int {
        note(next::capset(header, data), || Some(Change::Confinement))
    }

    hidden fn setfsuid(id: c_uint) -> c_int {
        apply(|| file_identity_change(id));
        next::setfsuid(id)
    }

    hidden fn setfsgid(id: c_uint) -> c_int {
        apply(|| file_identity_change(id));
        next::setfsgid(id)
    }
}

/// For a system call that has succeeded.
#[inline]
pub fn after_raw_call(number: c_long, [first, second, ..]: [usize; 6]) {
    const IOPRIO_WHO_PROCESS: c_int = 1;
    const LANDLOCK_RESTRICT_SELF_TSYNC: usize = 1 << 3;
    let unless_for_all_threads = |flag: usize| (second & flag == 0).then_some(Change::Sandbox);
    apply(|| match number {
        libc::SYS_sched_setaffinity | libc::SYS_sched_setscheduler => setting_of(first as pid_t),
        libc::SYS_sched_setparam | libc::SYS_sched_setattr => setting_of(first as pid_t),
        libc::SYS_setpriority => priority_change(first as c_uint, second as pid_t),
        libc::SYS_ioprio_set if first as c_int == IOPRIO_WHO_PROCESS => setting_of(second as pid_t),
        libc::SYS_set_mempolicy => Some(Change::Setting),
        libc::SYS_personality => personality_change(first as c_uint),
        libc::SYS_prctl => prctl_change(first as c_int, second),
        libc::SYS_landlock_restrict_self => unless_for_all_threads(LANDLOCK_RESTRICT_SELF_TSYNC),
        libc::SYS_seccomp if first as c_uint <= libc::SECCOMP_SET_MODE_FILTER => {
            unless_for_all_threads(libc::SECCOMP_FILTER_FLAG_TSYNC as usize)
        }
        libc::SYS_unshare => (first as c_int != 0).then_some(Change::Confinement),
        libc::SYS_setfsuid | libc::SYS_setfsgid => file_identity_change(first as c_uint),
        libc::SYS_setns | libc::SYS_capset => Some(Change::Confinement),
        // Only the C library's functions for these change every thread.
        libc::SYS_setuid | libc::SYS_setreuid | libc::SYS_setresuid | libc::SYS_setgroups => Some(Change::Confinement),
        libc::SYS_setgid | libc::SYS_setregid | libc::SYS_setresgid => Some(Change::Confinement),
        _ => None,
    });
}

/// Passes on the status of a call, which has made its change if that is zero.
fn note(status: c_int, change: impl FnOnce() -> Option<Change>) -> c_int {
    if status == 0 {
        apply(change);
    }
    status
}

#[inline]
fn apply(change: impl FnOnce() -> Option<Change>) {
    if is_goroutines_code()
        && let Some(change) = change()
    {
        ties::keep_thread_for_life(change);
    }
}

fn setting_of(thread: pid_t) -> Option<Change> {
    (thread == 0 || OsThread(thread) == OsThread::current()).then_some(Change::Setting)
}

fn setting_of_pthread(thread: pthread_t) -> Option<Change> {
    // SAFETY: the call has no precondition.
    (thread == unsafe { libc::pthread_self() }).then_some(Change::Setting)
}

/// On Linux, `PRIO_PROCESS` means one thread.
fn priority_change(kind: c_uint, who: pid_t) -> Option<Change> {
    if i64::from(kind) == i64::from(libc::PRIO_PROCESS) { setting_of(who) } else { None }
}

/// The highest value only asks.
fn personality_change(persona: c_uint) -> Option<Change> {
    (persona != c_uint::MAX).then_some(Change::Setting)
}

/// The highest value only asks.
fn file_identity_change(id: c_uint) -> Option<Change> {
    (id != c_uint::MAX).then_some(Change::Confinement)
}

fn prctl_change(option: c_int, argument: usize) -> Option<Change> {
    const PR_SET_SPECULATION_CTRL: c_int = 53;
    const PR_SET_IO_FLUSHER: c_int = 57;
    const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
    match option {
        libc::PR_SET_SECCOMP | libc::PR_CAPBSET_DROP => Some(Change::Sandbox),
        libc::PR_SET_SECUREBITS => Some(Change::Confinement),
        libc::PR_CAP_AMBIENT if argument != libc::PR_CAP_AMBIENT_IS_SET as usize => Some(Change::Confinement),
        // A filter for all threads needs this first, and its goroutine's children must stay cheap.
        libc::PR_SET_NO_NEW_PRIVS => Some(Change::Setting),
        libc::PR_SET_KEEPCAPS | libc::PR_SET_PDEATHSIG | libc::PR_SET_TIMERSLACK => Some(Change::Setting),
        libc::PR_SET_TSC | libc::PR_MCE_KILL => Some(Change::Setting),
        PR_SET_SPECULATION_CTRL | PR_SET_IO_FLUSHER | PR_SET_SYSCALL_USER_DISPATCH => Some(Change::Setting),
        _ => None,
    }
}
