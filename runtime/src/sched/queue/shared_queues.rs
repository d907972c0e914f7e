//! All the queues that every P takes goroutines from.

use super::global_queue::{GlobalQueue, pop};
use crate::sys::parking;
use crate::sys::sync::{CachePadded, Injector};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A shared queue other than the global one.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    High,
    Low,
    /// Goroutines of normal priority that a timer, a socket or a plain thread has woken.
    Woken,
    /// Goroutines of normal priority that have lost their P or their time slice in mid-run.
    Preempted,
    /// Sliced tasks that a socket has woken to begin a slice, such as a server's connections with new requests. `has`
    /// and `pop` treat them as a part of `Woken`.
    Fresh,
}

/// A fresh goroutine waits for this many of the other woken ones. Those are in mid-job, and ending their jobs first keeps
/// an overloaded server to the stacks and backend connections that its rate needs, and not one for each client.
const WOKEN_PER_FRESH: usize = 3;

pub struct SharedQueues<T> {
    /// What rings overflow with, and what is spawned or yields without a ring to go to.
    pub global: GlobalQueue<T>,
    others: [Injector<T>; 5],
    /// How many woken goroutines have gone ahead of the oldest fresh one. Ps may lose each other's counts.
    fresh_passed: CachePadded<AtomicUsize>,
    /// Counts the reasons for which a P must not take the fast path to its next goroutine: one for each item of high
    /// or low priority, and any that others add. It is a hint, and no wake-up depends on it.
    slow_path_reasons: CachePadded<AtomicUsize>,
}

impl<T> SharedQueues<T> {
    pub fn new() -> Self {
        let others = std::array::from_fn(|_| Injector::new());
        Self {
            global: GlobalQueue::new(),
            others,
            fresh_passed: CachePadded::default(),
            slow_path_reasons: CachePadded::default(),
        }
    }

    #[inline(always)]
    pub fn allow_fast_path(&self) -> bool {
        self.slow_path_reasons.load(Relaxed) == 0
    }

    pub fn add_slow_path_reason(&self) {
        self.slow_path_reasons.fetch_add(1, Relaxed);
    }

    pub fn remove_slow_path_reason(&self) {
        self.slow_path_reasons.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub fn has(&self, queue: Queue) -> bool {
        !self.others[queue as usize].is_empty()
            || queue == Queue::Woken && !self.others[Queue::Fresh as usize].is_empty()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.global.is_empty() && self.others.iter().all(Injector::is_empty)
    }

    pub fn len(&self) -> usize {
        self.global.len() + self.others.iter().map(Injector::len).sum::<usize>()
    }

    pub fn push(&self, queue: Queue, item: T) {
        if matches!(queue, Queue::High | Queue::Low) {
            self.add_slow_path_reason();
        }
        parking::forbid(|| self.others[queue as usize].push(item));
    }

    pub fn pop(&self, queue: Queue) -> Option<T> {
        if queue == Queue::Woken && self.has(Queue::Fresh) {
            return self.pop_woken_or_fresh();
        }
        let item = pop(&self.others[queue as usize])?;
        if matches!(queue, Queue::High | Queue::Low) {
            self.remove_slow_path_reason();
        }
        Some(item)
    }

    fn pop_woken_or_fresh(&self) -> Option<T> {
        let (woken, fresh) = (&self.others[Queue::Woken as usize], &self.others[Queue::Fresh as usize]);
        let passed = self.fresh_passed.load(Relaxed);
        if passed < WOKEN_PER_FRESH
            && let Some(item) = pop(woken)
        {
            self.fresh_passed.store(passed + 1, Relaxed);
            return Some(item);
        }
        if passed != 0 {
            self.fresh_passed.store(0, Relaxed);
        }
        pop(fresh).or_else(|| pop(woken))
    }
}
