//! Socket calls that do not block, whatever the descriptor's mode.
//!
//! The kernel shares that mode among all clones of a socket, and a clone that is converted to std's type sets it to
//! blocking. So each call asks for itself not to wait. Windows has no way to ask that, and `Watched` makes up for it.

use crate::sys::descriptor::{AsFd, AsRawFd, MSG_DONTWAIT, MSG_PEEK};
use crate::sys::interception;
use socket2::{MaybeUninitSlice, SockAddr, SockRef};
use std::ffi::c_int;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;

/// As in std, a write to a closed peer is an error and raises no `SIGPIPE`. Apple's sockets have an option for that.
#[cfg(not(any(target_vendor = "apple", windows)))]
const SEND: c_int = MSG_DONTWAIT | libc::MSG_NOSIGNAL;
#[cfg(any(target_vendor = "apple", windows))]
const SEND: c_int = MSG_DONTWAIT;

/// The kernel refuses a call with more buffers (`IOV_MAX`). As in std, the rest are left for the next call.
const MOST_BUFFERS: usize = 1024;

/// Whether a receive removes what it reads.
#[derive(Clone, Copy)]
pub enum Receive {
    Take,
    Peek,
}

impl Receive {
    fn flags(self) -> c_int {
        match self {
            Self::Take => MSG_DONTWAIT,
            Self::Peek => MSG_DONTWAIT | MSG_PEEK,
        }
    }
}

#[inline]
pub fn recv(socket: &impl AsFd, buffer: &mut [u8], how: Receive) -> io::Result<usize> {
    // SAFETY: the call writes only bytes that it has received.
    recv_uninit(socket, unsafe { as_uninit(buffer) }, how)
}

#[inline]
pub fn recv_uninit(socket: &impl AsFd, buffer: &mut [MaybeUninit<u8>], how: Receive) -> io::Result<usize> {
    SockRef::from(socket).recv_with_flags(buffer, how.flags())
}

pub fn recv_from(socket: &impl AsFd, buffer: &mut [u8], how: Receive) -> io::Result<(usize, SockAddr)> {
    // SAFETY: the call writes only bytes that it has received.
    SockRef::from(socket).recv_from_with_flags(unsafe { as_uninit(buffer) }, how.flags())
}

pub fn recv_vectored(socket: &impl AsFd, buffers: &mut [IoSliceMut]) -> io::Result<usize> {
    // `readv` returns at once for no bytes, where `recvmsg` would look for data.
    let Some(first) = buffers.iter().position(|buffer| !buffer.is_empty()) else { return Ok(0) };
    let count = MOST_BUFFERS.min(buffers.len() - first);
    let buffers = std::ptr::from_mut(&mut buffers[first..first + count]);
    // SAFETY: both types are transparent wrappers of `iovec`, and the call writes only bytes that it has received.
    let buffers = unsafe { &mut *(buffers as *mut [MaybeUninitSlice]) };
    Ok(SockRef::from(socket).recv_vectored_with_flags(buffers, Receive::Take.flags())?.0)
}

#[inline]
pub fn send(socket: &impl AsFd, buffer: &[u8]) -> io::Result<usize> {
    SockRef::from(socket).send_with_flags(buffer, SEND)
}

pub fn send_to(socket: &impl AsFd, buffer: &[u8], address: &SockAddr) -> io::Result<usize> {
    SockRef::from(socket).send_to_with_flags(buffer, address, SEND)
}

pub fn send_vectored(socket: &impl AsFd, buffers: &[IoSlice]) -> io::Result<usize> {
    SockRef::from(socket).send_vectored_with_flags(&buffers[..buffers.len().min(MOST_BUFFERS)], SEND)
}

/// No flag keeps a `connect` from blocking, so the socket must be a new one that is non-blocking.
pub fn connect(socket: &impl AsFd, address: &SockAddr) -> io::Result<()> {
    interception::with_nonblocking(socket.as_fd().as_raw_fd(), || SockRef::from(socket).connect(address))
}

/// # Safety
/// Nothing uninitialised is written through the result.
#[inline]
pub unsafe fn as_uninit(buffer: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the two types have one layout, and the caller keeps the bytes initialised.
    unsafe { &mut *(std::ptr::from_mut(buffer) as *mut [MaybeUninit<u8>]) }
}
