//! Locks that a simulation shares with threads outside it, such as stdout's, or a `LazyLock` that another test is filling.
//!
//! A futex does not say who holds the lock. If an outside thread does, the goroutine must block its thread until that lets
//! go, for any other step meanwhile would change the run. If a goroutine does, blocking is no use. So a wait on a *static*
//! word first blocks for a while, and the process remembers for each such word what came of that. Most are only ever
//! held outside, or only inside. A wait on any other word blocks only while a thread is alive that the run has started.
//!
//! If that was too short, the goroutine parks. Before the clock moves or a deadlock is reported, the director looks for
//! words that have changed without a wake, and wakes their waiters. The run may then differ, but it does not fail.

use super::{Library, Run};
use crate::sched::Outcome;
use crate::sim::run::Timers;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::{clock, kernel, library};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// For how long a wait blocks, if the word may well be held outside, if it has been held on both sides, and if only inside.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_IF_SHARED: Duration = Duration::from_millis(10);
const PATIENCE_IF_INSIDE: Duration = Duration::from_micros(100);
/// For how long the director waits for a word that has outlasted the first of those, and for any word at a deadlock.
const LAST_PATIENCE: Duration = Duration::from_secs(4);
pub const PATIENCE_AT_DEADLOCK: Duration = Duration::from_millis(200);

/// What is known of a static word.
#[derive(Clone, Copy, Default)]
struct Record {
    has_been_inside: bool,
    has_been_outside: bool,
}

static RECORDS: Mutex<BTreeMap<usize, Record>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Outsiders {
    /// The recorded words that looked like a held mutex when the run began.
    held_at_start: Mutex<BTreeSet<usize>>,
    /// A wait in this run has outlasted its patience with a thread that the run has started.
    is_tired_of_threads: AtomicBool,
    /// Counts the short sleeps of a patient wait, so that the supervisor does not take it for a stuck one.
    pauses: AtomicU64,
}

/// A goroutine has woken another at this address.
pub fn note_inside(address: usize) {
    if let Some(record) = RECORDS.lock().get_mut(&address) {
        record.has_been_inside = true;
    }
}

fn note_outside(address: usize) {
    if let Some(record) = RECORDS.lock().get_mut(&address) {
        record.has_been_outside = true;
    }
}

impl Outsiders {
    pub fn reset(&self) {
        // SAFETY: only the addresses of static futex words are recorded.
        let word = |address| unsafe { &*std::ptr::with_exposed_provenance::<AtomicU32>(address) }.load(Relaxed);
        let held = RECORDS.lock().keys().copied().filter(|&address| matches!(word(address), 1 | 2)).collect();
        *self.held_at_start.lock() = held;
        self.is_tired_of_threads.store(false, Relaxed);
    }

    /// Blocks the thread until `is_over`, and returns `false` if that takes longer than `patience`.
    pub(super) fn block_until(&self, patience: Duration, mut is_over: impl FnMut() -> bool) -> bool {
        let (start, mut pause) = (clock::real_now(), Duration::from_micros(20));
        while !is_over() {
            if clock::real_now() - start >= patience {
                return false;
            }
            kernel::sleep(pause);
            pause = Duration::from_millis(2).min(2 * pause);
            self.pauses.fetch_add(1, Relaxed);
        }
        true
    }

    fn patience_with_static(&self, address: usize) -> Duration {
        let was_held = self.held_at_start.lock().remove(&address);
        let mut records = RECORDS.lock();
        match *records.entry(address).or_default() {
            _ if was_held => PATIENCE,
            Record { has_been_inside: false, .. } => PATIENCE,
            Record { has_been_outside: true, .. } => PATIENCE_IF_SHARED,
            _ => PATIENCE_IF_INSIDE,
        }
    }
}

impl Run<'_> {
    /// For a goroutine that is about to park on `word`. Blocks the thread for as long as an outside thread is likely to
    /// change it.
    pub(super) fn is_changed_from_outside(self, word: &AtomicU32, expected: u32, deadline: Time) -> bool {
        let (Library { outsiders, threads, .. }, address) = (self.library(), word.as_ptr().expose_provenance());
        let has_changed = || word.load(Relaxed) != expected;
        if threads.is_any_of_this_run() && !outsiders.is_tired_of_threads.load(Relaxed) {
            let is_over = outsiders.block_until(PATIENCE, || has_changed() || !threads.is_any_of_this_run());
            outsiders.is_tired_of_threads.store(!is_over, Relaxed);
        }
        // No lock of std's has a timeout.
        if deadline == Time::NEVER
            && library::contains(word.as_ptr().cast())
            && outsiders.block_until(outsiders.patience_with_static(address), has_changed)
        {
            note_outside(address);
            return true;
        }
        has_changed()
    }
}

impl Library {
    /// For the director, when no goroutine is ready. Returns whether it has woken one.
    pub fn notice_outside_wakes(&self, timers: Timers) -> bool {
        let addresses = Vec::from_iter(self.futexes.lock().waiters.iter().map(|waiter| waiter.address));
        if addresses.is_empty() {
            return false;
        }
        let is_in_doubt = |address: &usize| RECORDS.lock().get(address).is_some_and(|record| !record.has_been_inside);
        let patience = match timers {
            _ if addresses.iter().any(is_in_doubt) => LAST_PATIENCE,
            Timers::None => PATIENCE_AT_DEADLOCK,
            Timers::Some => Duration::ZERO,
        };
        let has_woken = self.outsiders.block_until(patience, || self.wake_where_changed());
        if !has_woken {
            addresses.into_iter().for_each(note_inside);
        }
        has_woken
    }

    fn wake_where_changed(&self) -> bool {
        let futexes = self.futexes.lock();
        let changed = futexes.waiters.iter().filter(|waiter| waiter.has_word_changed());
        let woken = Vec::from_iter(changed.filter_map(|waiter| waiter.task.try_wake(Outcome::WOKEN)));
        drop(futexes);
        let has_woken = !woken.is_empty();
        for wakeup in woken {
            wakeup.ready();
        }
        has_woken
    }

    pub fn pauses(&self) -> u64 {
        self.outsiders.pauses.load(Relaxed)
    }
}
