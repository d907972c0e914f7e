//! TCP.

use super::calls::{self, Receive};
use super::lookup::{ip_address, try_each};
use super::macros::{forward, forward_waiting, incoming, socket, stream, timeouts};
use super::open;
use super::source::Direction;
use super::watched::{Watched, refuse_zero};
use crate::wait::{self, Timeout};
use socket2::{Domain, SockAddr};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::time::Duration;

/// [`std::net::TcpListener`] for goroutines. Any number of them may accept at once.
///
/// ```
/// use gmp::net::{TcpListener, TcpStream};
/// use std::io::{self, Write};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let address = listener.local_addr()?;
/// gmp::spawn(move || listener.incoming().try_for_each(|stream| stream?.write_all(b"hello")));
/// assert_eq!(io::read_to_string(TcpStream::connect(address)?)?, "hello");
/// # io::Result::Ok(())
/// ```
pub struct TcpListener {
    io: Watched<std::net::TcpListener>,
}

socket!(TcpListener, std::net::TcpListener, SocketAddr);
incoming!(TcpListener, TcpStream);

impl TcpListener {
    /// Listens on the first of the addresses that can be bound, with the longest backlog that the system allows.
    pub fn bind<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        let socket = try_each!(address, |address| open::listener(&address.into()))?;
        let io = Watched::new(socket.into());
        io.note_private_tcp();
        Ok(Self { io })
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// # Errors
    /// When descriptors run out it fails at once, and the connection stays in the backlog. Sleep before trying again.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (io, peer) = open::accept(&self.io)?;
        Ok((TcpStream { io }, ip_address(&peer)?))
    }

    forward! { std::net::TcpListener:
        fn set_ttl(ttl: u32) -> ();
        fn ttl() -> u32;
        #[deprecated = "it has an effect only before the socket is bound"]
        #[allow(deprecated)]
        fn set_only_v6(only_v6: bool) -> ();
        #[deprecated = "it has an effect only before the socket is bound"]
        #[allow(deprecated)]
        fn only_v6() -> bool;
    }
}

/// [`std::net::TcpStream`] for goroutines. A shared reference reads and writes too, so one goroutine can do each.
///
/// ```
/// use gmp::net::{Shutdown, TcpListener, TcpStream};
/// use std::io::{self, Write};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let mut client = TcpStream::connect(listener.local_addr()?)?;
/// let (server, _) = listener.accept()?;
/// gmp::spawn(move || io::copy(&mut &server, &mut &server));
///
/// client.write_all(b"echo")?;
/// client.shutdown(Shutdown::Write)?;
/// assert_eq!(io::read_to_string(client)?, "echo");
/// # io::Result::Ok(())
/// ```
pub struct TcpStream {
    io: Watched<std::net::TcpStream>,
}

socket!(TcpStream, std::net::TcpStream, SocketAddr);
stream!(TcpStream);

impl TcpStream {
    /// Connects to the first of the addresses that answers. If none does, the error is the last one's.
    #[track_caller]
    pub fn connect<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        try_each!(address, |address| Self::connect_within(address, Timeout::NEVER))
    }

    /// Connects within `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) if that passes, and [`InvalidInput`](ErrorKind::InvalidInput) if it is zero.
    #[track_caller]
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(*address, Timeout::After(refuse_zero(timeout)?)).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "connection timed out"),
            _ => error,
        })
    }

    #[track_caller]
    fn connect_within(address: SocketAddr, limit: Timeout) -> io::Result<Self> {
        wait::unwind_if_killed();
        let io = Watched::new(open::stream(Domain::for_address(address))?.into());
        io.note_private_tcp();
        let address = address.into();
        // The first attempt is apart, since over loopback the second succeeds with no wait between.
        match advance_handshake(io.get(), &address) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                io.perform(Direction::Write, limit, |socket| advance_handshake(socket, &address))?;
            }
            result => result?,
        }
        Ok(Self { io })
    }

    #[track_caller]
    #[inline]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.io.read_stream(buffer.len(), |socket| calls::recv(socket, buffer, Receive::Take))
    }

    timeouts!();

    forward_waiting! { std::net::TcpStream:
        read fn peek(buffer: &mut [u8]) -> usize = |socket| calls::recv(socket, buffer, Receive::Peek);
    }

    forward! { std::net::TcpStream:
        fn peer_addr() -> SocketAddr;
        fn shutdown(how: Shutdown) -> ();
        fn set_nodelay(nodelay: bool) -> ();
        fn nodelay() -> bool;
        fn set_ttl(ttl: u32) -> ();
        fn ttl() -> u32;
    }
}

/// std has these in a sealed trait.
#[cfg(target_os = "linux")]
impl TcpStream {
    /// As [std's](std::os::linux::net::TcpStreamExt::set_quickack).
    pub fn set_quickack(&self, quickack: bool) -> io::Result<()> {
        std::os::linux::net::TcpStreamExt::set_quickack(self.io.get(), quickack)
    }

    /// As [std's](std::os::linux::net::TcpStreamExt::quickack).
    pub fn quickack(&self) -> io::Result<bool> {
        std::os::linux::net::TcpStreamExt::quickack(self.io.get())
    }
}

/// Starts to connect, or asks how that has gone. Being woken proves nothing, and `connect` tells in one call.
#[cfg(unix)]
fn advance_handshake(socket: &std::net::TcpStream, address: &SockAddr) -> io::Result<()> {
    let Err(error) = calls::connect(socket, address) else { return Ok(()) };
    match error.raw_os_error() {
        Some(libc::EISCONN) => Ok(()),
        Some(libc::EINPROGRESS | libc::EALREADY) => Err(ErrorKind::WouldBlock.into()),
        // The BSDs only say that the socket is spent, and keep the cause here.
        _ => Err(socket.take_error()?.unwrap_or(error)),
    }
}

/// Here a `connect` after a failure would start again, so the failure is looked for first.
#[cfg(windows)]
fn advance_handshake(socket: &std::net::TcpStream, address: &SockAddr) -> io::Result<()> {
    use crate::sys::descriptor::{WSAEALREADY, WSAEISCONN};
    let Some(error) = socket.take_error()?.or_else(|| calls::connect(socket, address).err()) else { return Ok(()) };
    match error.raw_os_error() {
        Some(WSAEISCONN) => Ok(()),
        Some(WSAEALREADY) => Err(ErrorKind::WouldBlock.into()),
        _ => Err(error),
    }
}
