//! A count of permits that is handed out in the order of `waiters`: the protocol under `Semaphore` and `RwLock`.
//!
//! While nobody waits, taking and giving are one atomic operation each. While `QUEUED` is set, only the holder of
//! the waiters' lock takes permits, and offers them to one waiter after another for as long as they suffice.

use super::waiters::{Answer, Guard, Waiter, Waiters, Woken};
use crate::chan::watch::Watch;
use crate::sched::worker;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicUsize, Ordering::*, back_off, const_fn, pause};
use crate::wait::{self, Timeout};

/// Changes only under the waiters' lock.
const QUEUED: usize = 1;
const PERMIT: usize = 2;

pub const MOST: usize = usize::MAX / 8;

pub struct Permits {
    state: AtomicUsize,
    /// Each waiter tells how many permits it wants.
    waiters: SpinLock<Waiters<usize>>,
}

impl Permits {
    const_fn! {
        pub fn new(count: usize) -> Self {
            Self { state: AtomicUsize::new(count * PERMIT), waiters: SpinLock::new(Waiters::new()) }
        }
    }

    pub fn available(&self) -> usize {
        self.state.load(Relaxed) / PERMIT
    }

    #[inline]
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
    #[inline]
    pub fn take(&self, count: usize, limit: Timeout) -> bool {
        self.try_take(count) || !limit.is_expired() && self.queue(count, limit, None)
    }

    /// The same, but it returns `false` once `cancellation` is ready.
    pub fn take_unless(&self, count: usize, cancellation: &Watch) -> bool {
        self.try_take(count) || self.queue(count, Timeout::NEVER, Some(cancellation))
    }

    fn is_queued(&self) -> bool {
        self.state.load(Relaxed) & QUEUED != 0
    }

    /// Once one caller queues, all must, and each turn costs a wake-up. That is worth a short spin to avoid.
    fn spin(&self, count: usize) -> bool {
        let mut rounds = (0..6).take_while(|_| !self.is_queued());
        worker::is_spinning_worthwhile()
            && rounds.any(|round| {
                pause(4 << round);
                self.try_take(count)
            })
    }

    #[cold]
    fn queue(&self, count: usize, limit: Timeout, cancellation: Option<&Watch>) -> bool {
        if self.spin(count) {
            return true;
        }
        let mut waiter = Waiter::new(&self.waiters, count, limit);
        waiter.cancellation = cancellation;
        let (mut waiters, mut woken) = (self.waiters.lock(), Woken::new());
        loop {
            if !self.is_queued() {
                self.state.fetch_or(QUEUED, Relaxed);
            }
            // This serves the caller too, if permits have come back or it goes before those that are queued.
            let serve = |waiters| {
                self.serve(waiters);
                drop(woken);
                true
            };
            let answer;
            // SAFETY: the guard is of the waiter's lock, and `serve` only releases it and wakes waiters.
            (answer, waiters, woken) = unsafe { waiter.wait(waiters, serve) };
            match answer {
                Answer::Reclaimed(permits) => _ = self.state.fetch_add(permits * PERMIT, Relaxed),
                Answer::TryAgain => {}
                Answer::Collected(_) | Answer::TimedOut | Answer::Killed => {
                    // The next waiter may want fewer permits, or have been passed over as stalled.
                    self.serve(waiters);
                    drop(woken);
                    if answer == Answer::Killed {
                        wait::unwind();
                    }
                    return answer != Answer::TimedOut;
                }
            }
        }
    }

    #[inline]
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
    fn serve(&self, mut waiters: Guard<usize>) {
        let mut woken = Woken::new();
        // Acquires from every `give`, and passes that on through the waiters' lock.
        let if_free = |&wanted: &usize| (wanted <= self.state.load(Acquire) / PERMIT).then_some(wanted);
        while let Some(permits) = waiters.offer(&mut woken, if_free) {
            self.state.fetch_sub(permits * PERMIT, Relaxed);
        }
        if self.is_queued() && waiters.is_empty() {
            self.state.fetch_and(!QUEUED, Relaxed);
        }
        drop(waiters);
        drop(woken);
    }
}
