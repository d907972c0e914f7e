//! Recording who ran where and when, at no cost to the fast paths while nobody asks.
//!
//! Those paths already test two words, and a trace keeps both non-zero: the lanes' count, so that every choice of a
//! next goroutine takes the slow path; and the flags in each M's lease, so that every wake-up does.
//!
//! Each M writes to a log of its own. A run is open there from the moment its goroutine is chosen, and becomes an
//! event when it ends or its M's P changes. Nothing here holds a record, since letting go of one may need a claim.

use super::claim::Claim;
use super::machine::Machine;
use super::record::Record;
use super::{Scheduler, current, lease, monitor};
use crate::sys::clock;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Names are cut to this many bytes, so that a limit on events is one on memory.
const LONGEST_NAME: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Processor(usize),
    /// While it has no P.
    Machine(usize),
    /// Any waker that is not a goroutine of this scheduler.
    Outside,
}

pub struct Event {
    pub at: Time,
    pub track: Track,
    pub kind: Kind,
}

pub enum Kind {
    Run { who: Who, until: Time },
    Wake { woken: u64 },
    Steal { victim: usize },
    HandOff { machine: usize },
}

#[derive(Clone)]
pub struct Who {
    pub id: u64,
    pub name: Option<Box<str>>,
    pub site: Option<&'static Location<'static>>,
}

#[derive(Default)]
pub struct Log {
    open: Option<(Who, Track, Time)>,
    events: Vec<Event>,
}

#[derive(Default)]
pub struct Tracer {
    /// Held while a trace starts or stops.
    turning: Mutex<()>,
    limit: AtomicUsize,
    /// Those beyond the limit included.
    count: AtomicUsize,
    outside: Mutex<Log>,
}

impl Tracer {
    fn add(&self, log: &mut Log, at: Time, track: Track, kind: Kind) {
        if self.count.fetch_add(1, Relaxed) < self.limit.load(Relaxed) {
            log.events.push(Event { at, track, kind });
        }
    }

    /// Ends the open run, if there is one.
    fn close(&self, log: &mut Log, until: Time) {
        if let Some((who, track, at)) = log.open.take() {
            self.add(log, at, track, Kind::Run { who, until });
        }
    }

    /// The open run goes on, on another track.
    fn divert(&self, log: &mut Log, now: Time, track: Track) {
        let rest = log.open.as_ref().map(|(who, ..)| (who.clone(), track, now));
        self.close(log, now);
        log.open = rest;
    }
}

impl Log {
    fn begin(&mut self, goroutine: &Record, track: Track, now: Time) {
        let name = goroutine.name().map(|name| name[..name.floor_char_boundary(LONGEST_NAME)].into());
        self.open = Some((Who { id: goroutine.id(), name, site: goroutine.site() }, track, now));
    }
}

impl Scheduler {
    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.lanes.is_traced()
    }

    /// Returns `false` if a trace is under way.
    pub fn start_trace(&self, most_events: usize) -> bool {
        let _alone = self.tracer.turning.lock();
        if self.is_traced() {
            return false;
        }
        self.tracer.limit.store(most_events, Relaxed);
        self.tracer.count.store(0, Relaxed);
        self.lanes.set_traced(true);
        for processor in self.processors() {
            monitor::holder(processor).map(|machine| machine.lease.request(processor.index, lease::TRACE));
        }
        true
    }

    /// Returns the events in no order, and how many more there were.
    pub fn stop_trace(&self) -> (Vec<Event>, usize) {
        let _alone = self.tracer.turning.lock();
        self.lanes.set_traced(false);
        let machines = self.machines.lock();
        let logs = machines.iter().map(|machine| &machine.log).chain([&self.tracer.outside]);
        let logs = Vec::from_iter(logs.map(|log| {
            let mut log = log.lock();
            self.tracer.close(&mut log, clock::now());
            std::mem::take(&mut log.events)
        }));
        drop(machines);
        let events = Vec::from_iter(logs.into_iter().flatten());
        let dropped = self.tracer.count.load(Relaxed) - events.len();
        (events, dropped)
    }

    /// The test under the lock keeps anything from being written after `stop_trace` has emptied the log.
    #[inline(always)]
    fn write(&self, log: &Mutex<Log>, entry: impl FnOnce(&Tracer, &mut Log, Time)) {
        #[cold]
        #[inline(never)]
        fn locked(scheduler: &Scheduler, log: &Mutex<Log>, entry: impl FnOnce(&Tracer, &mut Log, Time)) {
            let mut log = log.lock();
            if scheduler.lanes.is_surely_traced() {
                entry(&scheduler.tracer, &mut log, clock::now());
            }
        }
        if self.is_traced() {
            locked(self, log, entry);
        }
    }

    /// For one without a claim, before it queues `woken`.
    #[inline(always)]
    pub(super) fn trace_wake(&self, woken: &Record) {
        if self.is_traced() {
            match current::machine_of(self) {
                Some(machine) => machine.trace_wake(woken),
                None => self.write(&self.tracer.outside, |tracer, log, now| {
                    tracer.add(log, now, Track::Outside, Kind::Wake { woken: woken.id() })
                }),
            }
        }
    }
}

