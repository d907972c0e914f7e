//! The mutex's protocol.
//!
//! **Barging, with Go's starvation rule.** An unlock frees the lock and wakes one waiter, who then competes with
//! newcomers. That keeps a busy lock on one processor. A waiter that has lost for over a millisecond sets `STARVING`,
//! and then each unlock hands the lock to the first waiter, until that is the last or has waited less.
//!
//! **One waiter in flight.** `WAKE` asks the next unlock to wake someone, and is cleared when it does. From then on
//! the woken waiter answers for the queue: it sets `WAKE` again when it gets the lock or goes back to waiting.
//!
//! **Locking by a plain store.** `locked` is set only under the queue's lock, which costs one atomic operation, or
//! none while a single thread uses it (`sys/biased_lock.rs`).
//!
//! **Unlocking by a plain store.** An unlock stores `locked` and then reads `flags`; a waiter sets `flags` and then
//! reads `locked`. That takes a full fence on each side. But after a long streak in which nobody waited, the holder
//! clears `FENCED`, and unlocks use the light barrier. The waiter who sets `FENCED` again pays for the heavy barrier,
//! which the streak has more than earned.

use crate::sched::{Outcome, current, running};
use crate::sys::biased_lock::BiasedLock;
use crate::sys::spin_lock::SpinGuard;
use crate::sys::sync::{AtomicBool, AtomicU8, AtomicU32, Ordering::*, QUIET_STREAK, back_off, const_fn, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock};
use crate::wait::queue::{End, Lock, Node, Queue, WaitEntry};
use crate::wait::{self, Timeout};
use std::cell::Cell;
use std::time::Duration;

/// Unlocks take a full fence.
const FENCED: u8 = 1;
/// These two change only under the queue's lock.
const WAKE: u8 = 2;
const STARVING: u8 = 4;

const STARVATION: Duration = Duration::from_millis(1);

pub struct RawMutex {
    locked: AtomicBool,
    flags: AtomicU8,
    /// Unlocks since someone last waited. Only the holder uses it.
    streak: AtomicU32,
    waiters: Waiters,
}

struct Waiters(BiasedLock<Queue<Waiting>>);

impl Lock for Waiters {
    type State = Queue<Waiting>;

    #[inline(always)]
    fn lock(&self) -> SpinGuard<'_, Queue<Waiting>> {
        // SAFETY: an M's seat goes with the M, and nothing switches or takes another biased lock under this one.
        unsafe { self.0.lock(current::seat(), |_| ()) }
    }
}

struct Waiting {
    since: Time,
    was_handed_lock: Cell<bool>,
}

impl RawMutex {
    const_fn! {
        pub fn new() -> Self {
            Self {
                locked: AtomicBool::new(false),
                flags: AtomicU8::new(FENCED),
                streak: AtomicU32::new(0),
                waiters: Waiters(BiasedLock::new(Queue::new())),
            }
        }
    }

    #[inline(always)]
    fn take(&self, _alone: SpinGuard<Queue<Waiting>>) -> bool {
        (!self.locked.load(Acquire)).then(|| self.locked.store(true, Relaxed)).is_some()
    }

    /// It also fails if someone else is just then trying, and so leaves the backing off to `spin`.
    #[inline(always)]
    fn try_lock(&self) -> bool {
        // SAFETY: as in `Waiters::lock`.
        unsafe { self.waiters.0.try_lock(current::seat()) }.is_some_and(|alone| self.take(alone))
    }

    pub fn is_locked(&self) -> bool {
        self.locked.load(Relaxed)
    }

    /// Returns `false` at the limit. Unwinds, without the lock, if the caller is killed.
    #[inline(always)]
    pub fn lock(&self, limit: Timeout) -> bool {
        self.try_lock() || self.contend(limit)
    }

