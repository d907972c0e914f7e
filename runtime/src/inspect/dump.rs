//! What every goroutine of a runtime is doing.

use crate::sched::roll::{self, Listing, Member, Seen};
use crate::sched::{Reason, Scheduler, State};
use crate::sys::clock;
use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::time::Duration;

/// What every goroutine of a runtime was doing. See [`Handle::dump`](crate::Handle::dump).
///
/// Its text has every [group](Self::groups), with as many of the different names in each as fit in a hundred lines.
#[derive(Clone)]
pub struct Dump {
    runtime: String,
    entries: Vec<Entry>,
}

impl Dump {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let (roll, now) = (scheduler.roll(), clock::now());
        let entries = roll.map(|seen| Entry { waited: seen.wait.map(|wait| now - wait.since), seen });
        Self { runtime: scheduler.name.clone(), entries: entries.collect() }
    }

    /// All of them, in the order of their ids.
    pub fn goroutines(&self) -> &[Entry] {
        &self.entries
    }

    /// The same goroutines, with those that are alike together, in the order of each group's lowest id.
    pub fn groups(&self) -> Vec<Group<'_>> {
        roll::group(&self.entries).into_iter().map(Group).collect()
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ending = ["s", ":", "s:"][self.entries.len().min(2)];
        write!(f, "runtime {:?} has {} goroutine{ending}", self.runtime, self.entries.len())?;
        Listing { members: &self.entries, most_groups: usize::MAX, lines: 100 }.fmt(f)
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Goroutines that were spawned at one place and were doing the same. Their names may differ.
#[derive(Clone, Debug)]
pub struct Group<'a>(Vec<&'a Entry>);

impl<'a> Group<'a> {
    /// One at least, in the order of their ids.
    pub fn goroutines(&self) -> &[&'a Entry] {
        &self.0
    }
}

/// One goroutine in a [`Dump`].
#[derive(Clone)]
pub struct Entry {
    pub(crate) seen: Seen,
    waited: Option<Duration>,
}

impl UnwindSafe for Entry {}
impl RefUnwindSafe for Entry {}

impl Entry {
    /// See [`Goroutine::id`](crate::Goroutine::id).
    pub fn id(&self) -> u64 {
        self.seen.record.id()
    }

    /// See [`Goroutine::name`](crate::Goroutine::name).
    pub fn name(&self) -> Option<&str> {
        self.seen.record.name()
    }

    /// Where in the source it was spawned.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.seen.record.site().expect("only a plain thread has no spawn site")
    }

    /// The id of the goroutine that spawned it, unless a plain thread did.
    pub fn parent(&self) -> Option<u64> {
        self.seen.record.label().parent()
    }

    /// What it was doing. Never [`State::Dead`].
    pub fn state(&self) -> State {
        self.seen.state
    }

    /// What it was waiting for, if it was [waiting](State::Waiting).
    pub fn reason(&self) -> Option<Reason> {
        self.seen.wait.map(|wait| wait.reason)
    }

    /// The call in which it was waiting.
    pub fn wait_site(&self) -> Option<&'static Location<'static>> {
        self.seen.wait.map(|wait| wait.site)
    }

    /// How long it had been parked there, to about a millisecond.
    pub fn waited(&self) -> Option<Duration> {
        self.waited
    }
}

impl Member for Entry {
    fn seen(&self) -> &Seen {
        &self.seen
    }

    fn write_line(&self, f: &mut fmt::Formatter, alike: &[&Self]) -> fmt::Result {
        write!(f, "{}", self.seen)?;
        if let Some(longest) = alike.iter().filter_map(|entry| entry.waited).max() {
            let bound = if alike.len() > 1 { "up to " } else { "" };
            write!(f, ", for {bound}{:.3} s", longest.as_secs_f64())?;
        }
        self.parent().map_or(Ok(()), |parent| write!(f, ", child of {parent}"))
    }
}

/// Its line in a dump.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_line(f, &[self])
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