impl Machine {
    #[inline(always)]
    fn write(&self, entry: impl FnOnce(&Tracer, &mut Log, Time)) {
        self.scheduler().write(&self.log, entry);
    }

    /// Only for the M itself.
    fn track(&self) -> Track {
        let processor = self.last_processor().index;
        if self.lease.holds(processor) { Track::Processor(processor) } else { Track::Machine(self.index) }
    }

    fn divert_entries(&self) {
        self.lease.request(self.last_processor().index, lease::TRACE);
    }

    /// The M has answered its lease, which lowered the flag. Its goroutine may have run since before the trace.
    #[inline(always)]
    pub(super) fn trace_entry(&self) {
        self.write(|_, log, now| {
            self.divert_entries();
            if let Some(me) = current::goroutine().filter(|_| log.open.is_none()) {
                log.begin(&me, self.track(), now);
            }
        });
    }

    /// Before it queues `woken`.
    #[inline(always)]
    pub(super) fn trace_wake(&self, woken: &Record) {
        self.write(|tracer, log, now| {
            if let Some(&(_, track, _)) = log.open.as_ref() {
                tracer.add(log, now, track, Kind::Wake { woken: woken.id() });
            }
        });
    }

    /// For home, which may have chosen `next` already, or been handed it.
    #[inline(always)]
    pub(super) fn trace_departure(&self, next: &Record) {
        self.write(|_, log, now| log.begin(next, self.track(), now));
    }

    /// A goroutine that has been chosen and then left for home has not run.
    #[inline(always)]
    pub(super) fn trace_homecoming(&self) {
        self.write(|tracer, log, now| {
            let handed = self.handed.take();
            if handed.is_some() {
                log.open = None
            } else {
                tracer.close(log, now)
            }
            self.handed.set(handed);
        });
    }

    #[inline(always)]
    pub(super) fn trace_adoption(&self) {
        self.write(|tracer, log, now| {
            self.divert_entries();
            tracer.divert(log, now, self.track());
        });
    }

    /// For the M or the monitor, before anyone else can have the P.
    #[inline(always)]
    pub(super) fn trace_hand_off(&self, processor: usize) {
        self.write(|tracer, log, now| {
            let track = Track::Processor(processor);
            if log.open.as_ref().is_some_and(|open| open.1 == track) {
                tracer.divert(log, now, Track::Machine(self.index));
            }
            tracer.add(log, now, track, Kind::HandOff { machine: self.index });
        });
    }
}

impl Claim {
    #[inline(always)]
    pub(super) fn trace_choice(&self, next: Option<&Record>) {
        self.machine.write(|tracer, log, now| {
            // An M that took its P just as the trace started may have been passed by.
            self.machine.divert_entries();
            tracer.close(log, now);
            next.into_iter().for_each(|next| log.begin(next, Track::Processor(self.processor.index), now));
        });
    }

    /// Counts a theft too.
    pub(super) fn note_steal(&self, victim: usize) {
        self.processor.steals.add_one();
        let track = Track::Processor(self.processor.index);
        self.machine.write(|tracer, log, now| tracer.add(log, now, track, Kind::Steal { victim }));
    }
}
