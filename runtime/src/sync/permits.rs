//! A count of permits that is handed out in order of arrival: the protocol under `Semaphore` and `RwLock`.
//!
//! While nobody waits, taking and giving are one atomic operation each. While `QUEUED` is set, only the holder of
//! the queue's lock takes permits, and gives them to waiters from the front for as long as they suffice.

use crate::sched::{Outcome, running};
use crate::sys::spin_lock::{SpinGuard, SpinLock};
use crate::sys::sync::{AtomicUsize, Ordering::*, back_off, const_fn, pause};
use crate::wait::queue::{Queue, WaitEntry, WakeList};
use crate::wait::{self, Timeout};

/// Changes only under the queue's lock.
const QUEUED: usize = 1;
const PERMIT: usize = 2;

pub const MOST: usize = usize::MAX / 8;

pub struct Permits {
    state: AtomicUsize,
    /// Each with how many it wants.
    waiters: SpinLock<Queue<usize>>,
}

impl Permits {
    const_fn! {
        pub fn new(count: usize) -> Self {
            Self { state: AtomicUsize::new(count * PERMIT), waiters: SpinLock::new(Queue::new()) }
        }
    }

    pub fn available(&self) -> usize {
        self.state.load(Relaxed) / PERMIT
    }

    #[inline(always)]
    fn try_take(&self, count: usize) -> bool {
        loop {
            let state = self.state.load(Relaxed);
            let Some(rest) = state.checked_sub(count * PERMIT).filter(|_| state & QUEUED == 0) else { return false };
            if self.state.compare_exchange(state, rest, Acquire, Relaxed).is_ok() {
                return true;
            }
            // Readers on two processors get far more done in long turns than by passing the count to and fro.
            back_off(128);
        }
    }

    /// Returns `false` at the limit. Unwinds, with no permit, if the caller is killed.
    #[inline(always)]
    pub fn take(&self, count: usize, limit: Timeout) -> bool {
        self.try_take(count) || !limit.is_expired() && self.queue(count, limit)
    }

    #[cold]
    fn queue(&self, count: usize, limit: Timeout) -> bool {
        // Once anyone queues, everyone must, and each turn costs a wake-up. That is worth some trouble to avoid.
        let mut rounds = (0..6).take_while(|_| self.state.load(Relaxed) & QUEUED == 0);
        if running::is_spinning_worthwhile() && rounds.any(|round| (pause(4 << round), self.try_take(count)).1) {
            return true;
        }
        let waiters = self.waiters.lock();
        let take_or_queue = |state: usize| match state.checked_sub(count * PERMIT) {
            Some(rest) if state & QUEUED == 0 => Some(rest),
            _ => Some(state | QUEUED),
        };
        let (Ok(before) | Err(before)) = self.state.fetch_update(Acquire, Relaxed, take_or_queue);
        if before & QUEUED == 0 && before >= count * PERMIT {
            return true;
        }
        let outcome = WaitEntry { lock: &self.waiters, queue: |queue| queue }.wait(waiters, count, limit);
        if outcome != Outcome::WOKEN {
            // Those behind it may want fewer.
            self.serve(self.waiters.lock());
        }
        if outcome == Outcome::KILLED {
            wait::unwind();
        }
        outcome == Outcome::WOKEN
    }

    #[inline(always)]
    pub fn give(&self, count: usize) {
        if self.state.fetch_add(count * PERMIT, Release) & QUEUED != 0 {
            self.serve(self.waiters.lock());
        }
    }

    /// Gives permits that were never taken, unless there would then be more than `MOST`.
    pub fn add(&self, count: usize) -> bool {
        let add = |state: usize| (count <= MOST.saturating_sub(state / PERMIT)).then(|| state + count * PERMIT);
        self.state.fetch_update(Release, Relaxed, add).inspect(|_| self.serve(self.waiters.lock())).is_ok()
    }

    #[cold]
    fn serve(&self, mut waiters: SpinGuard<Queue<usize>>) {
        let mut served = WakeList::new();
        // Acquires from every `give`, and passes that on with the wake-up.
        while let Some(first) = waiters.pop_if(|&wanted| wanted <= self.state.load(Acquire) / PERMIT) {
            self.state.fetch_sub(*first * PERMIT, Relaxed);
            served.add(Some(first));
        }
        if waiters.is_empty() {
            self.state.fetch_and(!QUEUED, Relaxed);
        }
        drop((waiters, served));
    }
}
