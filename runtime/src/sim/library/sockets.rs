//! Making, connecting and closing sockets and pipes.

use super::waiting::Direction;
use super::{Run, addresses, threads, with_run};
use crate::intercept::errno::{Result, answer};
use crate::sched::modes::simulation::{FIRST_SIMULATED_FD, with_simulation};
use crate::sim::network::{Error, Family, Id, Kind};
use crate::sim::world::{NUMBERS, State};
use libc::{SOCK_CLOEXEC, SOCK_NONBLOCK, c_int, sockaddr, socklen_t};
use std::net::Shutdown;

impl Run<'_> {
    pub(super) fn code_of(self, error: Error) -> c_int {
        match error {
            Error::WouldBlock => libc::EAGAIN,
            Error::AddressInUse => libc::EADDRINUSE,
            Error::AddressNotAvailable => libc::EADDRNOTAVAIL,
            Error::AlreadyConnected => libc::EISCONN,
            Error::BrokenPipe => libc::EPIPE,
            Error::Invalid => libc::EINVAL,
            Error::NoDestination => libc::EDESTADDRREQ,
            Error::NotConnected => libc::ENOTCONN,
            Error::NotFound => libc::ENOENT,
            Error::Refused => libc::ECONNREFUSED,
            Error::Reset => libc::ECONNRESET,
            Error::TimedOut => libc::ETIMEDOUT,
            Error::TooLong => libc::EMSGSIZE,
            Error::WrongEnd => libc::EBADF,
            Error::WrongFamily => libc::EAFNOSUPPORT,
            Error::Unsupported(what) => self.refuse(what),
        }
    }

    pub(super) fn try_change<R>(self, change: impl FnOnce(&mut State) -> std::result::Result<R, Error>) -> Result<R> {
        self.change(change).map_err(|error| self.code_of(error))
    }
}

/// Answers a call on a simulated descriptor. To a caller outside its run, its connection has been reset.
pub fn on_socket<T: From<i8>>(fd: c_int, call: impl FnOnce(Run, Id) -> Result<T>) -> Option<T> {
    (fd >= FIRST_SIMULATED_FD).then(|| {
        answer(|| {
            let in_run = with_simulation(|simulation| {
                let run = Run::of(simulation);
                call(run, run.world.look(|state| state.socket_of(fd)).ok_or(libc::ECONNRESET)?)
            });
            in_run.unwrap_or_else(|| {
                threads::refuse_if_from_simulation();
                Err(libc::ECONNRESET)
            })
        })
    })
}

/// The same for a call that others could notice. That is a step, and is refused on a real descriptor.
pub fn step_on_socket<T: From<i8>>(
    fd: c_int,
    what: &'static str,
    call: impl FnOnce(Run, Id) -> Result<T>,
) -> Option<T> {
    let step = |run: Run, id| {
        run.pause(what);
        run.check_host()?;
        call(run, id)
    };
    on_socket(fd, step).or_else(|| super::refuse("a socket or pipe that was made outside it").then(|| T::from(-1)))
}

/// Answers a call that makes descriptors.
fn making(make: impl FnOnce(Run) -> Result<c_int>) -> Option<c_int> {
    with_run(|run| Some(answer(|| run.check_host().and_then(|()| make(run)))))
}

fn or_refusal(answered: Option<c_int>) -> Option<c_int> {
    answered.or_else(|| threads::refuse_if_from_simulation().then(|| answer(|| Err(libc::EOPNOTSUPP))))
}

fn kind_of(run: Run, kind: c_int) -> Result<Kind> {
    match kind & !(SOCK_NONBLOCK | SOCK_CLOEXEC) {
        libc::SOCK_STREAM => Ok(Kind::Stream),
        libc::SOCK_DGRAM => Ok(Kind::Datagram),
        // std makes one of these before it forks.
        libc::SOCK_SEQPACKET => Err(run.refuse("a child process, or a socket for packets in sequence")),
        _ => Err(run.refuse("a raw socket")),
    }
}

impl State {
    /// `SOCK_NONBLOCK` and `O_NONBLOCK` are the same bit.
    fn add_first_descriptor(&mut self, id: Id, flags: c_int) -> c_int {
        self.network.settings(id).is_nonblocking = flags & SOCK_NONBLOCK != 0;
        self.add_descriptor(id)
    }
}

