//! TCP, Unix streams and pipes. Nothing of a stream is lost or reordered: a partition only holds it up.

use super::log::What;
use super::socket::State;
use super::{Address, Error, Event, Family, Id, Kind, Network, Reading, Result};
use std::net::Shutdown;

/// How many bytes may be on their way or unread, before a write waits.
const CAPACITY: usize = 256 << 10;
const PIPE_CAPACITY: usize = 64 << 10;
/// A write to a pipe of up to this many bytes is never split (`PIPE_BUF`).
const WHOLE_IN_PIPE: usize = 4096;

pub(super) enum Segment {
    Request,
    Acceptance,
    Data(Vec<u8>),
    End,
    Reset,
}

impl Network {
    pub fn listen(&mut self, id: Id) -> Result<()> {
        let socket = &self.sockets[id];
        if socket.kind != Kind::Stream || !matches!(socket.state, State::New | State::Listening) {
            return Err(Error::Invalid);
        }
        self.ensure_bound(id)?;
        self.sockets[id].state = State::Listening;
        Ok(())
    }

    pub fn accept(&mut self, id: Id) -> Result<Id> {
        let socket = &mut self.sockets[id];
        if socket.is_listening() { socket.backlog.pop_front().ok_or(Error::WouldBlock) } else { Err(Error::Invalid) }
    }

    pub(super) fn connect_stream(&mut self, id: Id, to: &Address) -> Result<()> {
        match self.sockets[id].state {
            State::New => {}
            State::Connecting => return Err(Error::WouldBlock),
            State::Connected => return Err(Error::AlreadyConnected),
            _ => return Err(self.take_error(id).unwrap_or(Error::Invalid)),
        }
        let (remote_host, local) = self.route(id, to)?;
        let is_unix = self.sockets[id].family == Family::Unix;
        if is_unix && !self.sockets[self.find(remote_host, Kind::Stream, to).ok_or(Error::NotFound)?].is_listening() {
            return Err(Error::Refused);
        }
        let socket = &mut self.sockets[id];
        socket.state = State::Connecting;
        socket.local = local;
        socket.remote = Some(to.clone());
        socket.remote_host = remote_host;
        self.transmit(id, Segment::Request);
        if is_unix { Ok(()) } else { Err(Error::WouldBlock) }
    }

    pub(super) fn room(&self, id: Id) -> usize {
        let socket = &self.sockets[id];
        let used = socket.bytes_in_outbox + socket.peer.map_or(0, |peer| self.sockets[peer].inbox.len());
        match socket.kind {
            Kind::Pipe => Some(PIPE_CAPACITY - used).filter(|&room| room >= WHOLE_IN_PIPE).unwrap_or(0),
            _ => CAPACITY - used,
        }
    }

    /// Whether a write must fail. Across a network, only the answer to one shows that the peer has gone.
    pub(super) fn has_lost_reader(&self, id: Id) -> bool {
        let socket = &self.sockets[id];
        let has_gone = |peer: Id| !self.sockets[peer].is_connected() || self.sockets[peer].has_nothing_to_come;
        socket.has_stopped_writing || socket.family == Family::Unix && socket.peer.is_some_and(has_gone)
    }

    pub(super) fn write(&mut self, id: Id, bytes: &[u8]) -> Result<usize> {
        if let Some(error) = self.take_error(id) {
            return Err(error);
        }
        let socket = &self.sockets[id];
        let is_whole = socket.kind == Kind::Pipe && bytes.len() <= WHOLE_IN_PIPE;
        let most = match socket.state {
            State::Connecting => return Err(Error::WouldBlock),
            _ if socket.kind == Kind::Pipe && socket.has_stopped_writing => return Err(Error::WrongEnd),
            State::Connected if !self.has_lost_reader(id) => bytes.len().min(self.room(id)),
            _ => return Err(Error::BrokenPipe),
        };
        if most == 0 {
            return if bytes.is_empty() { Ok(0) } else { Err(Error::WouldBlock) };
        }
        let length = if is_whole { most } else { self.piece_of(most) };
        self.transmit(id, Segment::Data(bytes[..length].to_vec()));
        Ok(length)
    }

    pub(super) fn read(&mut self, id: Id, most: usize, reading: Reading) -> Result<Vec<u8>> {
        let socket = &mut self.sockets[id];
        if most == 0 {
            return Ok(Vec::new());
        } else if socket.inbox.is_empty() {
            return match (socket.error.take(), socket.state) {
                (Some(error), _) => Err(error),
                (None, State::New | State::Listening) => Err(Error::NotConnected),
                _ if socket.has_nothing_to_come => Ok(Vec::new()),
                _ => Err(Error::WouldBlock),
            };
        }
        let available = most.min(socket.inbox.len());
        // A program may peek until enough has arrived, without ever waiting.
        let length = if reading == Reading::Peek { available } else { self.piece_of(available) };
        let socket = &mut self.sockets[id];
        let (front, back) = socket.inbox.as_slices();
        let in_front = length.min(front.len());
        let bytes = [&front[..in_front], &back[..length - in_front]].concat();
        if reading == Reading::Take {
            let peer = socket.peer.filter(|&peer| self.room(peer) == 0);
            self.changed.extend(peer);
            self.sockets[id].inbox.drain(..length);
        }
        Ok(bytes)
    }

