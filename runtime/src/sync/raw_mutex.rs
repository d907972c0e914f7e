//! The mutex's protocol.
//!
//! **Barging, with Go's starvation rule.** An unlock frees the lock and wakes one waiter, who then competes with
//! newcomers. That keeps a busy lock on one processor. A waiter that has lost for over a millisecond sets `STARVING`,
//! and then each unlock hands the lock to the first waiter, until that is the last or has waited less.
//!
//! **One waiter in flight.** `WAKE` asks the next unlock to wake someone, and is cleared when it does. From then on
//! the woken waiter answers for the queue: it sets `WAKE` again when it gets the lock or goes back to waiting.
//!
//! A waiter that is woken or handed the lock may be unable to run. `waiters` then passes its turn, or the lock, to one
//! that can.
//!
//! **Locking by a plain store.** `locked` is set only under `gate`, which costs one atomic operation, or none while a
//! single thread uses it (`sys/biased_lock.rs`).
//!
//! **Unlocking by a plain store.** An unlock stores `locked` and then reads `flags`; a waiter sets `flags` and then
//! reads `locked`. That takes a full fence on each side. But after a long streak in which nobody waited, the holder
//! clears `FENCED`, and unlocks use the light barrier. The waiter who sets `FENCED` again pays for the heavy barrier,
//! which the streak has more than earned.

use super::traffic::{Pause, Traffic};
use super::waiters::{Answer, Waiter, Waiters, Woken};
use crate::sched::goroutine::Holder;
use crate::sched::{current, worker};
use crate::sys::biased_lock::BiasedLock;
use crate::sys::spin_lock::{SpinGuard, SpinLock};
use crate::sys::sync::{AtomicBool, AtomicU8, Ordering::*, QUIET_STREAK, const_fn, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock};
use crate::wait::{self, Timeout};
use std::sync::atomic::AtomicU16;
use std::time::Duration;

/// Unlocks take a full fence.
const FENCED: u8 = 1;
/// These two change only under the waiters' lock.
const WAKE: u8 = 2;
const STARVING: u8 = 4;

const STARVATION: Duration = Duration::from_millis(1);

/// How often a caller tries again before it parks.
const SPINS: u32 = 8;

/// What a waiter is offered: a turn to try for the lock, or the lock itself.
const TURN: usize = 0;
const LOCK: usize = 1;

pub struct RawMutex {
    /// Each waiter tells when it began to wait.
    waiters: SpinLock<Waiters<Time>>,
    gate: BiasedLock<()>,
    /// Unlocks since someone last waited. Only the holder uses it.
    streak: AtomicU16,
    locked: AtomicBool,
    flags: AtomicU8,
    traffic: Traffic,
    /// Only for reports. Those who lock and unlock keep it up to date.
    pub holder: Holder,
}

impl RawMutex {
    const_fn! {
            pub fn new() -> Self {
                Self {
                    waiters: SpinLock::new(Waiters::new()),
                    gate: BiasedLock::new(()),
                    locked: AtomicBool::new(false),
                    flags: AtomicU8::new(FENCED),
    streak: AtomicU16::new(0),
    traffic: Traffic::new(),
    holder: Holder::new(),
                }
            }
        }

    #[inline]
    fn take(&self, _gate: SpinGuard<()>) -> bool {
        let is_free = !self.locked.load(Acquire);
        if is_free {
            self.locked.store(true, Relaxed);
        }
        is_free
    }

    /// It also fails if someone else is just then trying, and so leaves the backing off to `spin`.
    #[inline]
    pub fn try_lock(&self) -> bool {
        // SAFETY: an M's seat goes with the M, and nothing switches or takes another biased lock under this one.
        match unsafe { self.gate.by_bias(current::bias_owner()) } {
            Some(gate) => self.take(gate),
            None => self.try_lock_without_bias(),
        }
    }

    #[inline(never)]
    fn try_lock_without_bias(&self) -> bool {
        // SAFETY: as in `try_lock`.
        let Some(gate) = (unsafe { self.gate.try_lock(current::bias_owner()) }) else { return false };
        self.traffic.count();
        self.take(gate)
    }

    /// Unlike `try_lock`, this fails only if the lock is held.
    fn lock_if_free(&self) -> bool {
        // SAFETY: as in `try_lock`.
        self.take(unsafe { self.gate.lock(current::bias_owner(), |_| ()) })
    }

