//! The word that decides how a wait ends.
//!
//! A waiter [prepares to park](WaitState::prepare_to_park), makes itself known wherever an event may come from, and
//! parks. An event, a timer, a kill and the waiter itself all end the wait in the same way: by a compare-and-swap on
//! this word, in [`try_wake`](WaitState::try_wake). The one winner owes the waiter one wake-up, and the waiter does not
//! go on without it. So no wake-up is ever left over for a later wait.
//!
//! The word needs no generation. Queues and timers reach it only under a lock that the waiter takes to leave them,
//! before it waits again. Only a kill, an unpark and a request for a slice can come late. Each of those goes with a
//! flag that stays up, so ending a later wait of the right kind is just what it should do.
//!
//! Those flags race with the start of a wait: each side writes, and then reads what the other writes. Every wait checks
//! for a kill and kills are rare, so that pair uses the asymmetric barrier. The other two use full fences.
//!
//! Whoever reads a waiter's stack [holds](WaitState::hold) the word meanwhile. A `try_wake` that finds it held waits,
//! and does not fail, so no outcome changes. Only an attempt that would fail anyway has to test for that.

use crate::sys::barrier;
use crate::sys::cache::LINE;
use crate::sys::sync::{AtomicU8, AtomicU32, Backoff, Ordering::*, fence};
use std::sync::atomic::AtomicU16;

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome(u32);

impl Outcome {
    /// The waiter changed its mind.
    pub const WITHDRAWN: Self = Self(0);
    pub const TIMED_OUT: Self = Self(1 << OUTCOME_SHIFT);
    pub const KILLED: Self = Self(2 << OUTCOME_SHIFT);
    pub const WOKEN: Self = Self(3 << OUTCOME_SHIFT);

    /// The waker has left a message in the task's payload, and has emptied a queue without touching the waiter's node.
    /// `arm` tells a select which queue that was.
    pub const fn handed(arm: u8) -> Self {
        Self(HANDED | (arm as u32) << ARM_SHIFT)
    }

    #[inline(always)]
    pub fn handed_arm(self) -> Option<usize> {
        (self.0 & HANDED != 0).then_some((self.0 >> ARM_SHIFT) as usize)
    }
}

/// What may end a wait, besides an event that the waiter has asked for.
#[derive(Clone, Copy)]
pub struct EndedBy {
    pub kill: bool,
    pub unpark: bool,
}

// The word holds an outcome, or these.
const WAITING: u32 = 1;
const BY_KILL: u32 = 2;
const BY_UNPARK: u32 = 4;
const BY_REQUEST: u32 = 8;
const OUTCOME_SHIFT: u32 = 4;
const HANDED: u32 = 8 << OUTCOME_SHIFT;
const ARM_SHIFT: u32 = 8;
/// In place of all that, for a moment.
const HELD: u32 = 4 << OUTCOME_SHIFT;

// The flags. The last two are for a sliced task.
const KILLED: u8 = 1;
const TOKEN: u8 = 2;
const REQUESTED: u8 = 4;
const ABANDONED: u8 = 8;

#[derive(Default)]
pub struct WaitState {
    word: AtomicU32,
    flags: AtomicU8,
    /// The low bits of the number of the cache line at which the waiter's stack ended when it last parked. It is only a hint.
    frame_line: AtomicU16,
}

impl WaitState {
    /// For a new goroutine.
    #[inline]
    pub(super) fn reset(&self) {
        self.flags.store(0, Relaxed);
    }

    /// Begins a wait. The release passes all that the waiter has written to whoever ends it.
    ///
    /// # Safety
    /// The task is the caller's to run, and is in no wait. Whoever ends the wait gets that right, so the caller must
    /// end the wait itself or park.
    #[inline(always)]
    pub unsafe fn prepare_to_park(&self, by: EndedBy) {
        self.word.store(WAITING | if by.kill { BY_KILL } else { 0 } | if by.unpark { BY_UNPARK } else { 0 }, Release);
    }

    #[inline(always)]
    pub fn note_frame(&self, stack_pointer: usize) {
        self.frame_line.store((stack_pointer / LINE) as u16, Relaxed);
    }

    #[inline(always)]
    pub(super) fn frame_line(&self) -> u16 {
        self.frame_line.load(Relaxed)
    }

    /// For the waiter: ends the wait if a kill came too early to see it. If so, no wake-up is due.
    #[inline(always)]
    pub fn end_if_killed(&self) -> bool {
        barrier::light();
        self.is_killed() && self.try_wake_for_kill()
    }

