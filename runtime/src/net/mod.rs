//! Sockets that park the goroutine and free its thread, with std's names, methods and errors.
//!
//! Code moves here by its `use` line: `std::net` becomes `gmp::net`, and `std::os::unix::net` becomes
//! [`gmp::net::unix`](unix).
//!
//! ```
//! use gmp::net::{Shutdown, TcpListener, TcpStream};
//! use std::io::{self, Write};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut client = TcpStream::connect(listener.local_addr()?)?;
//! gmp::spawn(move || {
//!     for stream in listener.incoming().map_while(Result::ok) {
//!         gmp::spawn(move || io::copy(&mut &stream, &mut &stream));
//!     }
//! });
//! client.write_all(b"echo")?;
//! client.shutdown(Shutdown::Write)?;
//! assert_eq!(io::read_to_string(client)?, "echo");
//! # io::Result::Ok(())
//! ```
//!
//! A socket belongs to no runtime, and works from plain threads too. A wait ends at the socket's timeout, by a
//! [kill](crate::Goroutine::kill), or with a [context](with_context). [`Pollable`] does the same for other descriptors.
//! Windows has TCP and UDP only.
//!
//! # Waiting for several things
//!
//! Every socket and [`Pollable`] has `readable()` and `writable()`, which are arms of [`select!`](crate::select).
//!
//! ```
//! use gmp::net::{TcpListener, TcpStream};
//! use gmp::{chan, select};
//! use std::io::{Read, Write};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let (mut peer, (mut stream, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
//! let (_tx, outbox) = chan::unbounded::<Vec<u8>>();
//! peer.write_all(b"hello")?;
//! select! {
//!     recv(stream.readable()) -> _ => assert_eq!(stream.read(&mut [0; 16])?, 5),
//!     recv(outbox) -> message => stream.write_all(&message.unwrap())?,
//! }
//! # std::io::Result::Ok(())
//! ```
//!
//! The arm is ready for as long as the call would not wait, which includes the end of the stream and an error. Winning
//! it takes nothing from the socket, so another reader may get there first. It does not know of bytes that a wrapper
//! such as a `BufReader` holds. The socket's timeouts do not apply.
//!
//! The receiver can be kept. It gets its events from the runtime in which it was asked for, or on a plain thread from
//! the default one. It disconnects when the socket is dropped, or if the socket cannot be watched.
//!
//! # From async code
//!
//! With the features `futures-io` and `tokio`, [`TcpStream`], [`UnixStream`] and [`Pollable`] implement those crates'
//! `AsyncRead` and `AsyncWrite`, for any executor. Timeouts, `set_nonblocking` and [`with_context`] do not apply to
//! them. A read or write that is pending counts as one goroutine without a stack, as an
//! [`after_func`](crate::time::after_func) does, until the socket is ready or dropped.

pub(crate) mod cancel;
pub(crate) mod readiness;
mod source;

#[cfg(any(feature = "futures-io", feature = "tokio"))]
mod asynchronous;
mod calls;
mod lookup;
mod macros;
mod open;
mod watched;

#[cfg(unix)]
mod pollable;
mod tcp;
mod udp;
#[cfg(unix)]
pub mod unix;

pub use cancel::with_context;
#[cfg(unix)]
pub use pollable::Pollable;
#[doc(no_inline)]
pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs,
};
pub use tcp::{Incoming, TcpListener, TcpStream};
pub use udp::UdpSocket;
#[cfg(unix)]
pub use unix::{UnixDatagram, UnixListener, UnixStream};
