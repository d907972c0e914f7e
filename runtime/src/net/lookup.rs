//! From names to addresses. The C library's resolver blocks, and nothing can interrupt it.

use super::cancel;
use crate::task::blocking;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};

/// The first address, and the others.
pub fn resolve<A: ToSocketAddrs>(name: A) -> io::Result<(SocketAddr, A::Iter)> {
    cancel::check()?;
    let mut addresses = blocking(|| name.to_socket_addrs())?;
    let first = addresses.next().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "no address was given"))?;
    Ok((first, addresses))
}

pub fn ip_address(address: &socket2::SockAddr) -> io::Result<SocketAddr> {
    address.as_socket().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "not an IP socket"))
}

/// The first success, or else the last error. A macro, since a closure would hide from reports where the user waits.
macro_rules! try_each {
    ($name:expr, |$address:ident| $attempt:expr) => {{
        let (mut $address, mut others) = $crate::net::lookup::resolve($name)?;
        loop {
            match $attempt {
                Err(error) => $address = others.next().ok_or(error)?,
                success => break success,
            }
        }
    }};
}

pub(super) use try_each;
