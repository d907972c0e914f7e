//! Where in the script each goroutine is. The runtime's reports name goroutines, but know only places in Rust.

use super::source::{Position, Source};
use super::value::lock;
use gmp::{Deadlock, Leftovers};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The notes of the live goroutines, by id.
#[derive(Default)]
pub struct Whereabouts(Mutex<HashMap<u64, Arc<Note>>>);

pub struct Note {
    /// The main goroutine has no `go`.
    started_at: Option<Position>,
    /// It is read only after its goroutine has parked, and the runtime's report of that orders the two.
    last_wait: AtomicUsize,
}

impl Note {
    pub fn waits_at(&self, at: Position) {
        self.last_wait.store(at, Relaxed);
    }
}

impl Whereabouts {
    pub fn arrive(&self, started_at: Option<Position>) -> Arc<Note> {
        let (id, note) = (gmp::current().id(), Arc::new(Note { started_at, last_wait: AtomicUsize::new(0) }));
        lock(&self.0).insert(id, note.clone());
        note
    }

    pub fn leave(&self) {
        let id = gmp::current().id();
        lock(&self.0).remove(&id);
    }

    pub fn describe_deadlock(&self, source: &Source, deadlock: &Deadlock) -> String {
        let ids = deadlock.goroutines().iter().map(|waiting| waiting.goroutine.id());
        let mut report = String::from("error: deadlock: every goroutine waits for ever\n");
        for ((started_at, at), count) in self.tally(ids, |note| (note.started_at, note.last_wait.load(Relaxed))) {
            let verb = if count == 1 { "waits" } else { "wait" };
            report += &source.point(at, &format!("{} {verb} here", who(source, started_at, count)));
        }
        report
    }

    pub fn describe_leftovers(&self, source: &Source, leftovers: &Leftovers) -> String {
        let ids = leftovers.goroutines().iter().map(|leftover| leftover.goroutine.id());
        let groups = self.tally(ids, |note| note.started_at).into_iter();
        groups.map(|(at, count)| format!("warning: {} did not stop in time\n", who(source, at, count))).collect()
    }

    /// Counts goroutines that are alike, since there may be a hundred thousand of them.
    fn tally<K: Ord>(&self, ids: impl Iterator<Item = u64>, key: fn(&Note) -> K) -> BTreeMap<K, usize> {
        let (notes, mut counts) = (lock(&self.0), BTreeMap::new());
        for note in ids.filter_map(|id| notes.get(&id)) {
            *counts.entry(key(note)).or_default() += 1;
        }
        counts
    }
}

fn who(source: &Source, started_at: Option<Position>, count: usize) -> String {
    match started_at {
        None => "the main goroutine".into(),
        Some(at) if count == 1 => format!("the goroutine started at {}", source.place(at)),
        Some(at) => format!("{count} goroutines started at {}", source.place(at)),
    }
}