pub fn socket(domain: c_int, flags: c_int, protocol: c_int) -> Option<c_int> {
    or_refusal(making(|run| {
        let (kind, (_, group)) = (kind_of(run, flags)?, run.simulation.running());
        let family = match (domain, protocol) {
            (libc::AF_INET, 0 | libc::IPPROTO_TCP | libc::IPPROTO_UDP) => Family::V4,
            (libc::AF_INET6, 0 | libc::IPPROTO_TCP | libc::IPPROTO_UDP) => Family::V6,
            (libc::AF_UNIX, _) => Family::Unix,
            _ => return Err(run.refuse("a socket that is not TCP, UDP or Unix")),
        };
        Ok(run.change(|state| {
            let id = state.network.open(family, kind, state.hosts[group], group);
            state.add_first_descriptor(id, flags)
        }))
    }))
}

/// # Safety
/// `pair` is valid for two descriptors.
unsafe fn open_pair(run: Run, kind: Kind, flags: c_int, pair: *mut c_int) -> Result<c_int> {
    let (_, group) = run.simulation.running();
    let descriptors = run.change(|state| {
        state.network.open_pair(kind, state.hosts[group], group).map(|id| state.add_first_descriptor(id, flags))
    });
    // SAFETY: the caller's promise.
    unsafe { pair.cast::<[c_int; 2]>().write(descriptors) };
    Ok(0)
}

pub unsafe fn socketpair(domain: c_int, flags: c_int, pair: *mut c_int) -> Option<c_int> {
    or_refusal(making(|run| match domain {
        // SAFETY: the caller's promise.
        libc::AF_UNIX => unsafe { open_pair(run, kind_of(run, flags)?, flags, pair) },
        _ => Err(libc::EOPNOTSUPP),
    }))
}

pub unsafe fn pipe2(pair: *mut c_int, flags: c_int) -> Option<c_int> {
    // SAFETY: the caller's promise.
    making(|run| unsafe { open_pair(run, Kind::Pipe, flags, pair) })
}

pub unsafe fn bind(fd: c_int, address: *const sockaddr, length: socklen_t) -> Option<c_int> {
    step_on_socket(fd, "binds a socket", |run, id| {
        // SAFETY: the caller's promise.
        let address = unsafe { addresses::read(address, length) }?;
        run.try_change(|state| state.network.bind(id, &address)).map(|()| 0)
    })
}

pub fn listen(fd: c_int) -> Option<c_int> {
    step_on_socket(fd, "listens", |run, id| run.try_change(|state| state.network.listen(id)).map(|()| 0))
}

pub unsafe fn accept4(fd: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> Option<c_int> {
    step_on_socket(fd, "accepts", |run, id| {
        let (accepted, remote) = run.persist(id, Direction::Read, 0, |state| {
            let accepted = state.network.accept(id)?;
            Ok((state.add_first_descriptor(accepted, flags), state.network.socket(accepted).remote.clone()))
        })?;
        // SAFETY: the caller's promise.
        unsafe { addresses::write(remote.as_ref(), address, length) };
        Ok(accepted)
    })
}

pub unsafe fn connect(fd: c_int, address: *const sockaddr, length: socklen_t) -> Option<c_int> {
    step_on_socket(fd, "connects", |run, id| {
        // SAFETY: the caller's promise.
        let address = unsafe { addresses::read(address, length) }?;
        let was_under_way = run.world.look(|state| state.network.socket(id).is_connecting());
        let mut has_waited = false;
        let result = run.persist(id, Direction::Write, 0, |state| match state.network.connect(id, &address) {
            Err(Error::AlreadyConnected) if has_waited => Ok(()),
            result => result.inspect_err(|_| has_waited = true),
        });
        match result {
            Err(libc::EAGAIN) => Err(if was_under_way { libc::EALREADY } else { libc::EINPROGRESS }),
            result => result.map(|()| 0),
        }
    })
}

pub fn shutdown(fd: c_int, how: c_int) -> Option<c_int> {
    step_on_socket(fd, "shuts a socket down", |run, id| {
        let how = match how {
            libc::SHUT_RD => Shutdown::Read,
            libc::SHUT_WR => Shutdown::Write,
            libc::SHUT_RDWR => Shutdown::Both,
            _ => return Err(libc::EINVAL),
        };
        run.try_change(|state| state.network.shut_down(id, how)).map(|()| 0)
    })
}

pub fn close(fd: c_int) -> Option<c_int> {
    (fd >= FIRST_SIMULATED_FD).then(|| {
        answer(|| {
            with_simulation(|simulation| Run::of(simulation).change(|state| state.remove_descriptor(fd)));
            if NUMBERS.lock().free(fd) { Ok(0) } else { Err(libc::EBADF) }
        })
    })
}
