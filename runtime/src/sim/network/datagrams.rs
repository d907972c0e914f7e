//! UDP and Unix datagrams. Each takes its own time between two hosts, so they overtake each other, and some are lost.
//! Within one host they arrive at once.

use super::log::What;
use super::socket::State;
use super::{Address, Error, Event, Family, Id, Kind, Network, Reading, Result};
use std::net::IpAddr;

const LONGEST: usize = 65_507;
/// A UDP socket drops what arrives while it has this many unread.
const MOST_UNREAD: usize = 1024;

pub(super) struct Datagram {
    sender: Id,
    from: Address,
    to: Address,
    host: IpAddr,
    bytes: Vec<u8>,
}

impl Network {
    pub(super) fn choose_peer(&mut self, id: Id, to: &Address) -> Result<()> {
        let (host, local) = self.route(id, to)?;
        if self.sockets[id].family == Family::Unix {
            self.sockets[id].peer = Some(self.find(host, Kind::Datagram, to).ok_or(Error::NotFound)?);
        }
        let socket = &mut self.sockets[id];
        socket.state = State::Connected;
        socket.local = local;
        socket.remote = Some(to.clone());
        Ok(())
    }

    pub(super) fn send_datagram(&mut self, id: Id, bytes: &[u8], to: Option<&Address>) -> Result<usize> {
        let socket = &mut self.sockets[id];
        if let Some(error) = socket.error.take() {
            return Err(error);
        } else if socket.has_stopped_writing || socket.state == State::Broken {
            return Err(Error::BrokenPipe);
        } else if socket.family == Family::Unix {
            return self.send_within_unix(id, bytes, to);
        } else if bytes.len() > LONGEST {
            return Err(Error::TooLong);
        }
        let to = to.or(socket.remote.as_ref()).ok_or(Error::NoDestination)?.clone();
        socket.family.check(&to)?;
        let (host, from) = self.route(id, &to)?;
        let datagram = Datagram { sender: id, from, to, host, bytes: bytes.to_vec() };
        if host == self.sockets[id].host {
            self.carry_datagram(datagram);
        } else if self.is_partitioned(self.sockets[id].host, host) || self.random.f64() < self.conditions.loss {
            self.log.note_traffic(&datagram.from, &datagram.to, What::LostDatagram(bytes.len()));
        } else {
            self.schedule_arrival(Event::Datagram(datagram));
        }
        Ok(bytes.len())
    }

    fn send_within_unix(&mut self, id: Id, bytes: &[u8], to: Option<&Address>) -> Result<usize> {
        let socket = &self.sockets[id];
        let receiver = match to {
            Some(to) => self.find(socket.host, Kind::Datagram, to).ok_or(Error::NotFound)?,
            None => socket.peer.ok_or(Error::NotConnected)?,
        };
        if matches!(self.sockets[receiver].state, State::Broken | State::Closed) {
            return Err(Error::Refused);
        }
        let from = socket.local.clone();
        self.sockets[receiver].datagrams.push_back((bytes.to_vec(), from));
        self.changed.push(receiver);
        Ok(bytes.len())
    }

    pub(super) fn carry_datagram(&mut self, Datagram { sender, from, to, host, bytes }: Datagram) {
        let is_cut_off = self.is_partitioned(self.sockets[sender].host, host);
        let bound = self.find(host, Kind::Datagram, &to);
        let is_wanted = |&id: &Id| {
            let socket = &self.sockets[id];
            socket.remote.as_ref().is_none_or(|peer| *peer == from) && socket.datagrams.len() < MOST_UNREAD
        };
        if let Some(id) = bound.filter(is_wanted).filter(|_| !is_cut_off) {
            self.log.note_traffic(&from, &to, What::Datagram(bytes.len()));
            self.sockets[id].datagrams.push_back((bytes, from));
            return self.changed.push(id);
        }
        self.log.note_traffic(&from, &to, What::LostDatagram(bytes.len()));
        // The other host says that the port is closed, which only a connected socket is told.
        if bound.is_none() && !is_cut_off && self.sockets[sender].is_connected() {
            self.sockets[sender].error = Some(Error::Refused);
            self.changed.push(sender);
        }
    }

    pub(super) fn receive_datagram(&mut self, id: Id, reading: Reading) -> Result<(Vec<u8>, Option<Address>)> {
        let socket = &mut self.sockets[id];
        if let Some(error) = socket.error.take() {
            return Err(error);
        }
        let next = match reading {
            Reading::Take => socket.datagrams.pop_front(),
            Reading::Peek => socket.datagrams.front().cloned(),
        };
        match next {
            Some((bytes, from)) => Ok((bytes, Some(from))),
            None if socket.has_nothing_to_come => Ok((Vec::new(), None)),
            None => Err(Error::WouldBlock),
        }
    }
}
