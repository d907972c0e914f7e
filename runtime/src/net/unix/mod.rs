//! The names of [`std::os::unix::net`]. The three sockets are in [`net`](super) too.

mod address;
pub(crate) mod backoff;
mod datagram;
mod stream;

pub use datagram::UnixDatagram;
pub use std::os::unix::net::SocketAddr;
pub use stream::{Incoming, UnixListener, UnixStream};
