//! The calls that only sockets have.

use super::buffers::Buffers;
use super::call::{Call, How, MUST_BLOCK, TRY_SOON};
use super::descriptor::{self, socket_option};
use super::errno::{Result, answer, check};
use super::gate;
use super::polling::poll_now;
use super::simulated::divert;
use super::symbols::symbols;
use crate::net::readiness::Direction;
use libc::{EAGAIN, EALREADY, EINPROGRESS, F_SETFL, O_NONBLOCK, POLLIN, POLLOUT};
use libc::{MSG_DONTWAIT, MSG_ERRQUEUE, MSG_FASTOPEN, MSG_NOSIGNAL, MSG_OOB, MSG_PEEK, MSG_WAITALL};
use libc::{c_int, c_void, msghdr, size_t, sockaddr, socklen_t, ssize_t};
use std::ptr::null_mut;

/// A call with one of these flags does not wait, or waits in a way that the poller cannot follow.
const RECEIVE_AS_IT_IS: c_int = MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE;
const SEND_AS_IT_IS: c_int = MSG_DONTWAIT | MSG_OOB | MSG_FASTOPEN;

symbols! {
    hidden fn recv(fd: c_int, buffer: *mut c_void, length: size_t, flags: c_int) -> ssize_t {
        divert!(recvfrom(fd, buffer, length, flags, null_mut(), null_mut()));
        let rest = |done, flags| next::recv(fd, buffer.wrapping_byte_add(done), length - done, flags);
        receive(fd, Room::Bytes(length), flags, rest)
    }

    hidden fn recvfrom(
        fd: c_int,
        buffer: *mut c_void,
        length: size_t,
        flags: c_int,
        address: *mut sockaddr,
        address_length: *mut socklen_t,
    ) -> ssize_t {
        divert!(recvfrom(fd, buffer, length, flags, address, address_length));
        receive(fd, Room::Bytes(length), flags, |done, flags| {
            next::recvfrom(fd, buffer.wrapping_byte_add(done), length - done, flags, address, address_length)
        })
    }

    hidden fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t {
        divert!(recvmsg(fd, message, flags));
        receive(fd, Room::Message(message), flags, |_, flags| next::recvmsg(fd, message, flags))
    }

    hidden fn send(fd: c_int, buffer: *const c_void, length: size_t, flags: c_int) -> ssize_t {
        divert!(sendto(fd, buffer, length, flags, null_mut(), 0));
        if flags & SEND_AS_IT_IS != 0 || !gate::may_use_poller() {
            return next::send(fd, buffer, length, flags);
        }
        let rest = |done, flags| next::send(fd, buffer.wrapping_byte_add(done), length - done, flags);
        transmit(fd, length, flags, Target::Peer, rest)
    }

    hidden fn sendto(
        fd: c_int,
        buffer: *const c_void,
        length: size_t,
        flags: c_int,
        address: *const sockaddr,
        address_length: socklen_t,
    ) -> ssize_t {
        divert!(sendto(fd, buffer, length, flags, address, address_length));
        let rest = |done, flags| {
            next::sendto(fd, buffer.wrapping_byte_add(done), length - done, flags, address, address_length)
        };
        if flags & SEND_AS_IT_IS != 0 || !gate::may_use_poller() {
            return rest(0, flags);
        }
        transmit(fd, length, flags, Target::of(address.cast()), rest)
    }

    hidden fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t {
        divert!(sendmsg(fd, message, flags));
        let whole = if flags & SEND_AS_IT_IS == 0 && gate::may_use_poller() { message.as_ref() } else { None };
        let Some(whole) = whole else { return next::sendmsg(fd, message, flags) };
        let buffers = Buffers::from_raw(whole.msg_iov, whole.msg_iovlen as _);
        transmit(fd, buffers.map_or(0, Buffers::total), flags, Target::of(whole.msg_name), |done, flags| {
            let Some(rest) = buffers.filter(|_| done > 0).map(|buffers| buffers.rest(done, usize::MAX)) else {
                return next::sendmsg(fd, message, flags);
            };
            // The control data has gone with the first bytes.
            let mut part = *whole;
            (part.msg_iov, part.msg_iovlen) = (rest.as_ptr().cast_mut(), rest.len() as _);
            (part.msg_control, part.msg_controllen) = (null_mut(), 0);
            next::sendmsg(fd, &part, flags)
        })
    }

    hidden fn accept(fd: c_int, address: *mut sockaddr, length: *mut socklen_t) -> c_int {
        divert!(accept4(fd, address, length, 0));
        take_connection(fd, || next::accept(fd, address, length))
    }

    hidden fn accept4(fd: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
        divert!(accept4(fd, address, length, flags));
        if flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) != 0 {
            return next::accept4(fd, address, length, flags);
        }
        take_connection(fd, || next::accept4(fd, address, length, flags))
    }

    hidden fn connect(fd: c_int, address: *const sockaddr, length: socklen_t) -> c_int {
        divert!(connect(fd, address, length));
        make_connection(fd, || next::connect(fd, address, length))
    }
}

/// Runs `park` as a hook that may park. `original` is for a number that is no descriptor's.
#[inline]
fn with_call<T: From<i8> + PartialEq>(
    fd: c_int,
    direction: Direction,
    original: impl FnOnce() -> T,
    park: impl FnOnce(Call) -> Result<T>,
) -> T {
    answer(|| Call::new(fd, direction).map_or_else(|| check(original()), park))
}

