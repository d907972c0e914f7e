//! Binding sockets to addresses, and finding the socket at an address.
//!
//! Each host has its own address, and its own wildcard and Unix paths. A loopback address that is no host's means the
//! caller's host if something is bound to it there, as `localhost` does on a real machine, and otherwise main's.

use super::{Error, Id, Kind, Network, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Where the main goroutine runs.
pub const MAIN_HOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

const FIRST_FREE_PORT: u16 = 32768;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Ip(SocketAddr),
    /// It begins with a zero if it is an abstract name.
    Path(Vec<u8>),
    Unnamed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    V4,
    V6,
    Unix,
}

impl Family {
    pub(super) fn unbound(self) -> Address {
        match self {
            Self::V4 => Address::Ip((Ipv4Addr::UNSPECIFIED, 0).into()),
            Self::V6 => Address::Ip((Ipv6Addr::UNSPECIFIED, 0).into()),
            Self::Unix => Address::Unnamed,
        }
    }

    pub(super) fn check(self, address: &Address) -> Result<()> {
        match (self, address) {
            (Self::V4, Address::Ip(SocketAddr::V4(_))) | (Self::V6, Address::Ip(_)) => Ok(()),
            (Self::Unix, Address::Path(_)) => Ok(()),
            (Self::Unix, Address::Unnamed) => Err(Error::Invalid),
            _ => Err(Error::WrongFamily),
        }
    }
}

impl Network {
    /// Returns `false` if there is one at that address already.
    pub fn add_host(&mut self, host: IpAddr) -> bool {
        self.hosts.insert(host)
    }

    pub fn bind(&mut self, id: Id, address: &Address) -> Result<()> {
        let (host, kind) = (self.sockets[id].host, self.sockets[id].kind);
        self.sockets[id].family.check(address)?;
        if self.sockets[id].binding.is_some() || self.sockets[id].peer.is_some() {
            return Err(Error::Invalid);
        }
        let mut address = address.clone();
        if let Address::Ip(address) = &mut address {
            let ip = address.ip();
            let is_own_loopback = ip == MAIN_HOST || ip.is_loopback() && !self.hosts.contains(&ip);
            if ip != host && !ip.is_unspecified() && !is_own_loopback {
                return Err(Error::AddressNotAvailable);
            } else if address.port() == 0 {
                address.set_port(self.free_port(host, kind, ip)?);
            } else if ip.is_unspecified() && self.is_any_covered_by(host, kind, *address) {
                return Err(Error::AddressInUse);
            }
        }
        if self.find(host, kind, &address).is_some() {
            return Err(Error::AddressInUse);
        }
        self.bindings.insert((host, kind, address.clone()), id);
        self.sockets[id].binding = Some(address.clone());
        self.sockets[id].local = address;
        Ok(())
    }

    /// Whether a socket is bound to one of the addresses that `wildcard` stands for.
    fn is_any_covered_by(&self, host: IpAddr, kind: Kind, wildcard: SocketAddr) -> bool {
        let is_covered = |other: &SocketAddr| other.port() == wildcard.port() && other.is_ipv4() == wildcard.is_ipv4();
        self.bindings.keys().any(|bound| {
            (bound.0, bound.1) == (host, kind) && matches!(&bound.2, Address::Ip(other) if is_covered(other))
        })
    }

    fn free_port(&mut self, host: IpAddr, kind: Kind, ip: IpAddr) -> Result<u16> {
        for _ in FIRST_FREE_PORT..=u16::MAX {
            self.last_port = self.last_port.wrapping_add(1).max(FIRST_FREE_PORT);
            if self.find(host, kind, &Address::Ip((ip, self.last_port).into())).is_none() {
                return Ok(self.last_port);
            }
        }
        Err(Error::AddressInUse)
    }

    pub(super) fn ensure_bound(&mut self, id: Id) -> Result<()> {
        match &self.sockets[id].local {
            Address::Ip(local) if local.port() == 0 => self.bind(id, &Address::Ip(*local)),
            _ => Ok(()),
        }
    }

    pub(super) fn unbind(&mut self, id: Id) {
        let socket = &mut self.sockets[id];
        if let Some(address) = socket.binding.take() {
            self.bindings.remove(&(socket.host, socket.kind, address));
        }
    }

    /// The socket of a host that gets what is sent to `address`.
    pub(super) fn find(&self, host: IpAddr, kind: Kind, address: &Address) -> Option<Id> {
        let bound_to = |address| self.bindings.get(&(host, kind, address)).copied();
        bound_to(address.clone()).or_else(|| {
            let Address::Ip(address) = address else { return None };
            let on_all = |wildcard: IpAddr| bound_to(Address::Ip((wildcard, address.port()).into()));
            let on_all_v4 = address.is_ipv4().then(|| on_all(Ipv4Addr::UNSPECIFIED.into())).flatten();
            on_all_v4.or_else(|| on_all(Ipv6Addr::UNSPECIFIED.into()))
        })
    }

    /// The host that a socket reaches at `to`, and the address from which it is seen to come.
    pub(super) fn route(&mut self, id: Id, to: &Address) -> Result<(IpAddr, Address)> {
        self.ensure_bound(id)?;
        let socket = &self.sockets[id];
        let (Address::Ip(target), Address::Ip(mut source)) = (to, socket.local.clone()) else {
            return Ok((socket.host, socket.local.clone()));
        };
        let ip = target.ip();
        if ip.is_multicast() || ip == Ipv4Addr::BROADCAST {
            return Err(Error::Unsupported("a multicast or broadcast"));
        }
        let host = if ip != MAIN_HOST && self.hosts.contains(&ip) || !ip.is_loopback() && !ip.is_unspecified() {
            ip
        } else if self.find(socket.host, socket.kind, to).is_some() {
            socket.host
        } else {
            MAIN_HOST
        };
        if source.ip().is_unspecified() {
            source.set_ip(if host == socket.host && !ip.is_unspecified() { ip } else { socket.host });
        }
        Ok((host, Address::Ip(source)))
    }
}
