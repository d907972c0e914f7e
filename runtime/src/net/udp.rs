//! UDP.

use super::calls::{self, Receive, Receive::*};
use super::lookup::{self, try_each};
use super::macros::{forward, forward_waiting, socket, timeouts};
use super::watched::Watched;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

/// [`std::net::UdpSocket`] for goroutines.
///
/// ```
/// use gmp::net::UdpSocket;
///
/// let (sender, receiver) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
/// sender.send_to(b"ping", receiver.local_addr()?)?;
/// assert_eq!(receiver.recv_from(&mut [0; 16])?, (4, sender.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
pub struct UdpSocket {
    io: Watched<std::net::UdpSocket>,
}

socket!(UdpSocket, std::net::UdpSocket, SocketAddr);

impl UdpSocket {
    /// Binds to the first of the addresses that can be bound.
    pub fn bind<A: ToSocketAddrs>(address: A) -> io::Result<Self> {
        try_each!(address, |address| Watched::open(|| std::net::UdpSocket::bind(address)).map(|io| Self { io }))
    }

    /// Makes the first usable one of the addresses the only peer, for [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect<A: ToSocketAddrs>(&self, address: A) -> io::Result<()> {
        try_each!(address, |address| self.io.get().connect(address))
    }

    /// Sends one datagram to the first of the addresses.
    #[track_caller]
    pub fn send_to<A: ToSocketAddrs>(&self, buffer: &[u8], address: A) -> io::Result<usize> {
        let (address, _) = lookup::resolve(address)?;
        self.io.write(|socket| calls::send_to(socket, buffer, &address.into()))
    }

    timeouts!();

    forward_waiting! { std::net::UdpSocket:
        write fn send(buffer: &[u8]) -> usize = |socket| calls::send(socket, buffer);
        read fn recv(buffer: &mut [u8]) -> usize = |socket| calls::recv(socket, buffer, Take);
        read fn peek(buffer: &mut [u8]) -> usize = |socket| calls::recv(socket, buffer, Peek);
        read fn recv_from(buffer: &mut [u8]) -> (usize, SocketAddr) = |socket| recv_from(socket, buffer, Take);
        read fn peek_from(buffer: &mut [u8]) -> (usize, SocketAddr) = |socket| recv_from(socket, buffer, Peek);
    }

    forward! { std::net::UdpSocket:
        fn peer_addr() -> SocketAddr;
        fn set_broadcast(broadcast: bool) -> ();
        fn broadcast() -> bool;
        fn set_ttl(ttl: u32) -> ();
        fn ttl() -> u32;
        fn set_multicast_loop_v4(multicast_loop: bool) -> ();
        fn multicast_loop_v4() -> bool;
        fn set_multicast_loop_v6(multicast_loop: bool) -> ();
        fn multicast_loop_v6() -> bool;
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        fn multicast_ttl_v4() -> u32;
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }
}

fn recv_from(socket: &std::net::UdpSocket, buffer: &mut [u8], how: Receive) -> io::Result<(usize, SocketAddr)> {
    let (length, sender) = calls::recv_from(socket, buffer, how)?;
    Ok((length, lookup::ip_address(&sender)?))
}
