//! The seam through which a simulation takes over the C library's functions.
//!
//! The first simulation installs a [`Table`]. From then on each hook asks that first, by [`divert!`], and goes on as usual
//! if the answer is `None`. A program that never simulates pays one load for each call, and links none of the answers.

use super::symbols::symbols;
use crate::sys::time::Time;
use libc::{Ioctl, c_char, c_int, c_long, c_uint, c_void, clockid_t, nfds_t, size_t, socklen_t, ssize_t};
use libc::{addrinfo, iovec, msghdr, pollfd, posix_spawnattr_t, sockaddr, timespec};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

pub static TABLE: OnceLock<&'static Table> = OnceLock::new();

/// Returns from the calling hook if a simulation answers the call.
macro_rules! divert {
    ($name:ident($($argument:expr),*)) => {
        if let Some(table) = $crate::intercept::simulated::TABLE.get()
            && let Some(answer) = (table.$name)($($argument),*)
        {
            return answer;
        }
    };
}

/// Returns -1 from the calling hook if the caller is in a simulation, which then fails.
macro_rules! refuse {
    ($what:literal) => {
        if let Some(table) = $crate::intercept::simulated::TABLE.get()
            && (table.refuse)($what)
        {
            return -1;
        }
    };
}

pub(super) use {divert, refuse};

/// Gives a call's deadline, or `None` if the call is not valid.
pub type Deadline<'a> = &'a dyn Fn() -> Option<Time>;

/// Each entry needs its arguments to be valid for the C function of that name, and answers as that would.
#[allow(clippy::type_complexity)]
pub struct Table {
    /// Returns `true`, having set `errno`, if the caller is in a simulation.
    pub refuse: fn(&'static str) -> bool,

    pub futex_wait: unsafe fn(*const AtomicU32, u32, Deadline) -> Option<c_long>,
    pub futex_wake: unsafe fn(*const AtomicU32, usize) -> Option<c_long>,
    /// For any other use of `syscall`, with its first two arguments.
    pub syscall: unsafe fn(c_long, usize, usize) -> Option<c_long>,
    pub sleep: fn(Deadline) -> Option<c_int>,
    pub sched_yield: fn() -> Option<c_int>,
    pub clock_gettime: unsafe fn(clockid_t, *mut timespec) -> Option<c_int>,
    pub getrandom: unsafe fn(*mut c_void, size_t) -> Option<ssize_t>,
    pub pthread_create:
        unsafe fn(*mut libc::pthread_t, *const libc::pthread_attr_t, *const c_void, *mut c_void) -> Option<c_int>,

    pub getaddrinfo: unsafe fn(*const c_char, *const c_char, *const addrinfo, *mut *mut addrinfo) -> Option<c_int>,
    pub socket: fn(c_int, c_int, c_int) -> Option<c_int>,
    pub socketpair: unsafe fn(c_int, c_int, *mut c_int) -> Option<c_int>,
    pub pipe2: unsafe fn(*mut c_int, c_int) -> Option<c_int>,
    pub bind: unsafe fn(c_int, *const sockaddr, socklen_t) -> Option<c_int>,
    pub listen: fn(c_int) -> Option<c_int>,
    pub accept4: unsafe fn(c_int, *mut sockaddr, *mut socklen_t, c_int) -> Option<c_int>,
    pub connect: unsafe fn(c_int, *const sockaddr, socklen_t) -> Option<c_int>,
    pub shutdown: fn(c_int, c_int) -> Option<c_int>,
    pub close: fn(c_int) -> Option<c_int>,

    pub readv: unsafe fn(c_int, *const iovec, c_int) -> Option<ssize_t>,
    pub writev: unsafe fn(c_int, *const iovec, c_int) -> Option<ssize_t>,
    pub recvfrom: unsafe fn(c_int, *mut c_void, size_t, c_int, *mut sockaddr, *mut socklen_t) -> Option<ssize_t>,
    pub sendto: unsafe fn(c_int, *const c_void, size_t, c_int, *const sockaddr, socklen_t) -> Option<ssize_t>,
    pub recvmsg: unsafe fn(c_int, *mut msghdr, c_int) -> Option<ssize_t>,
    pub sendmsg: unsafe fn(c_int, *const msghdr, c_int) -> Option<ssize_t>,
    /// For `splice` and `sendfile`, with their two descriptors.
    pub splice: fn(c_int, c_int) -> Option<ssize_t>,
    pub poll: unsafe fn(*mut pollfd, nfds_t, Deadline) -> Option<c_int>,

    pub fcntl: fn(c_int, c_int, usize) -> Option<c_int>,
    pub ioctl: unsafe fn(c_int, Ioctl, usize) -> Option<c_int>,
    pub getsockname: unsafe fn(c_int, *mut sockaddr, *mut socklen_t) -> Option<c_int>,
    pub getpeername: unsafe fn(c_int, *mut sockaddr, *mut socklen_t) -> Option<c_int>,
    pub getsockopt: unsafe fn(c_int, c_int, c_int, *mut c_void, *mut socklen_t) -> Option<c_int>,
    pub setsockopt: unsafe fn(c_int, c_int, c_int, *const c_void, socklen_t) -> Option<c_int>,
}

// The functions that gmp defines only for simulations.
symbols! {
    /// The `getrandom` crate asks the loader for it.
    exported fn getrandom(buffer: *mut c_void, length: size_t, flags: c_uint) -> ssize_t {
        divert!(getrandom(buffer, length));
        next::getrandom(buffer, length, flags)
    }

    hidden fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
        divert!(socket(domain, kind, protocol));
        next::socket(domain, kind, protocol)
    }

