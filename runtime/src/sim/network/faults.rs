//! Partitions, resets and crashes.

use super::log::{Happening, What};
use super::socket::State;
use super::streams::Segment;
use super::{Error, Event, Id, Kind, Network};
use crate::sys::time::Time;
use std::net::IpAddr;
use std::time::Duration;

/// For about this long Linux goes on trying to connect, and to send on a connection.
const CONNECT_PATIENCE: Duration = Duration::from_secs(127);
const SEND_PATIENCE: Duration = Duration::from_secs(15 * 60);

fn pair(a: IpAddr, b: IpAddr) -> (IpAddr, IpAddr) {
    (a.min(b), a.max(b))
}

impl Network {
    pub(super) fn is_partitioned(&self, a: IpAddr, b: IpAddr) -> bool {
        a != b && self.partitions.contains(&pair(a, b))
    }

    pub fn partition(&mut self, a: IpAddr, b: IpAddr) {
        self.log.note(Happening::Partition(a, b));
        self.partitions.insert(pair(a, b));
    }

    pub fn heal(&mut self, a: IpAddr, b: IpAddr) {
        self.log.note(Happening::Healing(a, b));
        self.partitions.remove(&pair(a, b));
        for id in self.streams_between(a, b) {
            for _ in 0..self.sockets[id].held.take().map_or(0, |(_, segments)| segments) {
                self.schedule_arrival(Event::Segment(id));
            }
        }
    }

    /// Breaks every connection between two hosts. What was on its way is lost.
    pub fn reset(&mut self, a: IpAddr, b: IpAddr) {
        self.log.note(Happening::Resets(a, b));
        for id in self.streams_between(a, b) {
            self.cut_outbox(id, 0);
            self.fail(id, Error::Reset);
        }
    }

    /// Breaks the sockets of `owner`. Their peers get some of what was on its way, and then a reset.
    pub fn crash(&mut self, owner: usize) {
        for id in 0..self.sockets.len() {
            let socket = &self.sockets[id];
            if socket.owner == owner && matches!(socket.state, State::New | State::Listening) {
                self.abort(id);
            } else if socket.owner == owner && matches!(socket.state, State::Connecting | State::Connected) {
                let kept = self.random.usize(..=socket.outbox.len());
                self.cut_outbox(id, kept);
                self.abort(id);
            }
        }
    }

    fn streams_between(&self, a: IpAddr, b: IpAddr) -> Vec<Id> {
        let is_between = |&id: &Id| {
            let socket = &self.sockets[id];
            let is_tcp = socket.kind == Kind::Stream && matches!(socket.remote, Some(super::Address::Ip(_)));
            is_tcp && pair(socket.host, socket.remote_host) == pair(a, b)
        };
        (0..self.sockets.len()).filter(is_between).collect()
    }

    fn cut_outbox(&mut self, id: Id, kept: usize) {
        let socket = &mut self.sockets[id];
        for segment in socket.outbox.drain(kept..) {
            if let Segment::Data(bytes) = segment {
                socket.bytes_in_outbox -= bytes.len();
            }
        }
    }

    /// A segment that would have arrived now has met a partition.
    pub(super) fn hold_up(&mut self, id: Id) {
        if let Some((_, segments)) = &mut self.sockets[id].held {
            *segments += 1;
            return;
        }
        self.sockets[id].held = Some((self.now, 1));
        self.note(id, What::HeldUp);
        let patience = if self.sockets[id].is_connecting() { CONNECT_PATIENCE } else { SEND_PATIENCE };
        self.schedule(patience, Event::GiveUp(id, self.now));
    }

    pub(super) fn give_up(&mut self, id: Id, since: Time) {
        if self.sockets[id].held.take_if(|held| held.0 == since).is_some() {
            self.cut_outbox(id, 0);
            self.note(id, What::Timeout);
            self.fail(id, Error::TimedOut);
        }
    }
}