    /// The same for an `unpark`.
    pub fn end_if_unparked(&self) -> bool {
        fence(SeqCst);
        self.flags.load(Relaxed) & TOKEN != 0 && self.try_wake(Outcome::WOKEN)
    }

    /// Tries to end the wait.
    #[inline(always)]
    pub fn try_wake(&self, outcome: Outcome) -> bool {
        self.try_wake_by(WAITING, outcome)
    }

    #[inline(always)]
    fn try_wake_by(&self, cause: u32, outcome: Outcome) -> bool {
        match self.replace(cause, outcome.0) {
            Ok(_) => true,
            Err(word) => word == HELD && self.replace_after_hold(cause, outcome.0).is_ok(),
        }
    }

    #[inline(always)]
    fn replace(&self, cause: u32, new: u32) -> Result<u32, u32> {
        self.word.fetch_update(AcqRel, Relaxed, |word| (word & cause != 0).then_some(new))
    }

    #[cold]
    #[inline(never)]
    fn replace_after_hold(&self, cause: u32, new: u32) -> Result<u32, u32> {
        let mut backoff = Backoff::default();
        loop {
            match self.replace(cause, new) {
                Err(HELD) => backoff.wait(),
                result => return result,
            }
        }
    }

    /// Calls `look` while a wait is under way and cannot end, or returns `None` if there is none. A waker may hold any
    /// of the runtime's locks or the allocator's, so `look` must take none. Nor may it unwind.
    pub fn hold<R>(&self, look: impl FnOnce() -> R) -> Option<R> {
        let waiting = self.replace_after_hold(WAITING, HELD).ok()?;
        let result = look();
        // Passes the waiter's writes, and these reads, on to the waker.
        self.word.store(waiting, Release);
        Some(result)
    }

    /// Whether `try_wake` would succeed, as things stand.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.word.load(Relaxed) & (WAITING | HELD) != 0
    }

    /// For the waiter, once the wait has ended.
    #[inline(always)]
    pub fn outcome(&self) -> Outcome {
        Outcome(self.word.load(Acquire))
    }

    /// Returns whether the caller has ended a wait.
    pub(super) fn kill(&self) -> bool {
        self.mark_killed();
        self.try_wake_for_kill() || {
            barrier::heavy();
            self.try_wake_for_kill()
        }
    }

    /// This and the next are the halves of `kill`, so that one heavy barrier between them can serve many tasks.
    pub(super) fn mark_killed(&self) {
        self.flags.fetch_or(KILLED, Release);
    }

    pub(super) fn try_wake_for_kill(&self) -> bool {
        self.try_wake_by(BY_KILL, Outcome::KILLED)
    }

    #[inline(always)]
    pub fn is_killed(&self) -> bool {
        self.flags.load(Acquire) & KILLED != 0
    }

    pub(super) fn unpark(&self) -> bool {
        self.raise(TOKEN, BY_UNPARK)
    }

    #[inline]
    pub(super) fn request_slice(&self) -> bool {
        self.raise(REQUESTED, BY_REQUEST)
    }

    pub(super) fn abandon(&self) -> bool {
        self.raise(ABANDONED, BY_REQUEST)
    }

    /// Raises a flag, and ends a wait that is for that flag. Returns whether there was one.
    #[inline]
    fn raise(&self, flag: u8, cause: u32) -> bool {
        self.flags.fetch_or(flag, Release);
        // Pairs with the fences in `end_if_unparked` and `rest`.
        fence(SeqCst);
        self.try_wake_by(cause, Outcome::WOKEN)
    }

    /// Has a sliced task wait for a request or a kill. Returns `false` if one has come already, and the task is still
    /// the caller's.
    ///
    /// # Safety
    /// As for `prepare_to_park`. The task may be running elsewhere, and end, before this returns.
    pub(super) unsafe fn rest(&self) -> bool {
        self.word.store(WAITING | BY_KILL | BY_REQUEST, Release);
        fence(SeqCst);
        let has_come = self.flags.load(Relaxed) & (REQUESTED | ABANDONED | KILLED) != 0;
        // A wait inside a later slice must not be ended.
        !(has_come && self.try_wake_by(BY_REQUEST, Outcome::WOKEN))
    }

    pub(super) fn is_resting(&self) -> bool {
        self.word.load(Relaxed) & BY_REQUEST != 0
    }

    #[inline(always)]
    pub(super) fn is_abandoned(&self) -> bool {
        self.flags.load(Acquire) & ABANDONED != 0
    }

    #[inline(always)]
    pub(super) fn take_request(&self) -> bool {
        self.take_flag(REQUESTED)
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
