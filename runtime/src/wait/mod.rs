//! The one way to park, for goroutines and plain threads alike.
//!
//! ```text
//! let wait = Wait::begin();            from here on the wait can be won
//! ...                                  tell the sources of events, and look once more at the condition
//! let outcome = wait.block(deadline);
//! ...                                  leave the sources of events
//! if outcome == KILLED { unwind() }
//! ```
//!
//! Between `begin` and `block` no user code may run and nothing may wait, other than for a spin lock: the goroutine
//! may already be in a run queue, with another M waiting for it to leave its stack. A waiter who must run
//! user code there uses a [`ProxyWaiter`].

mod block_on;
mod kill;
mod proxy;
pub mod queue;
mod signal;
mod timeout;

pub use block_on::block_on;
pub use kill::{Killed, catch_up_with_shutdown, is_kill_due, unwind, unwind_if_killed};
pub use proxy::ProxyWaiter;
pub use timeout::Timeout;

use crate::sched::current::{self, Me};
use crate::sched::{Outcome, Reason, Record, promote, running, switch_point};
use crate::sys::time::Time;
use std::panic::Location;

#[must_use]
pub struct Wait<'a>(&'a Record);

impl<'a> Wait<'a> {
    #[inline(always)]
    pub fn begin(me: &'a Me) -> Self {
        Self::arm(me, false)
    }

    /// Begins a wait that a kill ends even if the caller cannot unwind.
    pub fn begin_killable(me: &'a Me) -> Self {
        me.waiter.arm(true, false);
        Self(me)
    }

    #[inline(always)]
    fn arm(me: &'a Me, by_unpark: bool) -> Self {
        me.waiter.arm(current::is_killable(), by_unpark);
        Self(me)
    }

    #[inline(always)]
    pub fn block(self, deadline: Time) -> Outcome {
        let is_over = self.0.waiter.claim_if_killed();
        self.finish(is_over, deadline)
    }

    /// Ends the wait, unless something else has.
    #[inline]
    pub fn withdraw(self) -> Outcome {
        let is_over = self.0.waiter.claim(Outcome::WITHDRAWN);
        self.finish(is_over, Time::NEVER)
    }

    /// A waiter that has not claimed its own wait must take the winner's wake-up.
    #[inline(always)]
    fn finish(self, has_claimed: bool, deadline: Time) -> Outcome {
        if !has_claimed {
            // SAFETY: the record is the caller's, since a `Me` cannot be sent, and it is armed.
            unsafe { running::block(self.0, deadline) };
        }
        self.0.waiter.outcome()
    }
}

/// Begins a public call that may wait: notes it for reports, and heeds the monitor, since a goroutine whose calls
/// never do have to wait would otherwise keep its P.
#[track_caller]
#[inline(always)]
pub fn enter(reason: Reason) {
    enter_at(reason, Location::caller());
}

#[inline(always)]
pub fn enter_at(reason: Reason, site: &'static Location<'static>) {
    current::note_wait(reason, site);
    running::heed_monitor();
}

/// Begins a public call that never waits, and that others could notice. Only a simulation cares.
#[track_caller]
#[inline(always)]
pub fn announce(what: &'static str) {
    switch_point(what, Some(Location::caller()));
}

/// The same for a destructor, which cannot tell where it is.
#[inline(always)]
pub fn announce_drop(what: &'static str) {
    switch_point(what, None);
}

pub fn sleep_until(deadline: Time) {
    if Wait::begin(&current::me()).block(deadline) == Outcome::KILLED {
        unwind();
    }
}

/// Waits for the caller's token, and takes it. Returns `false` at the deadline.
pub fn park_until(deadline: Time) -> bool {
    let me = current::me();
    unwind_if_killed();
    while !me.waiter.take_token() {
        let wait = Wait::arm(&me, true);
        let outcome = if me.waiter.claim_if_unparked() { wait.finish(true, deadline) } else { wait.block(deadline) };
        match outcome {
            Outcome::KILLED => unwind(),
            Outcome::TIMED_OUT => return me.waiter.take_token(),
            _ => {}
        }
    }
    true
}

/// Waits until a goroutine has ended, which is the outcome `WOKEN`.
///
/// # Safety
/// The caller has the goroutine's one join handle, exclusively.
#[inline(always)]
pub unsafe fn join(goroutine: &Record, deadline: Time) -> Outcome {
    if goroutine.life.is_done() {
        return Outcome::WOKEN;
    }
    promote(goroutine, 1);
    let me = current::me();
    let wait = Wait::begin(&me);
    if !goroutine.life.enlist(std::ptr::NonNull::from(&*me).cast()) {
        // If a kill has won meanwhile, it stays pending.
        wait.withdraw();
        return Outcome::WOKEN;
    }
    let outcome = wait.block(deadline);
    goroutine.life.withdraw();
    outcome
}
