//! Recording who ran where and when, as the scheduler's observer.
//!
//! Each M has a log of its own. A run is open there from the moment its goroutine is picked, and becomes an event when it
//! ends or its M's P changes.

use crate::sched::shared::Machine;
use crate::sched::shared::seams::{self, Observer};
use crate::sched::{Scheduler, Task, current};
use crate::sys::clock;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::*};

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
struct Log {
    open: Option<(Who, Track, Time)>,
    events: Vec<Event>,
}

impl Log {
    fn begin(&mut self, goroutine: &Task, track: Track, now: Time) {
        let name = goroutine.name().map(|name| name[..name.floor_char_boundary(LONGEST_NAME)].into());
        self.open = Some((Who { id: goroutine.id(), name, site: goroutine.site() }, track, now));
    }
}

#[derive(Default)]
struct Recorder {
    /// Held while a trace starts or stops.
    switching: Mutex<()>,
    /// The most events to keep. It is zero between traces.
    limit: AtomicUsize,
    /// Those beyond the limit included.
    count: AtomicUsize,
    /// The first is for wakers outside the runtime, and the others are by M.
    logs: boxcar::Vec<Mutex<Log>>,
    growing: Mutex<()>,
}

/// Returns `false` if a trace is under way.
pub fn start(scheduler: &Scheduler, most_events: usize) -> bool {
    let recorder: &Recorder = scheduler.observer_as();
    let _alone = recorder.switching.lock();
    if scheduler.is_observed() {
        return false;
    }
    recorder.count.store(0, Relaxed);
    recorder.limit.store(most_events, Release);
    scheduler.set_observed(true);
    true
}

/// Returns the events in no order, and how many more there were.
pub fn stop(scheduler: &Scheduler) -> (Vec<Event>, usize) {
    let recorder: &Recorder = scheduler.observer_as();
    let _alone = recorder.switching.lock();
    scheduler.set_observed(false);
    let (limit, mut events) = (recorder.limit.swap(0, Relaxed), Vec::new());
    // A log that is added after this sees that the trace has stopped.
    let _growing = recorder.growing.lock();
    for (_, log) in &recorder.logs {
        let mut entry = Entry { recorder, limit, log: &mut log.lock(), now: clock::now() };
        entry.close();
        events.append(&mut std::mem::take(&mut entry.log.events));
    }
    let dropped = recorder.count.load(Relaxed) - events.len();
    (events, dropped)
}

/// The right to write to one log.
struct Entry<'a> {
    recorder: &'a Recorder,
    limit: usize,
    log: &'a mut Log,
    now: Time,
}

impl Entry<'_> {
    fn add(&mut self, at: Time, track: Track, kind: Kind) {
        if self.recorder.count.fetch_add(1, Relaxed) < self.limit {
            self.log.events.push(Event { at, track, kind });
        }
    }

    /// Ends the open run, if there is one.
    fn close(&mut self) {
        if let Some((who, track, at)) = self.log.open.take() {
            self.add(at, track, Kind::Run { who, until: self.now });
        }
    }

    /// The open run goes on, on another track.
    fn divert(&mut self, track: Track) {
        let rest = self.log.open.as_ref().map(|(who, ..)| (who.clone(), track, self.now));
        self.close();
        self.log.open = rest;
    }

    /// The calling goroutine may have run since before the trace.
    fn open_for_caller(&mut self, track: Track) {
        if let Some(me) = current::goroutine().filter(|_| self.log.open.is_none()) {
            self.log.begin(&me, track, self.now);
        }
    }

    fn write(&mut self, machine: &Machine, event: seams::Event) {
        let without_processor = Track::Machine(machine.index);
        let (track, now) = (machine.lease.processor().map_or(without_processor, Track::Processor), self.now);
        let open_track = self.log.open.as_ref().map(|&(_, track, _)| track);
        match event {
            seams::Event::Entered => self.open_for_caller(track),
            seams::Event::Woke(woken) => {
                self.open_for_caller(track);
                if let Some(&(_, track, _)) = self.log.open.as_ref() {
                    self.add(now, track, Kind::Wake { woken: woken.id() });
                }
            }
            seams::Event::Picked(next) => {
                self.close();
                if let Some(next) = next {
                    self.log.begin(next, track, now);
                }
            }
            seams::Event::Resuming(next) => self.log.begin(next, track, now),
            seams::Event::Returned { has_run: true } => self.close(),
            seams::Event::Returned { has_run: false } => self.log.open = None,
            seams::Event::Acquired { processor } => self.divert(Track::Processor(processor)),
            seams::Event::HandedOff { processor } => {
                if open_track == Some(Track::Processor(processor)) {
                    self.divert(without_processor);
                }
                self.add(now, Track::Processor(processor), Kind::HandOff { machine: machine.index });
            }
            seams::Event::Stole { victim } => self.add(now, track, Kind::Steal { victim }),
        }
    }
}

impl Observer for Recorder {
    fn observe(&self, machine: Option<&Machine>, event: seams::Event) {
        let index = machine.map_or(0, |machine| machine.index + 1);
        if self.logs.get(index).is_none() {
            let _growing = self.growing.lock();
            (self.logs.count()..=index).for_each(|_| _ = self.logs.push(Mutex::default()));
        }
        let mut log = self.logs[index].lock();
        // Read under the lock, so that nothing is written after `stop` has emptied the log.
        let limit @ 1.. = self.limit.load(Acquire) else { return };
        let mut entry = Entry { recorder: self, limit, log: &mut log, now: clock::now() };
        match (machine, event) {
            (Some(machine), event) => entry.write(machine, event),
            (None, seams::Event::Woke(woken)) => entry.add(entry.now, Track::Outside, Kind::Wake { woken: woken.id() }),
            (None, _) => {}
        }
    }
}
