//! Descriptors, under Unix's names. On Windows they are sockets.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

pub use os::*;

use std::io;

/// Waits until the descriptor has one of `events`, an error or a hang-up, and returns those that it has.
pub fn poll(fd: BorrowedFd, events: i16, milliseconds: i32) -> io::Result<i16> {
    let mut query = os::Query { fd: fd.as_raw_fd() as _, events, revents: 0 };
    // SAFETY: the pointer is to one query.
    let status = unsafe { os::poll_each(&mut query, 1, milliseconds) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(query.revents) }
}
