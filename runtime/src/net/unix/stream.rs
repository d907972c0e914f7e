//! Unix streams.

use super::{SocketAddr, address, backoff};
use crate::net::calls::{self, Receive};
use crate::net::macros::{forward, incoming, socket, stream, timeouts};
use crate::net::open;
use crate::net::watched::Watched;
use crate::wait::Timeout;
use socket2::Domain;
use std::io;
use std::net::Shutdown;
use std::path::Path;

/// [`std::os::unix::net::UnixListener`] for goroutines. Any number of them may accept at once.
///
/// ```
/// use gmp::net::{UnixListener, UnixStream};
/// use std::io::{self, Write};
///
/// let path = std::env::temp_dir().join(format!("greeter-{}", std::process::id()));
/// let listener = UnixListener::bind(&path)?;
/// gmp::spawn(move || listener.accept()?.0.write_all(b"hello"));
/// assert_eq!(io::read_to_string(UnixStream::connect(&path)?)?, "hello");
/// std::fs::remove_file(path)?;
/// # io::Result::Ok(())
/// ```
pub struct UnixListener {
    io: Watched<std::os::unix::net::UnixListener>,
}

socket!(UnixListener, std::os::unix::net::UnixListener, SocketAddr);
incoming!(UnixListener, UnixStream);

impl UnixListener {
    /// Listens at `path`, which must not exist, and which stays when the listener is dropped.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Listens at `address`, with the longest backlog that the system allows.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Ok(Self { io: Watched::new(open::listener(&address::to_raw(address)?)?.into()) })
    }

    /// Waits for a connection, and returns it with the peer's address.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        let (io, peer) = open::accept(&self.io)?;
        let stream = UnixStream { io };
        // Few clients have a name, and only those cost a second call.
        let peer = if peer.is_unnamed() { SocketAddr::from_pathname("") } else { stream.peer_addr() }?;
        Ok((stream, peer))
    }
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = Incoming<'a>;

    fn into_iter(self) -> Incoming<'a> {
        self.incoming()
    }
}

/// [`std::os::unix::net::UnixStream`] for goroutines. A shared reference reads and writes too.
///
/// ```
/// use std::io::{self, Write};
///
/// let (mut near, far) = gmp::net::UnixStream::pair()?;
/// gmp::spawn(move || near.write_all(b"hello"));
/// assert_eq!(io::read_to_string(far)?, "hello");
/// # io::Result::Ok(())
/// ```
pub struct UnixStream {
    io: Watched<std::os::unix::net::UnixStream>,
}

socket!(UnixStream, std::os::unix::net::UnixStream, SocketAddr);
stream!(UnixStream);

impl UnixStream {
    /// Connects to the listener at `path`. It waits while that one's backlog is full.
    #[track_caller]
    pub fn connect<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// The same as [`connect`](Self::connect), for any kind of address.
    #[track_caller]
    pub fn connect_addr(address: &SocketAddr) -> io::Result<Self> {
        let (address, socket) = (address::to_raw(address)?, open::stream(Domain::UNIX)?);
        backoff::retry(Timeout::NEVER, || calls::connect(&socket, &address))?;
        Ok(Self { io: Watched::new(socket.into()) })
    }

    /// Two streams that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        Watched::open_pair(std::os::unix::net::UnixStream::pair).map(|(a, b)| (Self { io: a }, Self { io: b }))
    }

    /// A short read proves nothing here: it also stops at a message that carries descriptors or credentials.
    #[track_caller]
    #[inline]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.io.read(|socket| calls::recv(socket, buffer, Receive::Take))
    }

    timeouts!();

    forward! { std::os::unix::net::UnixStream:
        fn peer_addr() -> SocketAddr;
        fn shutdown(how: Shutdown) -> ();
    }
}
