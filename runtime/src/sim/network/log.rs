//! What has happened on the network, for reports.

use super::Address;
use crate::sys::time::Time;
use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// How many records are kept, of traffic and of the rest.
const LENGTH: usize = 10_000;

/// Traffic is kept apart, so that it does not push out the partition that explains it.
#[derive(Clone, Default)]
pub struct Log {
    traffic: VecDeque<Record>,
    faults: VecDeque<Record>,
    now: Time,
    step: u64,
    count: u64,
}

#[derive(Clone, Copy)]
pub struct Record {
    number: u64,
    pub time: Time,
    /// The number of the step that came next.
    pub step: u64,
    pub happening: Happening,
}

#[derive(Clone, Copy)]
pub enum Happening {
    Traffic { from: SocketAddr, to: SocketAddr, what: What },
    Partition(IpAddr, IpAddr),
    Healing(IpAddr, IpAddr),
    Resets(IpAddr, IpAddr),
    Start { host: IpAddr, goroutine: u64 },
    Crash(IpAddr),
}

#[derive(Clone, Copy)]
pub enum What {
    Connection,
    Refusal,
    Bytes(usize),
    End,
    Reset,
    HeldUp,
    Timeout,
    Datagram(usize),
    LostDatagram(usize),
}

impl Log {
    pub(super) fn set_clock(&mut self, now: Time, step: u64) {
        (self.now, self.step) = (now, step);
    }

    pub fn note(&mut self, happening: Happening) {
        let records = if matches!(happening, Happening::Traffic { .. }) { &mut self.traffic } else { &mut self.faults };
        if records.len() == LENGTH {
            records.pop_front();
        }
        self.count += 1;
        records.push_back(Record { number: self.count, time: self.now, step: self.step, happening });
    }

    pub(super) fn note_traffic(&mut self, from: &Address, to: &Address, what: What) {
        if let (&Address::Ip(from), &Address::Ip(to)) = (from, to) {
            self.note(Happening::Traffic { from, to, what });
        }
    }

    /// Up to `most` records of traffic and as many others, in order.
    pub fn last(&self, most: usize) -> Vec<Record> {
        let newest = [&self.traffic, &self.faults].map(|records| records.iter().rev().take(most).copied());
        let mut records = Vec::from_iter(newest.into_iter().flatten());
        records.sort_unstable_by_key(|record| record.number);
        records
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Traffic { from, to, what } => write!(f, "{from} > {to}: {what}"),
            Self::Partition(a, b) => write!(f, "a partition begins between {a} and {b}"),
            Self::Healing(a, b) => write!(f, "the partition between {a} and {b} heals"),
            Self::Resets(a, b) => write!(f, "the connections between {a} and {b} are reset"),
            Self::Start { host, goroutine } => write!(f, "host {host} starts, as goroutine {goroutine}"),
            Self::Crash(host) => write!(f, "host {host} crashes"),
        }
    }
}

impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Connection => f.write_str("connects"),
            Self::Refusal => f.write_str("is refused"),
            Self::Bytes(1) => f.write_str("1 byte arrives"),
            Self::Bytes(count) => write!(f, "{count} bytes arrive"),
            Self::End => f.write_str("the stream ends"),
            Self::Reset => f.write_str("a reset arrives"),
            Self::HeldUp => f.write_str("is held up by the partition"),
            Self::Timeout => f.write_str("times out"),
            Self::Datagram(length) => write!(f, "a datagram of length {length} arrives"),
            Self::LostDatagram(length) => write!(f, "a datagram of length {length} is lost"),
        }
    }
}
