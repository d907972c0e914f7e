//! The one way to park, for goroutines and plain threads alike.
//!
//! ```text
//! let wait = Wait::begin();            from here on the wait can be ended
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
#[cfg(any(intercept, test))]
pub mod futex;
#[cfg(intercept)]
pub mod futex_table;
pub mod holding;
mod kill;
mod proxy;
pub mod queue;
mod signal;
mod timeout;

pub use block_on::{block_on, block_on_with};
#[cfg(intercept)]
pub use kill::slow_if_stubborn;
pub use kill::{Killed, catch_up_with_shutdown, is_kill_due, unwind, unwind_if_killed};
pub use proxy::ProxyWaiter;
pub use timeout::Timeout;

use crate::sched::current::{self, Me};
use crate::sched::{EndedBy, Outcome, Reason, Task, run_next, switch_point, worker};
use crate::sys::os_thread;
use crate::sys::parking::{NoPark, WAIT};
use crate::sys::time::Time;
use std::mem::ManuallyDrop;
use std::panic::Location;

/// A wait that has begun, and that must be ended by `block` or `withdraw`. The caller cannot begin another meanwhile.
#[must_use]
pub struct Wait<'a>(&'a Task, ManuallyDrop<NoPark<WAIT>>);

impl<'a> Wait<'a> {
    #[inline(always)]
    pub fn begin(me: &'a Me) -> Self {
        Self::new(me, EndedBy { kill: current::is_killable(), unpark: false })
    }

    /// Begins a wait that a kill ends even if the caller cannot unwind.
    pub fn begin_killable(me: &'a Me) -> Self {
        Self::new(me, EndedBy { kill: true, unpark: false })
    }

    /// Begins a wait that goes on after a kill.
    pub fn begin_unkillable(me: &'a Me) -> Self {
        Self::new(me, EndedBy { kill: false, unpark: false })
    }

    #[inline(always)]
    fn new(me: &'a Me, by: EndedBy) -> Self {
        worker::ties::lock_thread_for_wait();
        let no_park = ManuallyDrop::new(NoPark::new());
        // SAFETY: the task is the caller's, since a `Me` cannot be sent. It is in no other wait, or `NoPark` would have
        // panicked, and it cannot switch away or end before this wait has been ended.
        unsafe { me.wait_state.prepare_to_park(by) };
        Self(me, no_park)
    }

    /// The task that waits.
    pub fn task(&self) -> &'a Task {
        self.0
    }

    #[inline(always)]
    pub fn block(self, deadline: Time) -> Outcome {
        let has_ended = self.0.wait_state.end_if_killed();
        ManuallyDrop::new(self).finish((!has_ended).then_some(deadline))
    }

    /// Ends the wait, unless something else has.
    #[inline]
    pub fn withdraw(self) -> Outcome {
        ManuallyDrop::new(self).give_up()
    }

    #[inline(always)]
    fn give_up(&mut self) -> Outcome {
        let has_ended = self.0.wait_state.try_wake(Outcome::WITHDRAWN);
        self.finish((!has_ended).then_some(Time::NEVER))
    }

    /// Called once. A waiter that has not ended its own wait must park, to take the wake-up from whoever does.
    #[inline(always)]
    fn finish(&mut self, park_until: Option<Time>) -> Outcome {
        // SAFETY: the field is not used again. The task is the caller's, and has prepared to park.
        unsafe {
            ManuallyDrop::drop(&mut self.1);
            if let Some(deadline) = park_until {
                worker::park(self.0, deadline);
            }
        }
        self.0.wait_state.outcome()
    }
}

/// Otherwise a later kill would queue a goroutine that is running.
impl Drop for Wait<'_> {
    #[cold]
    fn drop(&mut self) {
        self.give_up();
        debug_assert!(os_thread::panicking(), "gmp has abandoned a wait");
    }
}

/// Begins a public call that may wait: notes it for reports, and checks for preemption, since a goroutine whose calls
/// never do have to wait would otherwise keep its P.
#[track_caller]
#[inline(always)]
pub fn enter(reason: Reason) {
    enter_at(reason, Location::caller());
}

#[inline(always)]
pub fn enter_at(reason: Reason, site: &'static Location<'static>) {
    current::note_wait(reason, site);
    worker::check_preempt();
}

/// Notes a wait inside a function of the C library, which cannot tell where it was called.
#[cfg(intercept)]
#[inline(always)]
pub fn note_foreign(reason: Reason) {
    current::note_wait(reason, crate::sched::goroutine::UNKNOWN_SITE);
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
    while !me.wait_state.take_token() {
        let wait = Wait::new(&me, EndedBy { kill: current::is_killable(), unpark: true });
        let has_ended = me.wait_state.end_if_unparked();
        let outcome = if has_ended { ManuallyDrop::new(wait).finish(None) } else { wait.block(deadline) };
        match outcome {
            Outcome::KILLED => unwind(),
            Outcome::TIMED_OUT => return me.wait_state.take_token(),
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
pub unsafe fn join(goroutine: &Task, deadline: Time) -> Outcome {
    if goroutine.has_ended() {
        return Outcome::WOKEN;
    }
    run_next(goroutine, 1);
    let me = current::me();
    let wait = Wait::begin(&me);
    // SAFETY: the join handle is the right to register, and the caller withdraws before it goes on.
    let join_state = unsafe { goroutine.join_state() };
    if !join_state.register(std::ptr::NonNull::from(&*me).cast()) {
        // If a kill has ended the wait meanwhile, it stays pending.
        wait.withdraw();
        return Outcome::WOKEN;
    }
    let outcome = wait.block(deadline);
    join_state.withdraw();
    outcome
}
