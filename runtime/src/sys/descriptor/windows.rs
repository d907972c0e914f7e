//! Windows has no edge-triggered poller. `mio` makes one of requests that are each answered once, and keeps those in
//! its own socket types. So for each poller that watches a socket, one of those is kept here, which only borrows it.

pub use std::os::windows::io::BorrowedSocket as BorrowedFd;
pub use windows_sys::Win32::Networking::WinSock::{MSG_PEEK, POLLIN, POLLOUT, WSAEALREADY, WSAEISCONN};

pub(super) use windows_sys::Win32::Networking::WinSock::{WSAPOLLFD as Query, WSAPoll as poll_each};

use crate::sys::sync::Mutex;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use std::collections::BTreeMap;
use std::io;
use std::os::windows::io::{AsRawSocket, AsSocket, FromRawSocket, IntoRawSocket};

/// No flag keeps one call from blocking. Only the socket's mode does.
pub const MSG_DONTWAIT: i32 = 0;

pub trait AsFd: AsSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.as_socket()
    }
}

impl<T: AsSocket> AsFd for T {}

pub trait AsRawFd: AsRawSocket {
    /// A socket is a handle, and Windows keeps those within 32 bits.
    fn as_raw_fd(&self) -> i32 {
        self.as_raw_socket() as i32
    }
}

impl<T: AsRawSocket> AsRawFd for T {}

/// # Safety
/// The socket stays open while the result is used.
pub unsafe fn borrow<'a>(fd: i32) -> BorrowedFd<'a> {
    // SAFETY: the caller's promise.
    unsafe { BorrowedFd::borrow_raw(fd as _) }
}

/// By socket, and by the address of the poller's registry.
static REQUESTS: Mutex<BTreeMap<(i32, usize), Request>> = Mutex::new(BTreeMap::new());

/// Nothing is asked of the stream that a socket of another kind could not do.
struct Request(Option<TcpStream>);

impl Drop for Request {
    fn drop(&mut self) {
        _ = self.0.take().map(TcpStream::into_raw_socket);
    }
}

/// A socket, for a registry that stays in its place. It must be deregistered before it is closed.
pub struct SourceFd<'a>(pub &'a i32);

impl SourceFd<'_> {
    fn key(&self, registry: &Registry) -> (i32, usize) {
        (*self.0, std::ptr::from_ref(registry).addr())
    }
}

impl mio::event::Source for SourceFd<'_> {
    fn register(&mut self, registry: &Registry, token: Token, interests: Interest) -> io::Result<()> {
        // SAFETY: the socket is open, and `Request` does not close it.
        let mut request = Request(Some(unsafe { TcpStream::from_raw_socket(*self.0 as _) }));
        // An event may come at once, and whoever takes it must find the request here.
        let mut requests = REQUESTS.lock();
        request.0.iter_mut().try_for_each(|stream| stream.register(registry, token, interests))?;
        requests.insert(self.key(registry), request);
        Ok(())
    }

    fn reregister(&mut self, registry: &Registry, token: Token, interests: Interest) -> io::Result<()> {
        self.register(registry, token, interests)
    }

    fn deregister(&mut self, registry: &Registry) -> io::Result<()> {
        REQUESTS.lock().remove(&self.key(registry));
        Ok(())
    }
}

/// For a registry that is about to go.
pub fn forget_all(registry: &Registry) {
    REQUESTS.lock().retain(|&(_, address), _| address != std::ptr::from_ref(registry).addr());
}

/// For a caller that has found the socket not ready, and will wait. If it has become ready since, that is an event too.
pub fn ask_for_next_event(fd: i32) {
    for stream in REQUESTS.lock().range((fd, 0)..=(fd, usize::MAX)).flat_map(|(_, request)| &request.0) {
        // This is how `mio` is told to ask again.
        _ = stream.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }
}
