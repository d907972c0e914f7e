//! The state of one socket, or of one end of a pipe.

use super::streams::Segment;
use super::{Address, Error, Family, Id};
use crate::sys::time::Time;
use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Stream,
    Datagram,
    Pipe,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    New,
    Listening,
    Connecting,
    Connected,
    /// It has been refused or reset, has timed out, or its host has crashed.
    Broken,
    Closed,
}

/// What a program sets, and the model leaves to its caller.
#[derive(Default)]
pub struct Settings {
    pub is_nonblocking: bool,
    pub read_timeout: Option<Duration>,
    pub write_timeout: Option<Duration>,
    /// Options that change nothing here, by level and name.
    pub options: BTreeMap<(i32, i32), Vec<u8>>,
}

pub struct Socket {
    pub family: Family,
    pub kind: Kind,
    pub local: Address,
    pub remote: Option<Address>,
    pub settings: Settings,
    pub(super) state: State,
    pub(super) host: IpAddr,
    pub(super) remote_host: IpAddr,
    pub(super) owner: usize,
    /// What it is listed under, if it is bound. An accepted socket has an address without that.
    pub(super) binding: Option<Address>,
    pub(super) peer: Option<Id>,
    /// The next call that finds nothing else to do fails with this.
    pub(super) error: Option<Error>,
    pub(super) inbox: VecDeque<u8>,
    pub(super) datagrams: VecDeque<(Vec<u8>, Address)>,
    pub(super) backlog: VecDeque<Id>,
    /// What is on its way to the peer.
    pub(super) outbox: VecDeque<Segment>,
    pub(super) bytes_in_outbox: usize,
    /// Since when a partition has held up the outbox, and how many segments would have arrived meanwhile.
    pub(super) held: Option<(Time, usize)>,
    pub(super) has_nothing_to_come: bool,
    pub(super) has_stopped_writing: bool,
}

impl Socket {
    pub(super) fn new(family: Family, kind: Kind, host: IpAddr, owner: usize) -> Self {
        Self {
            family,
            kind,
            local: family.unbound(),
            remote: None,
            settings: Settings::default(),
            state: State::New,
            host,
            remote_host: host,
            owner,
            binding: None,
            peer: None,
            error: None,
            inbox: VecDeque::new(),
            datagrams: VecDeque::new(),
            backlog: VecDeque::new(),
            outbox: VecDeque::new(),
            bytes_in_outbox: 0,
            held: None,
            has_nothing_to_come: false,
            has_stopped_writing: false,
        }
    }

    pub(super) fn close(&mut self) {
        self.state = State::Closed;
        self.inbox = VecDeque::new();
        self.datagrams = VecDeque::new();
    }

    pub fn is_listening(&self) -> bool {
        self.state == State::Listening
    }

    pub fn is_connecting(&self) -> bool {
        self.state == State::Connecting
    }

    pub fn is_connected(&self) -> bool {
        self.state == State::Connected
    }

    pub fn has_error(&self) -> bool {
        self.error.is_some()
    }

    /// What is unread is all that there will be.
    pub fn has_reached_end(&self) -> bool {
        self.has_nothing_to_come
    }

    /// Nothing more can be read or written.
    pub fn has_hung_up(&self) -> bool {
        self.state == State::Broken || self.has_nothing_to_come && self.has_stopped_writing
    }

    pub fn is_readable(&self) -> bool {
        let has_news = !self.inbox.is_empty() || !self.datagrams.is_empty() || !self.backlog.is_empty();
        has_news || self.has_nothing_to_come || self.has_error()
    }

    /// How many bytes the next read could return.
    pub fn unread(&self) -> usize {
        self.datagrams.front().map_or(self.inbox.len(), |(bytes, _)| bytes.len())
    }
}
