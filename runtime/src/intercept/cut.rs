//! How a kill, or a context of `net::with_context`, cuts off a call that would wait for a socket or a pipe.

use super::descriptor::{is_standard_output, socket_option};
use crate::chan::watch::Watch;
use crate::context::Cause;
use crate::net::cancel;
use crate::sched::current;
use crate::{task, wait};
use libc::c_int;
use std::process::{Child, Command};

/// Whether a call can be cut off.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Allowed,
    Never,
}

impl Cut {
    /// `println!` panics if it fails.
    pub fn of(fd: c_int) -> Self {
        if is_standard_output(fd) { Self::Never } else { Self::Allowed }
    }

    /// The error with which the caller's wait must fail, if there is one.
    #[inline]
    pub fn error(self) -> Option<c_int> {
        if self == Self::Never {
            return None;
        }
        match cancel::cause() {
            Some(Cause::DeadlineExceeded) => Some(libc::ETIMEDOUT),
            Some(_) => Some(libc::ECANCELED),
            None => is_killed().then_some(libc::ECANCELED),
        }
    }

    /// The contexts that must end the caller's wait.
    ///
    /// # Safety
    /// They are used only within the caller's own frame.
    #[inline]
    pub unsafe fn watches<'a>(self) -> impl Iterator<Item = &'a Watch<'static>> + Clone {
        // SAFETY: the caller's promise.
        unsafe { cancel::watches() }.filter(move |_| self == Self::Allowed)
    }

    /// Calls `wait`, which waits for a descriptor. If there can be no cut, a kill is deferred meanwhile.
    #[inline]
    pub fn wait<R>(self, wait: impl FnOnce() -> R) -> R {
        let _deferred = (self == Self::Never).then(task::defer_kill);
        crate::sched::awaiting_descriptor(wait)
    }
}

fn is_killed() -> bool {
    current::me().wait_state.is_killed() && !task::is_kill_deferred()
}

/// Makes sure that nobody goes on with a stream whose call is failing. A pool would lend it out again, and the next
/// request would read the reply to this one.
pub fn shut_down(fd: c_int) {
    let is_stream = matches!(socket_option(fd, libc::SO_TYPE), Ok(libc::SOCK_STREAM | libc::SOCK_SEQPACKET));
    if is_stream && socket_option(fd, libc::SO_ACCEPTCONN) == Ok(0) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::shutdown(fd, libc::SHUT_RDWR) };
    }
}

/// For a call that is about to fail. A killed goroutine that ignores the error, as a loop around `accept` may, must not
/// burn a core.
pub fn slow_if_stubborn() {
    if is_killed() {
        wait::slow_if_stubborn();
    }
}

/// Whether std is reading a child's output from a pipe, or the result of its `exec` from a pair of packet sockets. It
/// panics if either fails. `room` is the size of a plain receive's buffer.
///
/// The second is known by its shape, since the optimiser may leave no frame of `Command::spawn`.
#[cold]
pub fn is_needed_by_command(fd: c_int, room: Option<usize>) -> bool {
    const DEEPEST: usize = 40;
    const EXEC_RESULT: usize = 8;
    if let Ok(kind) = socket_option::<c_int>(fd, libc::SO_TYPE) {
        return kind == libc::SOCK_SEQPACKET && room == Some(EXEC_RESULT);
    }
    let collectors = [Command::output as *const (), Child::wait_with_output as *const ()].map(<*const ()>::addr);
    let (mut is_found, mut depth) = (false, 0);
    backtrace::trace(|frame| {
        is_found = collectors.contains(&frame.symbol_address().addr());
        depth += 1;
        !is_found && depth < DEEPEST
    });
    is_found
}
