//! A processor (P): the right to run goroutines, and all that running them needs without touching a shared line.

use super::fibers::FiberCache;
use super::stats::{Counter, TaskCounts};
use crate::sched::goroutine::task_slab::TaskCache;
use crate::sched::goroutine::{Alarm, Runnable};
use crate::sched::idle::Numbered;
use crate::sched::queue::priority::Aging;
use crate::sched::queue::run_queue::RunQueue;
use crate::sched::queue::timers::Timers;
use crate::sys::sync::{Arc, AtomicUsize, CachePadded, UnsafeCell};
use crate::sys::time::Time;
use std::sync::atomic::{self, Ordering::Relaxed};
use std::time::Duration;

pub(super) const NOBODY: usize = usize::MAX;

/// The part of a P that any thread may look at. That is on other cache lines than what only its owner uses.
#[repr(C, align(128))]
pub struct Processor {
    /// Counts the choices of a next goroutine. While it stands still, one goroutine is keeping the P.
    pub switches: Counter,
    pub queue: RunQueue<Runnable>,
    pub timers: CachePadded<Timers<Alarm>>,
    /// The latest time for which a goroutine of high priority has set one of those timers.
    pub last_urgent_timer: atomic::AtomicU64,
    pub index: usize,
    /// The number of the M that took the P last. That M may have lost it since, which its lease tells.
    pub(super) holder: AtomicUsize,
    /// See [`Processor::lender`]. Only the P's owner writes it.
    lender: atomic::AtomicUsize,
    pub(super) tasks: TaskCounts,
    pub steals: Counter,
    pub(super) local: UnsafeCell<Local>,
    pub parks: Counter,
}

// SAFETY: only the P's owner reaches `local`. The lease and the idle lists order each owner after the last.
unsafe impl Sync for Processor {}
// SAFETY: nothing in it is tied to a thread.
unsafe impl Send for Processor {}

impl Processor {
    /// The M that the P was taken from for a moment, and that gets it back once the urgent work is done.
    pub fn lender(&self) -> Option<usize> {
        Some(self.lender.load(Relaxed)).filter(|&machine| machine != NOBODY)
    }

    pub fn set_lender(&self, machine: Option<usize>) {
        self.lender.store(machine.unwrap_or(NOBODY), Relaxed);
    }
}

/// The part of a P that only its owner uses.
#[derive(Default)]
pub struct Local {
    pub pick: PickState,
    pub tasks: TaskCache,
    pub fibers: FiberCache,
    pub steal: StealState,
    pub prefetched: Prefetched,
}

/// About how many of the goroutines that are to run next `policy::look_ahead` has prefetched.
#[derive(Default)]
pub struct Prefetched {
    /// At the front of the ring: one line of each page, and all lines.
    pub pages_in_ring: usize,
    pub lines_in_ring: usize,
    /// Among the due timers.
    pub in_timers: usize,
}

/// What `policy::pick` remembers.
#[derive(Default)]
pub struct PickState {
    /// How many more goroutines the P may take from its own queue before it looks at the clock.
    pub until_review: u32,
    /// The same for woken goroutines. One of the two is zero.
    pub woken_until_review: u32,
    /// Whether a goroutine has left the front of the ring since the last review.
    pub has_ring_moved: bool,
    pub last_review: Time,
    /// How much longer the ring may wait for `runnext`, and since when the global queue has waited for both.
    pub runnext_time: Duration,
    pub global_waits_since: Time,
    /// The ring's mark when goroutines from the global queue last joined a long ring.
    pub admitted_mark: u64,
    /// Whether recursion has added to `runnext_time` since it last ran out.
    pub has_recursed: bool,
    /// How much more time each source has had than the one that had least, and which source has the P now.
    pub leads: [Duration; 3],
    pub source: usize,
    /// When the last woken goroutine's turn ends, and the address of the `runnext` that has no share in that turn.
    pub woken_turn_end: Time,
    pub earlier_next: usize,
    /// Which level of priority is due.
    pub aging: Aging,
    pub flood: Flood,
    /// When a loan of the P becomes final.
    pub loan_end: Time,
}

impl PickState {
    pub fn ask_for_review(&mut self) {
        (self.until_review, self.woken_until_review) = (0, 0);
    }
}

/// The last run of a goroutine in which new ones overflowed the ring.
#[derive(Default)]
pub struct Flood {
    /// The P's count of switches during that run.
    pub switches: u64,
    /// How many more goroutines the run may spill before its slice ends.
    pub allowance: usize,
}

/// What `policy::steal` remembers. The intervals are zero until the first search.
#[derive(Default)]
pub struct StealState {
    /// What each P looked like at the last look.
    pub sightings: Vec<Sighting>,
    pub last_look: Time,
    pub look_interval: Duration,
    pub last_steal: Option<Time>,
    pub is_backing_off: bool,
    pub next_trial: Time,
    pub trial_interval: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Sighting {
    pub switches: u64,
    pub ring_mark: u64,
}

/// The ownership of a P. There is one for each P, except while an M's lease stands in for it.
#[must_use]
pub struct OwnedProcessor(Arc<Processor>);

impl OwnedProcessor {
    pub(super) fn new(index: usize) -> Self {
        Self(Arc::new(Processor {
            switches: Counter::default(),
            queue: RunQueue::new(),
            timers: CachePadded::new(Timers::new()),
            index,
            holder: AtomicUsize::new(NOBODY),
            last_urgent_timer: Default::default(),
            lender: NOBODY.into(),
            tasks: TaskCounts::default(),
            steals: Counter::default(),
            local: UnsafeCell::default(),
            parks: Counter::default(),
        }))
    }

    /// # Safety
    /// The caller has just ended the lease that held this P.
    pub(super) unsafe fn from_lease(processor: &Arc<Processor>) -> Self {
        Self(processor.clone())
    }

    pub fn processor(&self) -> &Arc<Processor> {
        &self.0
    }

    pub fn local(&mut self) -> &mut Local {
        // SAFETY: this is the P's only owner, and is borrowed exclusively.
        self.0.local.with_mut(|local| unsafe { &mut *local })
    }
}

impl Numbered for OwnedProcessor {
    fn index(&self) -> usize {
        self.0.index
    }
}
