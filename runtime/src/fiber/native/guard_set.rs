//! Guards for kernels without markers: a bounded number of protected ranges, moved so that every running fiber has
//! one. A suspended fiber's stack does not grow, so it needs none.
//!
//! A guard goes from `BARE` to `IN_USE`, and from `SPARE` to `BARE`, only under the set's lock, which so puts the
//! system calls in order. Between `SPARE` and `IN_USE` it goes without the lock; the fiber's entry and an eviction
//! both start from `SPARE` by a compare-and-swap, so exactly one of them happens.

use crate::sys::sync::{Arc, AtomicU8, Mutex, Ordering::*};
use std::collections::VecDeque;
use std::io;

pub trait Protection {
    fn set(&self, guarded: bool) -> io::Result<()>;
}

const BARE: u8 = 0;
const SPARE: u8 = 1;
const IN_USE: u8 = 2;

pub struct Guard<P> {
    state: AtomicU8,
    range: P,
}

impl<P: Protection> Guard<P> {
    pub fn new(range: P) -> Arc<Self> {
        Arc::new(Self { state: AtomicU8::new(BARE), range })
    }

    /// The fiber has stopped running.
    pub fn leave(&self) {
        self.state.store(SPARE, Release);
    }

    /// Under the set's lock. Returns `false` if the guard is in use.
    fn take_down(&self) -> bool {
        let was = self.state.compare_exchange(SPARE, BARE, Acquire, Relaxed);
        if was.is_ok() {
            // This joins mappings. Should it fail even so, a guard stays where it does no harm.
            _ = self.range.set(false);
        }
        was != Err(IN_USE)
    }
}

pub struct GuardSet<P> {
    limit: usize,
    /// Oldest first. Removed guards stay listed, `BARE`, until their turn comes.
    guards: Mutex<VecDeque<Arc<Guard<P>>>>,
}

impl<P: Protection> GuardSet<P> {
    pub fn new(limit: usize) -> Self {
        Self { limit, guards: Mutex::new(VecDeque::new()) }
    }

    /// The fiber is about to run. If all listed guards are in use, the limit gives way.
    pub fn enter(&self, guard: &Arc<Guard<P>>) -> io::Result<()> {
        if guard.state.compare_exchange(SPARE, IN_USE, Acquire, Relaxed).is_ok() {
            return Ok(());
        }
        let mut guards = self.guards.lock();
        while guards.len() >= self.limit && evict(&mut guards) {}
        while let Err(error) = guard.range.set(true) {
            if !evict(&mut guards) {
                return Err(error);
            }
        }
        guard.state.store(IN_USE, Relaxed);
        guards.push_back(guard.clone());
        Ok(())
    }

    /// The fiber has ended. The set does not touch its range again.
    pub fn remove(&self, guard: &Guard<P>) {
        let _in_order = self.guards.lock();
        guard.take_down();
    }
}

fn evict<P: Protection>(guards: &mut VecDeque<Arc<Guard<P>>>) -> bool {
    let oldest_spare = guards.iter().position(|guard| guard.take_down());
    oldest_spare.and_then(|index| guards.remove(index)).is_some()
}
