//! Counts of goroutines' beginnings and ends. Each P keeps its own, and one more is for what happens away from any.

use super::Scheduler;
use super::claim::Claim;
use std::sync::atomic::{AtomicU64, Ordering::*};

#[derive(Default)]
pub struct Tally {
    pub spawned: Counter,
    pub ended: Counter,
    /// Sliced tasks that have gone to rest, and that have been got up.
    pub rested: Counter,
    pub roused: Counter,
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// For a counter that has one writer at a time, and so needs no read-modify-write.
    #[inline(always)]
    pub fn add_one(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

impl Scheduler {
    #[inline(always)]
    pub(super) fn count(&self, claim: Option<&Claim>, which: fn(&Tally) -> &Counter) {
        match claim {
            Some(claim) => which(&claim.processor.tally).add_one(),
            None => _ = which(&self.counts.tally).0.fetch_add(1, SeqCst),
        }
    }

    fn total(&self, which: fn(&Tally) -> &Counter) -> u64 {
        which(&self.counts.tally).get() + self.sum(|processor| which(&processor.tally).get())
    }

    pub fn spawned(&self) -> u64 {
        self.total(|tally| &tally.spawned)
    }

    /// Never too few: whatever is seen to have ended is then seen to have been spawned, and so are its children.
    pub fn goroutines(&self) -> usize {
        let ended = self.total(|tally| &tally.ended);
        (self.spawned() - ended) as usize
    }

    /// The same, less the sliced tasks that rest. One that is being killed or woken from outside may be missed.
    pub fn unfinished(&self) -> usize {
        let gone = self.total(|tally| &tally.ended) + self.total(|tally| &tally.rested);
        (self.spawned() + self.total(|tally| &tally.roused)).saturating_sub(gone) as usize
    }
}
