//! A call that says that it may block.
//!
//! Most return at once, so all that it does is mark its M, and the monitor takes the P if it lasts. That is one
//! hand-off for each look of the monitor, which is too few for a program whose calls mostly do block. So such a retake
//! earns the runtime *credit*, and while there is some, a call that has work behind it lets its P go as it begins.
//! It earns more if it then turns out slow, and spends some if not. No more hand-offs are wasted than have paid.

use super::machine::Machine;
use super::{Scheduler, current, running};
use crate::sys::clock;
use crate::sys::time::Time;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const MOST_CREDIT: u32 = 8;
/// A few times what a hand-off costs.
const SLOW: Duration = Duration::from_micros(30);

/// Runs `call`, which may block in the kernel.
#[inline]
pub fn blocking<T>(call: impl FnOnce() -> T) -> T {
    /// Puts back what was there, on whichever M the goroutine is by then.
    struct Mark(bool);

    impl Drop for Mark {
        #[inline(always)]
        fn drop(&mut self) {
            mark(self.0);
        }
    }

    let start = current::machine().filter(|machine| machine.scheduler().has_credit()).map(let_go_early);
    let outer = Mark(mark(true));
    let result = call();
    drop(outer);
    if let Some(start) = start {
        settle(start);
    }
    running::heed_monitor();
    result
}

#[inline(always)]
fn mark(is_blocking: bool) -> bool {
    let (Some(machine), Some(me)) = (current::machine(), current::goroutine()) else { return false };
    let was_blocking = me.is_blocking.load(Relaxed);
    machine.is_blocking.store(is_blocking, Relaxed);
    me.is_blocking.store(is_blocking, Relaxed);
    was_blocking
}

/// Returns when the call begins.
#[cold]
fn let_go_early(machine: &'static Machine) -> Time {
    let scheduler = machine.scheduler();
    if let Some(claim) = machine.claim()
        && (!claim.processor.queue.is_empty() || !scheduler.global.is_empty() || scheduler.lanes.len() > 0)
        && !scheduler.idle.state().is_starved()
    {
        scheduler.counts.handoffs.fetch_add(1, Relaxed);
        claim.hand_off();
    }
    clock::now()
}

#[cold]
fn settle(start: Time) {
    current::with_scheduler(|own| own.into_iter().for_each(|own| own.note_call(clock::now() - start >= SLOW)));
}

impl Scheduler {
    #[inline(always)]
    fn has_credit(&self) -> bool {
        self.credit.load(Relaxed) > 0
    }

    /// An update that is lost to a race does no harm.
    pub(super) fn note_call(&self, was_slow: bool) {
        let before = self.credit.load(Relaxed);
        let after = if was_slow { MOST_CREDIT.min(before + 1) } else { before.saturating_sub(1) };
        if after != before {
            self.credit.store(after, Relaxed);
        }
    }
}
