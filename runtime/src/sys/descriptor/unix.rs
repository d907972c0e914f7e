pub use libc::{MSG_DONTWAIT, MSG_PEEK, POLLIN, POLLOUT};
pub use mio::unix::SourceFd;
pub use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

pub(super) use libc::{poll as poll_each, pollfd as Query};

/// # Safety
/// The descriptor stays open while the result is used.
pub unsafe fn borrow<'a>(fd: i32) -> BorrowedFd<'a> {
    // SAFETY: the caller's promise.
    unsafe { BorrowedFd::borrow_raw(fd) }
}

/// The kernel reports each change by itself.
#[inline(always)]
pub fn ask_for_next_event(_: i32) {}
