//! Unix datagrams.

use super::{SocketAddr, address, backoff};
use crate::net::calls::{self, Receive};
use crate::net::macros::{forward, forward_waiting, socket, timeouts};
use crate::net::source::Direction;
use crate::net::watched::Watched;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixDatagram as Std;
use std::path::Path;

/// [`std::os::unix::net::UnixDatagram`] for goroutines.
///
/// ```
/// let (sender, receiver) = gmp::net::UnixDatagram::pair()?;
/// gmp::spawn(move || sender.send(b"ping"));
/// assert_eq!(receiver.recv(&mut [0; 16])?, 4);
/// # std::io::Result::Ok(())
/// ```
pub struct UnixDatagram {
    io: Watched<Std>,
}

socket!(UnixDatagram, std::os::unix::net::UnixDatagram, SocketAddr);

impl UnixDatagram {
    /// Binds to `path`, which must not exist, and which stays when the socket is dropped.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// The same as [`bind`](Self::bind), for any kind of address.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Ok(Self { io: Watched::open(|| Std::bind_addr(address))? })
    }

    /// A socket without an address.
    pub fn unbound() -> io::Result<Self> {
        Ok(Self { io: Watched::open(Std::unbound)? })
    }

    /// Two sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        Watched::open_pair(Std::pair).map(|(a, b)| (Self { io: a }, Self { io: b }))
    }

    /// Makes the socket at `path` the only peer, for [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.io.get().connect(path)
    }

    /// Sends one datagram to the socket at `path`.
    ///
    /// It waits while the receiver's queue is full, and notices room up to 20 ms late. [`send`](Self::send) on a
    /// connected socket notices at once.
    #[track_caller]
    pub fn send_to<P: AsRef<Path>>(&self, buffer: &[u8], path: P) -> io::Result<usize> {
        self.send_to_addr(buffer, &SocketAddr::from_pathname(path)?)
    }

    /// The same as [`send_to`](Self::send_to), for any kind of address.
    #[track_caller]
    pub fn send_to_addr(&self, buffer: &[u8], address: &SocketAddr) -> io::Result<usize> {
        let address = address::to_raw(address)?;
        backoff::retry(self.io.limit(Direction::Write), || calls::send_to(self.io.get(), buffer, &address))
    }

    /// Waits for one datagram. After a [`shutdown`](Self::shutdown) for reading it returns zero instead.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.receive(|socket| calls::recv(socket, buffer, Receive::Take))?.unwrap_or(0))
    }

    /// The same as [`recv`](Self::recv), with the sender's address.
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        match self.receive(|socket| calls::recv_from(socket, buffer, Receive::Take))? {
            Some((length, sender)) => Ok((length, address::from_raw(&sender)?)),
            None => Ok((0, SocketAddr::from_pathname("")?)),
        }
    }

    /// Linux reports the end of input only to a call that blocks, and to others `EAGAIN` for ever. `None` is that end.
    #[track_caller]
    fn receive<R>(&self, mut attempt: impl FnMut(&Std) -> io::Result<R>) -> io::Result<Option<R>> {
        let may_wait = !self.io.limit(Direction::Read).is_expired();
        let is_empty = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock;
        self.io.read(|socket| match attempt(socket) {
            // A last datagram may have come between the two calls.
            Err(error) if may_wait && is_empty(&error) && is_shut_for_reading(socket) => match attempt(socket) {
                Err(error) if is_empty(&error) => Ok(None),
                result => result.map(Some),
            },
            result => result.map(Some),
        })
    }

    timeouts!();

    forward_waiting! { std::os::unix::net::UnixDatagram:
        write fn send(buffer: &[u8]) -> usize = |socket| calls::send(socket, buffer);
    }

    forward! { std::os::unix::net::UnixDatagram:
        fn connect_addr(address: &SocketAddr) -> ();
        fn peer_addr() -> SocketAddr;
        fn shutdown(how: Shutdown) -> ();
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn is_shut_for_reading(socket: &Std) -> bool {
    crate::sys::descriptor::poll(std::os::fd::AsFd::as_fd(socket), libc::POLLRDHUP, 0)
        .is_ok_and(|found| found & libc::POLLRDHUP != 0)
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn is_shut_for_reading(_: &Std) -> bool {
    false
}
