//! The queues of goroutines whose priority is not normal.
//!
//! All Ps share them, so an urgent goroutine never sits behind one busy P while another takes ordinary work. While
//! they are empty, a switch only reads one word that nobody writes.

use super::claim::Claim;
use super::global_queue::{Batch, GlobalQueue};
use super::priority::{Priority, Shares};
use super::record::Runnable;
use crate::sys::sync::{AtomicUsize, CachePadded, Ordering::*};

/// In `waiting`, where it sends every choice by the slow path.
const TRACED: usize = 1 << (usize::BITS - 1);

pub struct Lanes {
    /// Never too few. A push is ordered against a sleeper as the global queue's is.
    waiting: CachePadded<AtomicUsize>,
    /// Low, then high.
    queues: [GlobalQueue<Runnable>; 2],
}

impl Lanes {
    pub fn new() -> Self {
        Self { waiting: CachePadded::default(), queues: [GlobalQueue::new(), GlobalQueue::new()] }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.waiting.load(Relaxed) & !TRACED
    }

    /// Whether the lanes are empty and no trace is under way.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.waiting.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.waiting.load(Relaxed) & TRACED != 0
    }

    /// Acquires what came before `set_traced`.
    pub fn is_surely_traced(&self) -> bool {
        self.waiting.load(Acquire) & TRACED != 0
    }

    pub fn set_traced(&self, is_traced: bool) {
        _ = if is_traced { self.waiting.fetch_or(TRACED, Release) } else { self.waiting.fetch_and(!TRACED, Release) };
    }

    fn queue(&self, priority: Priority) -> &GlobalQueue<Runnable> {
        &self.queues[usize::from(priority == Priority::High)]
    }

    pub fn has(&self, priority: Priority) -> bool {
        self.len() > 0 && !self.queue(priority).is_empty()
    }

    pub fn push(&self, runnable: Runnable) {
        self.waiting.fetch_add(1, Relaxed);
        self.queue(runnable.class.priority()).push(Batch::one(runnable));
    }

    pub fn pop(&self, priority: Priority) -> Option<Runnable> {
        self.queue(priority).pop()?.next().inspect(|_| _ = self.waiting.fetch_sub(1, Relaxed))
    }
}

impl Claim {
    /// The same as `next`, while the lanes are not quiet.
    #[inline(never)]
    pub fn next_slowly(&mut self) -> Option<Runnable> {
        let next = if self.scheduler().lanes.len() > 0 { self.next_by_priority() } else { self.next_normal() };
        self.trace_choice(next.as_deref());
        next
    }

    #[inline(always)]
    fn next_by_priority(&mut self) -> Option<Runnable> {
        let (lanes, switch) = (&self.scheduler().lanes, self.processor.switches.get());
        let (mut shares, last_switch) = std::mem::take(&mut self.local().shares);
        if last_switch + 1 != switch {
            // The lanes have been empty in between, and so nobody has been passed over.
            shares = Shares::default();
        }
        let next = shares.choose(|level| match level {
            Priority::Normal => self.next_normal().or_else(|| lanes.has(Priority::Low).then(|| self.scrape())?),
            _ => lanes.pop(level).inspect(|_| self.begin_slice()),
        });
        self.local().shares = (shares, switch);
        next
    }

    /// Any normal work at all, which must come before low.
    fn scrape(&mut self) -> Option<Runnable> {
        self.poll_if_neglected();
        let own = self.queue().pop().or_else(|| self.fire_own_timers());
        own.or_else(|| {
            let mut victims = self.scheduler().processors();
            victims.find_map(|victim| self.queue().steal_half(&victim.queue).inspect(|_| self.note_steal(victim.index)))
        })
    }
}
