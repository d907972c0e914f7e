//! Making streams that are non-blocking from the start, which std's constructors cannot.

use super::cancel;
use super::source::Source;
use super::watched::Watched;
use crate::sys::descriptor::AsFd;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use std::io;

pub fn stream(domain: Domain) -> io::Result<Socket> {
    cancel::check()?;
    Source::prepare()?;
    os::stream(domain)
}

pub fn listener(address: &SockAddr) -> io::Result<Socket> {
    let socket = stream(address.domain())?;
    if cfg!(unix) && !address.is_unix() {
        // As std does, so that a server can restart while its old connections linger. On Windows it can anyway, and
        // the option would let it take a port that is in use.
        socket.set_reuse_address(true)?;
    }
    socket.bind(address)?;
    // The kernel cuts it down to its maximum.
    socket.listen(i32::MAX)?;
    Ok(socket)
}

#[track_caller]
pub fn accept<S: AsFd + From<Socket>>(listener: &Watched<impl AsFd>) -> io::Result<(Watched<S>, SockAddr)> {
    Source::prepare()?;
    let (socket, peer) = listener.accept(|listener| os::accept(&SockRef::from(listener)))?;
    let is_tcp = listener.is_private_tcp() || !peer.is_unix() && os::is_tcp(&socket);
    let stream = Watched::new(socket.into());
    if is_tcp {
        stream.note_private_tcp();
    }
    Ok((stream, peer))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod os {
    use super::*;

    pub fn stream(domain: Domain) -> io::Result<Socket> {
        Socket::new(domain, Type::STREAM.nonblocking(), None)
    }

    pub fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
    }

    /// A listener that was converted from a descriptor may be of any protocol.
    pub fn is_tcp(socket: &Socket) -> bool {
        socket.protocol().is_ok_and(|protocol| protocol == Some(socket2::Protocol::TCP))
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod os {
    use super::*;

    pub fn stream(domain: Domain) -> io::Result<Socket> {
        let socket = Socket::new(domain, Type::STREAM, None)?;
        socket.set_nonblocking(true).map(|()| socket)
    }

    pub fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        let (socket, peer) = listener.accept()?;
        socket.set_nonblocking(true).map(|()| (socket, peer))
    }

    /// There is no portable way to ask.
    pub fn is_tcp(_: &Socket) -> bool {
        false
    }
}
