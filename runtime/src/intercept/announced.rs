//! Calls that cannot park, since the kernel or the C library has no way to make them without blocking. Each is made as
//! in `gmp::blocking`, so that the caller's P soon goes to another thread.

use super::errno;
use super::gate::{self, KeepThread};
use super::simulated::divert;
use super::symbols::symbols;
use libc::{addrinfo, c_char, c_int, c_uint, c_void, mode_t, off64_t, pthread_t, size_t, ssize_t};

macro_rules! announced {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, simulated as $entry:ident($($given:ident),*))?;)*) => {
        symbols! {
            $(hidden fn $name($($argument: $type),*) -> $result {
                $(divert!($entry($($given),*));)?
                announce(|| next::$name($($argument),*))
            })*
        }
    };
}

announced! {
    fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int;
    fn pread64(fd: c_int, buffer: *mut c_void, length: size_t, offset: off64_t) -> ssize_t;
    fn pwrite64(fd: c_int, buffer: *const c_void, length: size_t, offset: off64_t) -> ssize_t;
    fn fsync(fd: c_int) -> c_int;
    fn fdatasync(fd: c_int) -> c_int;
    fn flock(fd: c_int, operation: c_int) -> c_int;
    fn sendfile64(to: c_int, from: c_int, offset: *mut off64_t, length: size_t) -> ssize_t,
        simulated as splice(from, to);
    fn splice(from: c_int, from_offset: *mut off64_t, to: c_int, to_offset: *mut off64_t, length: size_t, flags: c_uint) -> ssize_t,
        simulated as splice(from, to);
    fn getaddrinfo(host: *const c_char, service: *const c_char, hints: *const addrinfo, found: *mut *mut addrinfo) -> c_int,
        simulated as getaddrinfo(host, service, hints, found);
    fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int;
}

/// musl has these without the suffix.
#[cfg(target_env = "musl")]
mod unsuffixed {
    use super::*;

    announced! {
        fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int;
        fn pread(fd: c_int, buffer: *mut c_void, length: size_t, offset: off64_t) -> ssize_t;
        fn pwrite(fd: c_int, buffer: *const c_void, length: size_t, offset: off64_t) -> ssize_t;
        fn sendfile(to: c_int, from: c_int, offset: *mut off64_t, length: size_t) -> ssize_t,
            simulated as splice(from, to);
    }
}

#[inline]
fn announce<T>(call: impl FnOnce() -> T) -> T {
    if !gate::may_park() {
        return call();
    }
    let (_keep, before) = (KeepThread::new(), errno::get());
    let (result, code) = gate::blocking(|| {
        errno::set(before);
        (call(), errno::get())
    });
    errno::set(code);
    result
}
