//! What the scheduler counts. Each P keeps its own counters, so that no fast path shares one.

use super::{Processor, ProcessorGuard, Scheduler};
use crate::sched::goroutine::{Task, Wakeup};
use crate::sys::sync::{self, Ordering::*};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// For what happens away from any P.
#[derive(Default)]
pub struct Stats {
    tasks: TaskCounts,
    pub handoffs: AtomicU64,
    /// The hand-offs that were not announced by `blocking`. Each releases its count in `handoffs`.
    pub retakes: AtomicU64,
    pub extra_threads: AtomicUsize,
}

/// These decide when a runtime has finished. Each addition releases what came before it to `Scheduler::total`.
#[derive(Default)]
pub struct TaskCounts {
    pub spawned: sync::AtomicU64,
    pub ended: sync::AtomicU64,
    /// How often sliced tasks have begun to rest, and have stopped resting.
    pub rested: sync::AtomicU64,
    pub resumed: sync::AtomicU64,
}

/// A figure for metrics and heuristics. It has one writer at a time, and so needs no read-modify-write.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub fn add_one(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Scheduler {
    #[inline(always)]
    pub fn count(&self, guard: Option<&ProcessorGuard>, which: fn(&TaskCounts) -> &sync::AtomicU64) {
        match guard.map(|guard| which(&guard.processor().tasks)) {
            Some(own) => own.store(own.load(Relaxed) + 1, Release),
            None => _ = which(&self.stats.tasks).fetch_add(1, Release),
        }
    }

    fn total(&self, which: fn(&TaskCounts) -> &sync::AtomicU64) -> u64 {
        which(&self.stats.tasks).load(Acquire) + self.sum(|processor| which(&processor.tasks).load(Acquire))
    }

    pub fn spawned(&self) -> u64 {
        self.total(|counts| &counts.spawned)
    }

    /// Never too few: whatever is seen to have ended is then seen to have been spawned, and so are its children.
    pub fn goroutines(&self) -> usize {
        let ended = self.total(|counts| &counts.ended);
        (self.spawned() - ended) as usize
    }

    /// The same, less the sliced tasks that rest. One that is being killed or woken from outside may be missed.
    pub fn unfinished(&self) -> usize {
        let gone = self.total(|counts| &counts.ended) + self.total(|counts| &counts.rested);
        (self.spawned() + self.total(|counts| &counts.resumed)).saturating_sub(gone) as usize
    }

    /// The first half of `Task::wake_sliced`, for a caller that cannot wake anybody yet.
    pub fn try_wake_sliced(task: &Task) -> Option<Wakeup> {
        let wakeup = task.request_slice()?;
        let address = task.scheduler_address().expect("a goroutine has a scheduler");
        // SAFETY: the scheduler lasts until the task has ended, which it cannot do before the wakeup is used.
        unsafe { address.cast::<Self>().as_ref() }.count(None, |counts| &counts.resumed);
        Some(wakeup)
    }

    pub fn sum(&self, count: impl Fn(&Processor) -> u64) -> u64 {
        self.processors().map(count).sum()
    }
}
