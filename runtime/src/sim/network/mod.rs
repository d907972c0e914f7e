//! A model of a network, and of each host's sockets and pipes. It never waits and knows no goroutine: a call that
//! cannot go on fails with [`Error::WouldBlock`], and [`Network::take_changed`] says which sockets to try again.
//!
//! What crosses the network takes a seeded time, and is an event in a heap until it arrives. Unix sockets and pipes
//! deliver at once. A socket keeps its [`Id`] for the whole run, so an event may name one that has been closed.

mod addresses;
mod datagrams;
mod faults;
pub mod log;
mod socket;
mod streams;

pub use addresses::{Address, Family, MAIN_HOST};
pub use socket::{Kind, Settings, Socket};

use crate::sys::time::Time;
use fastrand::Rng;
use log::Log;
use socket::State;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

pub type Id = usize;
pub type Result<T> = std::result::Result<T, Error>;

/// Each stands for a value of `errno`, but the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    WouldBlock,
    AddressInUse,
    AddressNotAvailable,
    AlreadyConnected,
    BrokenPipe,
    Invalid,
    NoDestination,
    NotConnected,
    NotFound,
    Refused,
    Reset,
    TimedOut,
    TooLong,
    WrongEnd,
    WrongFamily,
    /// The model has no such thing.
    Unsupported(&'static str),
}

/// Whether a read removes what it returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Take,
    Peek,
}

/// How well the network works in a run.
pub struct Conditions {
    pub latency: RangeInclusive<Duration>,
    /// The share of datagrams between two hosts that are lost.
    pub loss: f64,
    /// The share of reads and writes on streams that move only part of what they could.
    pub pieces: f64,
}

enum Event {
    /// The oldest segment that the socket has sent reaches its peer.
    Segment(Id),
    Datagram(datagrams::Datagram),
    /// A socket that is connecting learns that nobody listens.
    Refusal(Id),
    /// The socket fails, if it is still held up as it has been since this time.
    GiveUp(Id, Time),
}