    #[cold]
    fn contend(&self, mut limit: Timeout) -> bool {
        if limit.is_expired() {
            return self.take(self.waiters.lock());
        }
        if self.spin() {
            return true;
        }
        let node = Node::new(Waiting { since: clock::now(), was_handed_lock: Cell::new(false) });
        let (mut end, mut flags) = (End::Back, FENCED | WAKE);
        loop {
            let entry = WaitEntry { lock: &self.waiters, queue: |queue| queue };
            // SAFETY: each wait leaves the node unlinked, and the closure runs no user code and does not unwind.
            let outcome = unsafe {
                entry.wait_with(self.waiters.lock(), end, &node, |waiters, wait| {
                    // Acquires `barrier::prepare` from whoever cleared the flag.
                    let was_fenced = self.flags.fetch_or(flags, Acquire) & FENCED != 0;
                    drop(waiters);
                    if was_fenced {
                        fence(SeqCst)
                    } else {
                        barrier::heavy()
                    }
                    if self.is_locked() { wait.block(limit.deadline()) } else { wait.withdraw() }
                })
            };
            if outcome == Outcome::KILLED || outcome == Outcome::TIMED_OUT {
                // It may have seen the lock free, after an unlock that saw nobody.
                if !self.is_locked() {
                    self.wake_one();
                }
                if outcome == Outcome::KILLED {
                    wait::unwind();
                }
                return false;
            }
            if node.data.was_handed_lock.get() {
                return true;
            }
            if self.try_lock() || self.spin() {
                let waiters = self.waiters.lock();
                if !waiters.is_empty() {
                    self.flags.fetch_or(FENCED | WAKE, Relaxed);
                }
                return true;
            }
            if outcome == Outcome::WOKEN {
                end = End::Front;
            }
            if clock::now() - node.data.since > STARVATION {
                flags |= STARVING;
            }
        }
    }

    /// Unlike Go, even when the P has other work: that is often another waiter, and joining the queue costs the holder
    /// more cache misses than a spin does.
    fn spin(&self) -> bool {
        running::others_may_run()
            && (0..4).take_while(|_| self.flags.load(Relaxed) & STARVING == 0).any(|_| {
                back_off(2048);
                !self.is_locked() && self.try_lock()
            })
    }

    /// # Safety
    /// The caller holds the lock.
    #[inline(always)]
    pub unsafe fn unlock(&self) {
        if self.flags.load(Relaxed) != 0 {
            return self.unlock_fenced();
        }
        self.locked.store(false, Release);
        barrier::light();
        // Not only `WAKE`: an earlier unlock may have cleared that, and whoever sets it again only fences.
        if self.flags.load(Relaxed) != 0 {
            self.fence_and_wake();
        }
    }

    #[inline(never)]
    fn unlock_fenced(&self) {
        let flags = self.flags.load(Relaxed);
        if flags & STARVING != 0 && self.hand_over(self.waiters.lock()) {
            return;
        }
        let mut streak = if flags == FENCED { self.streak.load(Relaxed) + 1 } else { 0 };
        if streak == QUIET_STREAK {
            barrier::prepare();
            _ = self.flags.compare_exchange(FENCED, 0, Release, Relaxed);
            streak = 0;
        }
        self.streak.store(streak, Relaxed);
        self.locked.store(false, Release);
        self.fence_and_wake();
    }

    #[inline]
    fn fence_and_wake(&self) {
        fence(SeqCst);
        if self.flags.load(Relaxed) & WAKE != 0 {
            self.wake_one();
        }
    }

    #[cold]
    fn wake_one(&self) {
        let mut waiters = self.waiters.lock();
        let first = (self.flags.fetch_and(!WAKE, Relaxed) & WAKE != 0).then(|| waiters.pop());
        drop((waiters, first));
    }

    /// Returns `false` if nobody waits after all.
    #[cold]
    fn hand_over(&self, mut waiters: SpinGuard<Queue<Waiting>>) -> bool {
        let first = waiters.pop();
        if waiters.is_empty() || first.as_ref().is_none_or(|first| clock::now() - first.since < STARVATION) {
            self.flags.fetch_and(!STARVING, Relaxed);
        }
        drop(waiters);
        first.inspect(|first| first.was_handed_lock.set(true)).is_some()
    }
}
