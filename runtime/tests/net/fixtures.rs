//! Sockets in known states, and every kind of wait.

pub use crate::callers::{in_each_mix, in_goroutine, kill_and_join, waiting};
pub use crate::measures::*;
pub use crate::support::*;

use gmp::net::{Pollable, TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixStream, unix};
use socket2::{Domain, SockAddr, Socket, Type};
use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::time::{Duration, Instant};

pub const ANY_PORT: &str = "127.0.0.1:0";

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn tcp_pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listen();
    (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0)
}

/// Holds a port, and refuses connections to it.
pub fn refusing_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&ANY_PORT.parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// A listener that ignores the next connection, until one has been accepted.
pub fn full_tcp_backlog() -> (std::net::TcpListener, SocketAddr) {
    let (socket, address) = refusing_port();
    socket.listen(0).unwrap();
    drop(std::net::TcpStream::connect(address).unwrap());
    await_event(&socket, libc::POLLIN);
    (socket.into(), address)
}

pub fn full_unix_backlog() -> (std::os::unix::net::UnixListener, unix::SocketAddr) {
    let (socket, name) = (Socket::new(Domain::UNIX, Type::STREAM, None).unwrap(), unique_name());
    socket.bind(&SockAddr::unix(format!("\0{name}")).unwrap()).unwrap();
    socket.listen(0).unwrap();
    let address = unix::SocketAddr::from_abstract_name(name).unwrap();
    drop(std::os::unix::net::UnixStream::connect_addr(&address).unwrap());
    (socket.into(), address)
}

/// Its queue is filled by many senders, so that it is not the buffer of one that is full.
pub fn full_datagram_receiver() -> (std::os::unix::net::UnixDatagram, unix::SocketAddr) {
    let address = unix_address();
    let receiver = std::os::unix::net::UnixDatagram::bind_addr(&address).unwrap();
    let send = || {
        let sender = std::os::unix::net::UnixDatagram::unbound()?;
        sender.set_nonblocking(true)?;
        sender.send_to_addr(b"filler", &address)
    };
    assert_fails(std::iter::repeat_with(send).find(Result::is_err).unwrap(), ErrorKind::WouldBlock);
    (receiver, address)
}

fn unique_name() -> String {
    format!("gmp-test-{}-{}", std::process::id(), fastrand::u64(..))
}

pub fn unix_address() -> unix::SocketAddr {
    unix::SocketAddr::from_abstract_name(unique_name()).unwrap()
}

/// Blocks the thread until the kernel has the event, and tells the runtime nothing.
pub fn await_event(fd: &impl AsFd, events: i16) {
    let mut query = libc::pollfd { fd: fd.as_fd().as_raw_fd(), events, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    assert_eq!(unsafe { libc::poll(&mut query, 1, HANG.as_millis() as i32 / 2) }, 1);
}

pub fn read_byte(mut reader: impl Read) -> io::Result<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

/// Writes until that fails.
pub fn flood(mut writer: impl Write) -> io::Result<()> {
    loop {
        writer.write_all(&[0; 1 << 14])?;
    }
}

pub fn echo(stream: TcpStream) {
    io::copy(&mut &stream, &mut &stream).unwrap();
}

#[track_caller]
pub fn assert_echoes(mut stream: impl Read + Write, message: &[u8]) {
    let mut reply = vec![0; message.len()];
    stream.write_all(message).unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply, message);
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: io::Result<T>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

/// The kernel's own timeouts may end a tick early.
#[track_caller]
pub fn assert_times_out<T: Debug>(timeout: Duration, kind: ErrorKind, call: impl FnOnce() -> io::Result<T>) {
    let start = Instant::now();
    assert_fails(call(), kind);
    assert!(start.elapsed() >= timeout.saturating_sub(ms(10)), "after only {:?}", start.elapsed());
}

/// Each makes its own sockets, and waits on them for ever.
pub const ENDLESS_WAITS: [fn() -> io::Result<()>; 13] = [
    || listen().0.accept().map(drop),
    || TcpStream::connect(full_tcp_backlog().1).map(drop),
    || read_byte(&tcp_pair().0).map(drop),
    || tcp_pair().0.peek(&mut [0]).map(drop),
    || flood(&tcp_pair().0),
    || UdpSocket::bind(ANY_PORT)?.recv_from(&mut [0]).map(drop),
    || UnixStream::connect_addr(&full_unix_backlog().1).map(drop),
    || read_byte(&UnixStream::pair()?.0).map(drop),
    || UnixDatagram::pair()?.0.recv(&mut [0]).map(drop),
    || UnixDatagram::unbound()?.send_to_addr(b"", &full_datagram_receiver().1).map(drop),
    || {
        let (sender, (_receiver, address)) = (UnixDatagram::unbound()?, full_datagram_receiver());
        sender.connect_addr(&address)?;
        sender.send(b"").map(drop)
    },
    || read_byte(Pollable::new(&io::pipe()?.0)?).map(drop),
    || flood(Pollable::new(&io::pipe()?.1)?),
];
