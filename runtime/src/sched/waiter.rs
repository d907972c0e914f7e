//! The cell that decides how a wait ends.
//!
//! A waiter [arms](Waiter::arm) its cell, makes itself known wherever an event may come from, and blocks. An event, a
//! timer, a kill and the waiter itself all end the wait in the same way: by [claiming](Waiter::claim) the cell with a
//! compare-and-swap. The one winner owes the waiter one wake-up, and the waiter does not go on without it. So no
//! wake-up is ever left over for a later wait.
//!
//! The cell needs no generation. Queues and timers reach it only under a lock that the waiter takes to leave them,
//! before it arms again. Only `kill`, `unpark` and `wake` can come late, and each goes with a flag that stays up, so
//! ending a later wait of the right kind is just what they should do.
//!
//! Those flags race with arming, in Dekker's shape. Every wait checks for a kill and kills are rare, so that pair
//! uses the asymmetric barrier. The other two use full fences.
//!
//! Whoever reads a waiter's stack [holds](Waiter::hold) its cell meanwhile. A claim that finds it held waits, rather
//! than fails, so no outcome changes. Only a claim that would fail anyway has to test for that.

use crate::sys::barrier;
use crate::sys::sync::{AtomicU8, AtomicU32, Ordering::*, Patience, fence};

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome(u32);

impl Outcome {
    /// The waiter changed its mind.
    pub const WITHDRAWN: Self = Self(0);
    pub const TIMED_OUT: Self = Self(1 << OUTCOME_SHIFT);
    pub const KILLED: Self = Self(2 << OUTCOME_SHIFT);
    pub const WOKEN: Self = Self(3 << OUTCOME_SHIFT);
}

// The cell holds an outcome, or these.
const ARMED: u32 = 1;
const BY_KILL: u32 = 2;
const BY_UNPARK: u32 = 4;
const BY_WAKE: u32 = 8;
const OUTCOME_SHIFT: u32 = 4;
/// In place of all that, for a moment.
const HELD: u32 = 4 << OUTCOME_SHIFT;

// The flags.
const KILLED: u8 = 1;
const TOKEN: u8 = 2;
/// These two are for a sliced task.
const WAKE: u8 = 16;
const ABANDONED: u8 = 32;

#[derive(Default)]
pub struct Waiter {
    cell: AtomicU32,
    flags: AtomicU8,
}

impl Waiter {
    /// For a new goroutine.
    #[inline]
    pub fn reset(&self) {
        self.flags.store(0, Relaxed);
    }

    /// Begins a wait. The release passes all that the waiter has written to whoever claims it.
    #[inline(always)]
    pub fn arm(&self, killable: bool, by_unpark: bool) {
        self.cell.store(ARMED | if killable { BY_KILL } else { 0 } | if by_unpark { BY_UNPARK } else { 0 }, Release);
    }

    /// For the waiter, after arming: ends the wait if a kill came too early to see it. If so, no wake-up is due.
    #[inline(always)]
    pub fn claim_if_killed(&self) -> bool {
        barrier::light();
        self.is_killed() && self.claim_for(BY_KILL, Outcome::KILLED)
    }

    /// The same for an `unpark`.
    pub fn claim_if_unparked(&self) -> bool {
        fence(SeqCst);
        self.flags.load(Relaxed) & TOKEN != 0 && self.claim(Outcome::WOKEN)
    }

    /// Tries to end the wait.
    #[inline(always)]
    pub fn claim(&self, outcome: Outcome) -> bool {
        self.claim_for(ARMED, outcome)
    }

    #[inline(always)]
    fn claim_for(&self, cause: u32, outcome: Outcome) -> bool {
        match self.replace(cause, outcome.0) {
            Ok(_) => true,
            Err(cell) => cell == HELD && self.replace_patiently(cause, outcome.0).is_ok(),
        }
    }

    #[inline(always)]
    fn replace(&self, cause: u32, new: u32) -> Result<u32, u32> {
        self.cell.fetch_update(AcqRel, Relaxed, |cell| (cell & cause != 0).then_some(new))
    }

    #[cold]
    #[inline(never)]
    fn replace_patiently(&self, cause: u32, new: u32) -> Result<u32, u32> {
        let mut patience = Patience::default();
        loop {
            match self.replace(cause, new) {
                Err(HELD) => patience.wait(),
                result => return result,
            }
        }
    }

    /// Calls `look` while a wait is under way and cannot end, or returns `None` if there is none. Claimers may hold any
    /// of the runtime's locks or the allocator's, so `look` must take none. Nor may it unwind.
    pub fn hold<R>(&self, look: impl FnOnce() -> R) -> Option<R> {
        let armed = self.replace_patiently(ARMED, HELD).ok()?;
        let result = look();
        // Passes the waiter's writes, and these reads, on to the claim.
        self.cell.store(armed, Release);
        Some(result)
    }

    /// Whether a claim would win, as things stand.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.cell.load(Relaxed) & (ARMED | HELD) != 0
    }

    /// For the waiter, once the wait has ended.
    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome(self.cell.load(Acquire))
    }

    /// Returns whether the caller has claimed a wait.
    pub fn kill(&self) -> bool {
        self.mark_killed();
        self.claim_for_kill() || {
            barrier::heavy();
            self.claim_for_kill()
        }
    }

    /// The halves of `kill`, so that one heavy barrier between them can serve many.
    pub fn mark_killed(&self) {
        self.flags.fetch_or(KILLED, Release);
    }

    pub fn claim_for_kill(&self) -> bool {
        self.claim_for(BY_KILL, Outcome::KILLED)
    }

    #[inline(always)]
    pub fn is_killed(&self) -> bool {
        self.flags.load(Acquire) & KILLED != 0
    }

    /// Returns whether the caller has claimed a wait.
    pub fn unpark(&self) -> bool {
        self.flags.fetch_or(TOKEN, Release);
        fence(SeqCst);
        self.claim_for(BY_UNPARK, Outcome::WOKEN)
    }

    /// Begins a sliced task's rest.
    pub fn arm_for_wake(&self) {
        self.cell.store(ARMED | BY_KILL | BY_WAKE, Release);
    }

    pub fn is_armed_for_wake(&self) -> bool {
        self.cell.load(Relaxed) & BY_WAKE != 0
    }

    /// The same as `claim_if_unparked`, for a `wake` or a kill. The task may be running elsewhere by now, so only a
    /// rest is claimed.
    pub fn claim_if_woken(&self) -> bool {
        fence(SeqCst);
        self.flags.load(Relaxed) & (WAKE | ABANDONED | KILLED) != 0 && self.claim_for(BY_WAKE, Outcome::WOKEN)
    }

    /// Returns whether the caller has claimed a rest.
    #[inline]
    pub fn wake(&self, is_abandoned: bool) -> bool {
        self.flags.fetch_or(if is_abandoned { ABANDONED } else { WAKE }, Release);
        fence(SeqCst);
        self.claim_for(BY_WAKE, Outcome::WOKEN)
    }

    #[inline(always)]
    pub fn is_abandoned(&self) -> bool {
        self.flags.load(Acquire) & ABANDONED != 0
    }

    #[inline(always)]
    pub fn take_wake(&self) -> bool {
        self.take_flag(WAKE)
    }

    /// A late `unpark` may wake a later park after its token is gone, so a park goes on until this says `true`.
    pub fn take_token(&self) -> bool {
        self.take_flag(TOKEN)
    }

    #[inline(always)]
    fn take_flag(&self, flag: u8) -> bool {
        self.flags.load(Relaxed) & flag != 0 && self.flags.fetch_and(!flag, Acquire) & flag != 0
    }
}