pub struct Network {
    pub conditions: Conditions,
    pub names: BTreeMap<String, IpAddr>,
    pub log: Log,
    now: Time,
    random: Rng,
    sockets: Vec<Socket>,
    hosts: BTreeSet<IpAddr>,
    bindings: BTreeMap<(IpAddr, Kind, Address), Id>,
    last_port: u16,
    /// Pairs of hosts, the lesser first.
    partitions: BTreeSet<(IpAddr, IpAddr)>,
    /// By their time, and then in the order in which they were made.
    events: BTreeMap<(Time, u64), Event>,
    events_made: u64,
    changed: Vec<Id>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let slowest = Duration::from_micros([200, 1000, 5000][random.usize(..3)]);
        let conditions = Conditions {
            latency: Duration::from_micros(10)..=slowest,
            loss: [0.0, 0.02, 0.2][random.usize(..3)],
            pieces: [0.0, 0.1, 0.5][random.usize(..3)],
        };
        Self {
            conditions,
            names: BTreeMap::new(),
            log: Log::default(),
            now: Time(0),
            random,
            sockets: Vec::new(),
            hosts: BTreeSet::new(),
            bindings: BTreeMap::new(),
            last_port: 0,
            partitions: BTreeSet::new(),
            events: BTreeMap::new(),
            events_made: 0,
            changed: Vec::new(),
        }
    }

    /// To be called before anything else that a step does here.
    pub fn set_clock(&mut self, now: Time, step: u64) {
        self.now = now;
        self.log.set_clock(now, step);
    }

    pub fn socket(&self, id: Id) -> &Socket {
        &self.sockets[id]
    }

    pub fn settings(&mut self, id: Id) -> &mut Settings {
        &mut self.sockets[id].settings
    }

    pub fn take_error(&mut self, id: Id) -> Option<Error> {
        self.sockets[id].error.take()
    }

    /// One of the sockets on which a call that would have waited may now go on.
    pub fn take_changed(&mut self) -> Option<Id> {
        self.changed.pop()
    }

    pub fn mark_changed(&mut self, id: Id) {
        self.changed.push(id);
    }

    /// `owner` is the number by which [`crash`](Self::crash) knows the socket.
    pub fn open(&mut self, family: Family, kind: Kind, host: IpAddr, owner: usize) -> Id {
        self.sockets.push(Socket::new(family, kind, host, owner));
        self.sockets.len() - 1
    }

    /// Two Unix sockets that are connected to each other, or the reading and the writing end of a pipe.
    pub fn open_pair(&mut self, kind: Kind, host: IpAddr, owner: usize) -> [Id; 2] {
        let [first, second] = [(); 2].map(|()| self.open(Family::Unix, kind, host, owner));
        for (id, peer) in [(first, second), (second, first)] {
            let socket = &mut self.sockets[id];
            socket.state = State::Connected;
            socket.peer = Some(peer);
            socket.remote = Some(Address::Unnamed);
        }
        if kind == Kind::Pipe {
            self.sockets[first].has_stopped_writing = true;
            self.sockets[second].has_nothing_to_come = true;
        }
        [first, second]
    }

    /// A stream fails with `WouldBlock` until it has an answer.
    pub fn connect(&mut self, id: Id, to: &Address) -> Result<()> {
        self.sockets[id].family.check(to)?;
        if self.sockets[id].kind == Kind::Datagram { self.choose_peer(id, to) } else { self.connect_stream(id, to) }
    }

    pub fn send(&mut self, id: Id, bytes: &[u8], to: Option<&Address>) -> Result<usize> {
        if self.sockets[id].kind == Kind::Datagram { self.send_datagram(id, bytes, to) } else { self.write(id, bytes) }
    }

    /// Returns a datagram whole, with its sender, and of a stream up to `most` bytes.
    pub fn receive(&mut self, id: Id, most: usize, reading: Reading) -> Result<(Vec<u8>, Option<Address>)> {
        match self.sockets[id].kind {
            Kind::Datagram => self.receive_datagram(id, reading),
            _ => Ok((self.read(id, most, reading)?, None)),
        }
    }

    pub fn close(&mut self, id: Id) {
        if self.sockets[id].state == State::Connected && self.sockets[id].inbox.is_empty() {
            self.stop_writing(id);
            self.unbind(id);
        } else {
            self.abort(id);
        }
        self.sockets[id].close();
        // A writer on the same host learns of it without sending anything.
        self.changed.extend(self.sockets[id].peer);
    }

    pub fn is_writable(&self, id: Id) -> bool {
        let socket = &self.sockets[id];
        match socket.state {
            State::Connecting | State::Listening => false,
            State::Connected if socket.kind != Kind::Datagram => self.has_lost_reader(id) || self.room(id) > 0,
            _ => true,
        }
    }

    pub fn next_event(&self) -> Time {
        self.events.first_key_value().map_or(Time::NEVER, |(&(time, _), _)| time)
    }

    /// Lets all that is due happen.
    pub fn catch_up(&mut self) {
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= self.now) {
            match next.remove() {
                Event::Segment(id) => self.carry_segment(id),
                Event::Datagram(datagram) => self.carry_datagram(datagram),
                Event::Refusal(id) if self.sockets[id].state == State::Connecting => self.fail(id, Error::Refused),
                Event::Refusal(_) => {}
                Event::GiveUp(id, since) => self.give_up(id, since),
            }
        }
    }

    fn schedule(&mut self, delay: Duration, event: Event) {
        self.events_made += 1;
        self.events.insert((self.now + delay, self.events_made), event);
    }

    fn schedule_arrival(&mut self, event: Event) {
        let nanoseconds = |latency: &Duration| (Time(0) + *latency).0;
        let latency = &self.conditions.latency;
        let delay = self.random.u64(nanoseconds(latency.start())..=nanoseconds(latency.end()));
        self.schedule(Duration::from_nanos(delay), event);
    }
}
