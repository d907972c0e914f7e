//! Waiting for one child process to end.

use super::errno::answer;
use super::gate;
use super::polling::wait_for_any;
use super::symbols::symbols;
use crate::sched::goroutine::TaskFlags;
use crate::sched::{Reason, current};
use crate::sys::clock;
use libc::{P_PID, P_PIDFD, WEXITED, WNOHANG, WNOWAIT, c_int, id_t, idtype_t, pid_t, rusage, siginfo_t};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::AsRawFd;
use std::time::Duration;

/// A pidfd reports only a child's end, and a tracer's wait also ends when the child stops. So the waiter looks again
/// after pauses that double from the first to the second.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(1));

symbols! {
    hidden fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
        let child = (pid > 0 && options == 0).then_some((P_PID, pid as id_t));
        reap(child, options, || next::waitpid(pid, status, options))
    }

    hidden fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        let child = (pid > 0 && options == 0).then_some((P_PID, pid as id_t));
        reap(child, options, || next::wait4(pid, status, options, usage))
    }

    hidden fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
        let child = (matches!(kind, P_PID | P_PIDFD) && options & !WNOWAIT == WEXITED).then_some((kind, id));
        reap(child, options, || next::waitid(kind, id, info, options))
    }
}

/// `child` is given if the call waits for just that one to end.
fn reap(child: Option<(idtype_t, id_t)>, options: c_int, original: impl FnOnce() -> c_int) -> c_int {
    if options & WNOHANG != 0 || !gate::may_park() {
        return original();
    }
    answer(|| {
        // A goroutine that has locked its thread gains nothing by parking, and a tracer must lock it.
        let child = child.filter(|_| !current::me().flags.is(TaskFlags::LOCKED));
        let reap = || super::errno::check(original());
        if child.and_then(|(kind, id)| await_end(kind, id)).is_some() { reap() } else { gate::blocking(reap) }
    })
}

/// Returns once a wait for the child would not block, or with `None` if it cannot tell.
fn await_end(kind: idtype_t, id: id_t) -> Option<()> {
    let (opened, fd);
    if kind == P_PID {
        opened = pidfd_open(Pid::from_raw(pid_t::try_from(id).ok()?)?, PidfdFlags::empty()).ok()?;
        fd = opened.as_raw_fd();
    } else {
        fd = id as c_int;
        let flags = super::descriptor::flags(fd).ok()?;
        (flags & libc::O_NONBLOCK == 0).then_some(())?;
    }
    let look = |timeout: Option<Duration>| {
        // SAFETY: all zeros are a valid `siginfo_t`, which the call fills in if the child has something to tell.
        unsafe {
            let mut info: siginfo_t = std::mem::zeroed();
            // The poller has refused the descriptor if it gives another timeout.
            if timeout != Some(Duration::ZERO) || next::waitid(kind, id, &mut info, WEXITED | WNOHANG | WNOWAIT) != 0 {
                return -1;
            }
            info.si_pid()
        }
    };
    let mut pause = PAUSE.0;
    while wait_for_any(|| vec![fd], clock::now() + pause, Reason::Child, look).ok()? == 0 {
        pause = PAUSE.1.min(2 * pause);
    }
    Some(())
}