fn with_how(flags: c_int, how: How) -> c_int {
    if how == How::Try { flags | MSG_DONTWAIT } else { flags }
}

/// Where a receive puts its bytes.
#[derive(Clone, Copy)]
enum Room {
    Bytes(usize),
    Message(*const msghdr),
}

impl Room {
    /// # Safety
    /// The kernel has accepted the message's header.
    #[inline]
    unsafe fn is_empty(self) -> bool {
        match self {
            Self::Bytes(length) => length == 0,
            // SAFETY: the caller's promise.
            Self::Message(header) => unsafe {
                Buffers::from_raw((*header).msg_iov, (*header).msg_iovlen as _)
                    .is_none_or(|buffers| buffers.total() == 0)
            },
        }
    }
}

/// `rest` makes the call for what is left after some bytes. For a message, it can only make the whole call.
#[inline]
fn receive(fd: c_int, room: Room, flags: c_int, rest: impl Fn(usize, c_int) -> ssize_t) -> ssize_t {
    if flags & RECEIVE_AS_IT_IS != 0 || !gate::may_use_poller_for(fd) {
        return rest(0, flags);
    }
    let park = |mut call: Call| {
        if let (Room::Bytes(length), 0) = (room, flags) {
            call.room = Some(length);
        }
        let is_stream = || socket_option(fd, libc::SO_TYPE) == Ok(libc::SOCK_STREAM);
        let attempt = |how, done| match check(rest(done, with_how(flags, how))) {
            // TCP ends a wait for no bytes with success, even at a timeout.
            // SAFETY: a header that the kernel refuses gives another error.
            Err(EAGAIN) if how == How::Try && unsafe { room.is_empty() } && is_stream() => Err(MUST_BLOCK),
            result => result,
        };
        let wants_all = flags & MSG_WAITALL != 0 && is_stream();
        match room {
            Room::Bytes(length) if wants_all && flags & MSG_PEEK == 0 => call.perform_all(length, attempt),
            _ if wants_all || descriptor::has_low_water_mark(fd) => gate::blocking(|| attempt(How::Block, 0)),
            _ => call.perform(|how| attempt(how, 0)),
        }
    };
    with_call(fd, Direction::Read, || rest(0, flags), park)
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Peer,
    /// The poller does not report room in a Unix socket that is not the sender's peer.
    Addressed,
}

impl Target {
    fn of(address: *const c_void) -> Self {
        if address.is_null() { Self::Peer } else { Self::Addressed }
    }
}

#[inline]
fn transmit(fd: c_int, length: usize, flags: c_int, target: Target, rest: impl Fn(usize, c_int) -> ssize_t) -> ssize_t {
    let attempt = |how, done| {
        // The kernel raises `SIGPIPE` only for a call that has sent nothing.
        let flags = if done > 0 { flags | MSG_NOSIGNAL } else { flags };
        match check(rest(done, with_how(flags, how))) {
            Err(EAGAIN) if how == How::Try && target == Target::Addressed => Err(TRY_SOON),
            result => result,
        }
    };
    with_call(fd, Direction::Write, || rest(0, flags), |mut call| call.perform_all(length, attempt))
}

/// The descriptor's flags, if the caller may park and the descriptor is blocking.
fn flags_if_blocking(fd: c_int) -> Option<c_int> {
    let flags = gate::may_use_poller_for(fd).then(|| descriptor::flags(fd))?.ok()?;
    (flags & O_NONBLOCK == 0).then_some(flags)
}

fn take_connection(fd: c_int, accept: impl Fn() -> c_int) -> c_int {
    if flags_if_blocking(fd).is_none() {
        return accept();
    }
    with_call(fd, Direction::Read, &accept, |mut call| {
        let descriptor = call.descriptor();
        call.perform(|how| match how {
            How::Block => check(accept()),
            How::Try => match descriptor.when_ready(POLLIN, || check(accept())) {
                Err(EAGAIN) if socket_option(fd, libc::SO_ACCEPTCONN) != Ok(1) => Err(MUST_BLOCK),
                result => result,
            },
        })
    })
}

/// No flag keeps one `connect` from blocking, so the socket is non-blocking for the length of that system call. A
/// second `connect` gives the result, and leaves the socket as a blocking one would have.
fn make_connection(fd: c_int, connect: impl Fn() -> c_int) -> c_int {
    let Some(flags) = flags_if_blocking(fd) else { return connect() };
    // SAFETY: the call takes no pointer.
    let set_flags = |flags: c_int| unsafe { descriptor::next::fcntl(fd, F_SETFL, flags as usize) };
    with_call(fd, Direction::Write, &connect, |mut call| {
        // The kernel's word for a connection that is under way, which a timeout gives too.
        let mut under_way = None;
        let result = call.perform(|how| {
            if how == How::Try && under_way.is_none() {
                set_flags(flags | O_NONBLOCK);
                let result = check(connect());
                set_flags(flags);
                match result {
                    Err(code @ (EINPROGRESS | EALREADY)) => under_way = Some(code),
                    // The listener's queue is full.
                    Err(EAGAIN) if socket_option(fd, libc::SO_DOMAIN) == Ok(libc::AF_UNIX) => return Err(TRY_SOON),
                    Err(EAGAIN) => return Err(MUST_BLOCK),
                    result => return result,
                }
            }
            if how == How::Try && poll_now(fd, POLLOUT) == 0 { Err(EAGAIN) } else { check(connect()) }
        });
        result.map_err(|code| under_way.filter(|_| code == EAGAIN).unwrap_or(code))
    })
}
