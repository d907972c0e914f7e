//! A simulated descriptor's mode and options. An option that the model does not use is only remembered.

use super::sockets::on_socket;
use crate::sched::modes::simulation::FIRST_SIMULATED_FD;
use crate::sim::network::{Family, Kind, Socket};
use libc::{IPPROTO_IP, IPPROTO_IPV6, Ioctl, SO_RCVTIMEO, SO_SNDTIMEO, SOL_SOCKET, c_int, c_void, socklen_t, timeval};
use std::time::Duration;

pub fn fcntl(fd: c_int, command: c_int, argument: usize) -> Option<c_int> {
    // A debug build of std asks this before it closes a descriptor, which may be after the run.
    if fd >= FIRST_SIMULATED_FD && command == libc::F_GETFD {
        return Some(libc::FD_CLOEXEC);
    }
    on_socket(fd, |run, id| match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => Ok(run.change(|state| state.add_descriptor(id))),
        libc::F_SETFD => Ok(0),
        libc::F_GETFL => {
            let is_nonblocking = run.world.look(|state| state.network.socket(id).settings.is_nonblocking);
            Ok(libc::O_RDWR | if is_nonblocking { libc::O_NONBLOCK } else { 0 })
        }
        libc::F_SETFL => {
            run.change(|state| state.network.settings(id).is_nonblocking = argument as c_int & libc::O_NONBLOCK != 0);
            Ok(0)
        }
        _ => Err(run.refuse("this use of `fcntl`")),
    })
}

pub unsafe fn ioctl(fd: c_int, request: Ioctl, argument: usize) -> Option<c_int> {
    on_socket(fd, |run, id| {
        let value = std::ptr::with_exposed_provenance_mut::<c_int>(argument);
        match request {
            // SAFETY: the argument of this request points to an integer.
            libc::FIONBIO => run.change(|state| state.network.settings(id).is_nonblocking = unsafe { *value } != 0),
            // SAFETY: so does this one's.
            libc::FIONREAD => unsafe {
                value.write(run.world.look(|state| state.network.socket(id).unread()) as c_int)
            },
            libc::FIOCLEX | libc::FIONCLEX => {}
            _ => return Err(run.refuse("this use of `ioctl`")),
        }
        Ok(0)
    })
}

pub unsafe fn setsockopt(
    fd: c_int,
    level: c_int,
    name: c_int,
    value: *const c_void,
    length: socklen_t,
) -> Option<c_int> {
    on_socket(fd, |run, id| {
        if value.is_null() {
            return Err(libc::EINVAL);
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(value.cast::<u8>(), length as usize) }.to_vec();
        let timeout = || {
            // SAFETY: the value is long enough.
            let time =
                (bytes.len() >= size_of::<timeval>()).then(|| unsafe { value.cast::<timeval>().read_unaligned() });
            let time = time.filter(|time| (0..1_000_000).contains(&time.tv_usec)).ok_or(libc::EINVAL)?;
            let timeout = Duration::new(time.tv_sec.max(0) as u64, time.tv_usec as u32 * 1000);
            Ok::<_, c_int>(Some(timeout).filter(|timeout| !timeout.is_zero()))
        };
        if matches!((level, name), (IPPROTO_IP, libc::IP_ADD_MEMBERSHIP) | (IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP)) {
            return Err(run.refuse("a multicast or broadcast"));
        }
        run.change(|state| {
            let settings = state.network.settings(id);
            match (level, name) {
                (SOL_SOCKET, SO_RCVTIMEO) => settings.read_timeout = timeout()?,
                (SOL_SOCKET, SO_SNDTIMEO) => settings.write_timeout = timeout()?,
                _ => {}
            }
            settings.options.insert((level, name), bytes.clone());
            Ok(0)
        })
    })
}

/// The value of an option that is an integer and has not been set.
fn default_of(socket: &Socket, level: c_int, name: c_int) -> c_int {
    match (level, name, socket.family, socket.kind) {
        (SOL_SOCKET, libc::SO_TYPE, _, Kind::Datagram) => libc::SOCK_DGRAM,
        (SOL_SOCKET, libc::SO_TYPE, ..) => libc::SOCK_STREAM,
        (SOL_SOCKET, libc::SO_DOMAIN, Family::V4, _) => libc::AF_INET,
        (SOL_SOCKET, libc::SO_DOMAIN, Family::V6, _) => libc::AF_INET6,
        (SOL_SOCKET, libc::SO_DOMAIN, Family::Unix, _) => libc::AF_UNIX,
        (SOL_SOCKET, libc::SO_PROTOCOL, Family::V4 | Family::V6, Kind::Datagram) => libc::IPPROTO_UDP,
        (SOL_SOCKET, libc::SO_PROTOCOL, Family::V4 | Family::V6, _) => libc::IPPROTO_TCP,
        (SOL_SOCKET, libc::SO_ACCEPTCONN, ..) => socket.is_listening().into(),
        (SOL_SOCKET, libc::SO_RCVBUF | libc::SO_SNDBUF, ..) => 128 << 10,
        (IPPROTO_IP, libc::IP_TTL, ..) => 64,
        _ => 0,
    }
}

pub unsafe fn getsockopt(
    fd: c_int,
    level: c_int,
    name: c_int,
    value: *mut c_void,
    length: *mut socklen_t,
) -> Option<c_int> {
    on_socket(fd, |run, id| {
        if run.world.look(|state| state.network.socket(id).kind) == Kind::Pipe {
            return Err(libc::ENOTSOCK);
        }
        let bytes = if (level, name) == (SOL_SOCKET, libc::SO_ERROR) {
            let error = run.change(|state| state.network.take_error(id));
            error.map_or(0, |error| run.code_of(error)).to_ne_bytes().to_vec()
        } else {
            run.world.look(|state| {
                let socket = state.network.socket(id);
                let remembered = socket.settings.options.get(&(level, name)).cloned();
                remembered.unwrap_or_else(|| default_of(socket, level, name).to_ne_bytes().to_vec())
            })
        };
        // SAFETY: the caller's promise. An option that is a structure, and has not been set, is all zeros.
        unsafe {
            value.cast::<u8>().write_bytes(0, *length as usize);
            value.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(*length as usize));
        }
        Ok(0)
    })
}
