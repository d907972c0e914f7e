//! What the scheduler counts. Each P keeps its own counters, so that no fast path shares one.

use super::Scheduler;
use super::claim::Claim;
use super::processor::Processor;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

/// For what happens away from any P.
#[derive(Default)]
pub struct Counts {
    tally: Tally,
    pub handoffs: AtomicU64,
    pub retakes: AtomicU64,
    pub extra_machines: AtomicUsize,
}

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

    pub fn threads(&self) -> usize {
        self.idle.threads()
    }

    pub fn steals(&self) -> u64 {
        self.sum(|processor| processor.steals.get())
    }

    pub fn handoffs(&self) -> u64 {
        self.counts.handoffs.load(Relaxed)
    }

    /// Acquires the hand-offs that they were.
    pub fn retakes(&self) -> u64 {
        self.counts.retakes.load(Acquire)
    }

    pub fn parks(&self) -> u64 {
        self.sum(|processor| processor.parks.get())
    }

    pub fn idle_procs(&self) -> usize {
        self.idle.state().idle_processors()
    }

    pub fn queue_lengths(&self) -> Vec<usize> {
        let length = |processor: &Processor| processor.queue.len() + usize::from(processor.queue.has_next());
        self.processors().take(self.procs()).map(length).collect()
    }

    pub fn shared_queue_length(&self) -> usize {
        self.global.len() + self.lanes.len()
    }

    /// How many there are, and their bytes.
    pub fn stacks(&self) -> (usize, usize) {
        (self.fibers.count(), self.fibers.bytes())
    }

    pub(super) fn sum(&self, count: impl Fn(&Processor) -> u64) -> u64 {
        self.processors().map(count).sum()
    }
}