    pub fn is_locked(&self) -> bool {
        self.locked.load(Relaxed)
    }

    /// Returns `false` at the limit. Unwinds, without the lock, if the caller is killed.
    #[inline]
    pub fn lock(&self, limit: Timeout) -> bool {
        self.try_lock() || self.contend(limit)
    }

    /// What follows a `try_lock` that has failed, in a call with no limit. It is apart so that the caller need not
    /// store a `Timeout` first.
    #[cold]
    #[inline(never)]
    pub fn contend_without_limit(&self) {
        self.contend(Timeout::NEVER);
    }

    #[cold]
    fn contend(&self, limit: Timeout) -> bool {
        if limit.is_expired() {
            return self.lock_if_free();
        }
        if self.spin() {
            return true;
        }
        let mut waiter = Waiter::new(&self.waiters, clock::now(), limit);
        let mut flags = FENCED | WAKE;
        loop {
            let must_block = |waiters| {
                // Acquires `barrier::prepare` from whoever cleared the flag.
                let was_fenced = self.flags.fetch_or(flags, Acquire) & FENCED != 0;
                drop(waiters);
                if was_fenced {
                    fence(SeqCst)
                } else {
                    barrier::heavy()
                }
                self.is_locked()
            };
            // SAFETY: the guard is of the waiter's lock, and the closure only releases it and looks at the mutex.
            let (answer, waiters, woken) = unsafe { waiter.wait(self.waiters.lock(), must_block) };
            drop(waiters);
            drop(woken);
            let has_lock = match answer {
                Answer::Killed | Answer::TimedOut => return self.give_up(answer),
                Answer::Collected(LOCK) | Answer::Reclaimed(LOCK) => true,
                _ => self.lock_if_free() || self.spin(),
            };
            if has_lock {
                let waiters = self.waiters.lock();
                if !waiters.is_empty() {
                    self.flags.fetch_or(FENCED | WAKE, Relaxed);
                }
                return true;
            }
            if clock::now() - *waiter.data() > STARVATION {
                flags |= STARVING;
            }
        }
    }

    fn give_up(&self, answer: Answer) -> bool {
        // It may have seen the lock free, after an unlock that saw nobody.
        if !self.is_locked() {
            self.wake_one();
        }
        if answer == Answer::Killed {
            wait::unwind();
        }
        false
    }

    /// Waits a moment for the lock without parking. Unlike Go, it does so even when the P has other work: that is often
    /// another waiter, and joining the queue costs the holder more cache misses than a spin does.
    fn spin(&self) -> bool {
        worker::others_may_run()
            && (0..SPINS).take_while(|_| self.flags.load(Relaxed) & STARVING == 0).any(|round| {
                if self.traffic.pause(round, || self.gate.is_biased()) == Pause::LongTurn {
                    // So long a turn has paid for revoking its bias.
                    self.gate.shorten_streak();
                }
                // A gate that stays shut is having its bias revoked, which is no reason to park.
                !self.is_locked() && if round < 2 { self.try_lock() } else { self.lock_if_free() }
            })
    }

    /// # Safety
    /// The caller holds the lock.
    #[inline]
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
        if flags & STARVING != 0 && self.hand_over() {
            return;
        }
        let mut streak = if flags == FENCED { self.streak.load(Relaxed) + 1 } else { 0 };
        if u32::from(streak) == QUIET_STREAK {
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
        let (mut woken, mut waiters) = (Woken::new(), self.waiters.lock());
        if self.flags.fetch_and(!WAKE, Relaxed) & WAKE != 0 {
            waiters.offer(&mut woken, |_| Some(TURN));
        }
        drop(waiters);
        drop(woken);
    }

    /// Returns `false` if nobody waits after all.
    #[cold]
    fn hand_over(&self) -> bool {
        let (mut woken, mut waiters) = (Woken::new(), self.waiters.lock());
        let mut has_starved = false;
        let offer = waiters.offer(&mut woken, |&since| {
            has_starved = clock::now() - since >= STARVATION;
            Some(LOCK)
        });
        if waiters.is_empty() || !has_starved {
            self.flags.fetch_and(!STARVING, Relaxed);
        }
        drop(waiters);
        drop(woken);
        offer.is_some()
    }
}
