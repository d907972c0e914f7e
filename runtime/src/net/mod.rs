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

pub(crate) mod cancel;
pub(crate) mod readiness;
mod source;

mod calls;
mod lookup;
mod macros;
mod open;
mod watched;

mod pollable;
mod tcp;
mod udp;
pub mod unix;

pub use cancel::with_context;
pub use pollable::Pollable;
#[doc(no_inline)]
pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs,
};
pub use tcp::{Incoming, TcpListener, TcpStream};
pub use udp::UdpSocket;
pub use unix::{UnixDatagram, UnixListener, UnixStream};
