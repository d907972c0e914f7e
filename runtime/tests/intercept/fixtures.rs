//! Raw calls' results, descriptors of several kinds, and a way to act while a call waits.

pub use crate::crowd::{epoll_of, read_byte, tcp_pair};
pub use crate::parking::*;
pub use crate::support::*;

use gmp::{Handle, State};
use libc::c_int;
use std::ffi::CString;
use std::fs::{File, OpenOptions};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// No call here fails with it.
const UNTOUCHED: c_int = libc::EDOM;

/// What a C function returns, and what it leaves in `errno` if it changes that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Returned {
    pub value: i64,
    pub errno: Option<c_int>,
}

pub const fn ok(value: i64) -> Returned {
    Returned { value, errno: None }
}

pub const fn failed(errno: c_int) -> Returned {
    Returned { value: -1, errno: Some(errno) }
}

pub fn returned<T: TryInto<i64>>(call: impl FnOnce() -> T) -> Returned {
    // SAFETY: it is the caller's own `errno`.
    unsafe { *libc::__errno_location() = UNTOUCHED };
    let value = call();
    let errno = io::Error::last_os_error().raw_os_error().filter(|&errno| errno != UNTOUCHED);
    Returned { value: value.try_into().ok().expect("it fits"), errno }
}

/// Makes `call`. If that waits, a plain thread runs `rescue`, which is lent a flag that tells when the call has ended.
pub fn with_rescue<T>(call: impl FnOnce() -> T, rescue: impl FnOnce(&AtomicBool) + Send) -> T {
    let (caller, place, has_ended) = (gmp::current(), AtomicI32::new(0), AtomicBool::new(false));
    let is_goroutine = Handle::try_current().is_some();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !has_ended.load(SeqCst) {
                let thread = place.load(SeqCst);
                let waits = thread != 0 && (is_goroutine && caller.state() == State::Waiting || is_asleep(thread));
                if waits && !has_ended.load(SeqCst) {
                    return rescue(&has_ended);
                }
                thread::sleep(Duration::from_micros(20));
            }
        });
        place.store(os_thread(), SeqCst);
        let result = call();
        has_ended.store(true, SeqCst);
        result
    })
}

/// Makes a call that must wait until `rescue` has begun.
#[track_caller]
pub fn rescued<T>(call: impl FnOnce() -> T, rescue: impl FnOnce() + Send) -> T {
    let mut has_waited = false;
    let result = with_rescue(call, |_| {
        has_waited = true;
        rescue();
    });
    assert!(has_waited, "the call has not waited");
    result
}

pub fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

pub fn timeval(duration: Duration) -> libc::timeval {
    libc::timeval { tv_sec: duration.as_secs() as _, tv_usec: duration.subsec_micros().into() }
}

pub fn status_flags(descriptor: &impl AsRawFd) -> c_int {
    // SAFETY: the call takes no pointer.
    unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_GETFL) }
}

pub fn set_status_flags(descriptor: &impl AsRawFd, flags: c_int) {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_SETFL, flags) }, 0);
}

/// Takes the descriptor that a call has just made.
#[track_caller]
pub fn adopt(descriptor: c_int) -> File {
    assert!(descriptor >= 0, "{}", io::Error::last_os_error());
    // SAFETY: nothing else owns it.
    unsafe { File::from_raw_fd(descriptor) }
}

pub fn as_files((first, second): (impl Into<OwnedFd>, impl Into<OwnedFd>)) -> (File, File) {
    (first.into().into(), second.into().into())
}

/// The reading and the writing end of a named pipe.
pub fn fifo() -> (File, File) {
    let scratch = programs::Scratch::new();
    let path = scratch.path().join("fifo");
    let name = CString::new(path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the name ends in a zero.
    assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
    let reader = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    let writer = OpenOptions::new().write(true).open(&path).unwrap();
    set_status_flags(&reader, 0);
    (reader, writer)
}

/// The master and the slave of a terminal that passes bytes on as they are.
pub fn terminal() -> (File, File) {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: zeros are valid settings, and each pointer is null or to a value of its type.
    unsafe {
        let mut settings = std::mem::zeroed();
        libc::cfmakeraw(&mut settings);
        assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), &settings, null()), 0);
    }
    (adopt(master), adopt(slave))
}

/// A private futex operation, made as std makes it.
pub fn futex(word: &AtomicU32, operation: c_int, value: u32, time: Option<libc::timespec>, bits: u32) -> Returned {
    let (operation, time) = (operation | libc::FUTEX_PRIVATE_FLAG, time.as_ref().map_or(null(), std::ptr::from_ref));
    // SAFETY: the word and the time outlive the call.
    returned(|| unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, time, null::<u32>(), bits) })
}

/// A listener that answers no further connect, with the connection that fills its backlog; and its address.
pub fn full_tcp_listener() -> ((TcpListener, TcpStream), SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&listener).listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let first = TcpStream::connect(address).unwrap();
    let mut entry = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one entry.
    assert_eq!(unsafe { libc::poll(&mut entry, 1, -1) }, 1);
    ((listener, first), address)
}