    hidden fn socketpair(domain: c_int, kind: c_int, protocol: c_int, pair: *mut c_int) -> c_int {
        divert!(socketpair(domain, kind, pair));
        next::socketpair(domain, kind, protocol, pair)
    }

    hidden fn pipe(pair: *mut c_int) -> c_int {
        divert!(pipe2(pair, 0));
        next::pipe(pair)
    }

    hidden fn pipe2(pair: *mut c_int, flags: c_int) -> c_int {
        divert!(pipe2(pair, flags));
        next::pipe2(pair, flags)
    }

    hidden fn bind(fd: c_int, address: *const sockaddr, length: socklen_t) -> c_int {
        divert!(bind(fd, address, length));
        next::bind(fd, address, length)
    }

    hidden fn listen(fd: c_int, backlog: c_int) -> c_int {
        divert!(listen(fd));
        next::listen(fd, backlog)
    }

    hidden fn shutdown(fd: c_int, how: c_int) -> c_int {
        divert!(shutdown(fd, how));
        next::shutdown(fd, how)
    }

    hidden fn dup(fd: c_int) -> c_int {
        divert!(fcntl(fd, libc::F_DUPFD, 0));
        next::dup(fd)
    }

    hidden fn getsockname(fd: c_int, address: *mut sockaddr, length: *mut socklen_t) -> c_int {
        divert!(getsockname(fd, address, length));
        next::getsockname(fd, address, length)
    }

    hidden fn getpeername(fd: c_int, address: *mut sockaddr, length: *mut socklen_t) -> c_int {
        divert!(getpeername(fd, address, length));
        next::getpeername(fd, address, length)
    }

    hidden fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut c_void, length: *mut socklen_t) -> c_int {
        divert!(getsockopt(fd, level, name, value, length));
        next::getsockopt(fd, level, name, value, length)
    }

    hidden fn getnameinfo(
        address: *const sockaddr,
        length: socklen_t,
        host: *mut c_char,
        host_length: socklen_t,
        service: *mut c_char,
        service_length: socklen_t,
        flags: c_int,
    ) -> c_int {
        if flags & libc::NI_NUMERICHOST == 0 {
            refuse!("a lookup of an address's name");
        }
        next::getnameinfo(address, length, host, host_length, service, service_length, flags)
    }

    hidden fn epoll_create1(flags: c_int) -> c_int {
        refuse!("epoll, which async runtimes use");
        next::epoll_create1(flags)
    }

    /// std calls this before it passes on any descriptor, which would fail for a simulated one.
    hidden fn posix_spawnattr_init(attributes: *mut posix_spawnattr_t) -> c_int {
        if TABLE.get().is_some_and(|table| (table.refuse)("a child process")) {
            return libc::EOPNOTSUPP;
        }
        next::posix_spawnattr_init(attributes)
    }
}

/// A static binary's loader knows none of its symbols, so the `getrandom` crate would read `/dev/urandom` instead.
#[cfg(all(static_libc, target_env = "gnu"))]
mod lookup {
    use super::*;

    symbols! {
        hidden fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
            if library == libc::RTLD_DEFAULT && std::ffi::CStr::from_ptr(name) == c"getrandom" {
                return libc::getrandom as *mut c_void;
            }
            next::dlsym(library, name)
        }
    }
}