    fn piece_of(&mut self, length: usize) -> usize {
        if length > 1 && self.random.f64() < self.conditions.pieces { self.random.usize(1..length) } else { length }
    }

    pub fn shut_down(&mut self, id: Id, how: Shutdown) -> Result<()> {
        match self.sockets[id].state {
            State::Connected => {}
            // Programs do this to end a wait in `accept`.
            State::Listening | State::Connecting => {
                self.abort(id);
                return Ok(());
            }
            _ => return Err(Error::NotConnected),
        }
        if how != Shutdown::Read {
            self.stop_writing(id);
        }
        self.sockets[id].has_nothing_to_come |= how != Shutdown::Write;
        self.changed.push(id);
        self.changed.extend(self.sockets[id].peer);
        Ok(())
    }

    pub(super) fn stop_writing(&mut self, id: Id) {
        if !std::mem::replace(&mut self.sockets[id].has_stopped_writing, true)
            && self.sockets[id].kind != Kind::Datagram
        {
            self.transmit(id, Segment::End);
        }
    }

    /// Breaks a socket, and resets its peer or the connections that it has not accepted.
    pub(super) fn abort(&mut self, id: Id) {
        let socket = &self.sockets[id];
        if matches!(socket.state, State::Connected | State::Connecting) {
            match socket.kind {
                Kind::Stream => self.transmit(id, Segment::Reset),
                Kind::Pipe => self.stop_writing(id),
                Kind::Datagram => {}
            }
        }
        self.fail(id, Error::Reset);
        while let Some(waiting) = self.sockets[id].backlog.pop_front() {
            self.close_unaccepted(waiting);
        }
    }

    fn close_unaccepted(&mut self, id: Id) {
        self.abort(id);
        self.sockets[id].close();
    }

    /// Breaks a socket, and tells its peer nothing.
    pub(super) fn fail(&mut self, id: Id, error: Error) {
        self.unbind(id);
        let socket = &mut self.sockets[id];
        if !matches!(socket.state, State::Broken | State::Closed) {
            // A reader that has been told of the end hears nothing more.
            socket.error = Some(error).filter(|_| !socket.has_nothing_to_come);
            socket.state = State::Broken;
            socket.has_nothing_to_come = true;
            self.changed.push(id);
        }
    }

    fn transmit(&mut self, id: Id, segment: Segment) {
        let socket = &mut self.sockets[id];
        if socket.family == Family::Unix {
            return self.deliver(id, segment);
        }
        if let Segment::Data(bytes) = &segment {
            socket.bytes_in_outbox += bytes.len();
        }
        socket.outbox.push_back(segment);
        self.schedule_arrival(Event::Segment(id));
    }

    pub(super) fn carry_segment(&mut self, id: Id) {
        let socket = &self.sockets[id];
        if socket.outbox.is_empty() {
            return;
        } else if self.is_partitioned(socket.host, socket.remote_host) {
            return self.hold_up(id);
        }
        let socket = &mut self.sockets[id];
        let Some(segment) = socket.outbox.pop_front() else { return };
        if let Segment::Data(bytes) = &segment {
            socket.bytes_in_outbox -= bytes.len();
        }
        self.deliver(id, segment);
    }

    fn deliver(&mut self, sender: Id, segment: Segment) {
        let Some(id) = self.sockets[sender].peer else {
            if let Segment::Request = segment {
                self.answer_request(sender);
            }
            return;
        };
        let socket = &mut self.sockets[id];
        let is_gone = matches!(socket.state, State::Broken | State::Closed);
        self.changed.push(id);
        match segment {
            Segment::Data(_) | Segment::Acceptance if is_gone => self.transmit(id, Segment::Reset),
            _ if is_gone => {}
            Segment::Request | Segment::Acceptance => socket.state = State::Connected,
            Segment::Data(bytes) => {
                socket.inbox.extend(&bytes);
                self.note(sender, What::Bytes(bytes.len()));
            }
            Segment::End => {
                socket.has_nothing_to_come = true;
                self.note(sender, What::End);
            }
            Segment::Reset => {
                self.fail(id, Error::Reset);
                self.note(sender, What::Reset);
            }
        }
    }

    fn answer_request(&mut self, client: Id) {
        let (from, host) = (self.sockets[client].local.clone(), self.sockets[client].remote_host);
        let to = self.sockets[client].remote.clone().expect("a request has an address");
        let Some(listener) = self.find(host, Kind::Stream, &to).filter(|&found| self.sockets[found].is_listening())
        else {
            self.note(client, What::Refusal);
            return self.schedule_arrival(Event::Refusal(client));
        };
        self.note(client, What::Connection);
        let id = self.open(self.sockets[listener].family, Kind::Stream, host, self.sockets[listener].owner);
        self.sockets[id].remote_host = self.sockets[client].host;
        let socket = &mut self.sockets[id];
        socket.state = State::Connected;
        socket.local = to;
        socket.remote = Some(from);
        socket.peer = Some(client);
        self.sockets[client].peer = Some(id);
        self.sockets[listener].backlog.push_back(id);
        self.changed.push(listener);
        self.transmit(id, Segment::Acceptance);
    }

    /// Logs what has become of something that a stream has sent.
    pub(super) fn note(&mut self, sender: Id, what: What) {
        let socket = &self.sockets[sender];
        if let Some(remote) = &socket.remote {
            self.log.note_traffic(&socket.local, remote, what);
        }
    }
}
