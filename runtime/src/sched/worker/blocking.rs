//! A call that says that it may block.
//!
//! Most return at once, so all that it does is mark its M, and the monitor takes the P if it lasts. That is one
//! hand-off for each look of the monitor, which is too few for a program whose calls mostly do block. So such a retake
//! earns the runtime *credit*, and while there is some, a call that has work behind it lets its P go as it begins.
//! It earns more if it then turns out slow, and spends some if not. No more hand-offs are wasted than have paid.

use super::check_preempt;
use crate::sched::shared::{Scheduler, Worker, current};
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
    let result = blocking_in_place(call);
    check_preempt();
    result
}

/// The same, but the caller stays on its thread afterwards, even if it has lost its P or its time slice has ended.
#[inline]
pub fn blocking_in_place<T>(call: impl FnOnce() -> T) -> T {
    /// Puts back what was there, on whichever M the goroutine is by then.
    struct Restore(bool);

    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            mark(self.0);
        }
    }

    // SAFETY: the worker is gone before `call`.
    let with_credit =
        unsafe { current::worker() }.filter(|worker| worker.scheduler().blocking_credit.load(Relaxed) > 0);
    let start = with_credit.map(hand_off_early);
    let restore = Restore(mark(true));
    let result = call();
    drop(restore);
    if let Some(start) = start {
        judge(start);
    }
    result
}

/// Returns the mark that was there.
#[inline(always)]
fn mark(is_blocking: bool) -> bool {
    // SAFETY: the worker is used only for this store.
    let (Some(worker), Some(me)) = (unsafe { current::worker() }, current::goroutine()) else { return false };
    let was_blocking = me.is_blocking.load(Relaxed);
    worker.is_blocking.store(is_blocking, Relaxed);
    me.is_blocking.store(is_blocking, Relaxed);
    was_blocking
}

/// Returns when the call begins.
#[cold]
fn hand_off_early(worker: Worker) -> Time {
    let scheduler = worker.scheduler();
    if let Some(guard) = worker.enter()
        && (!guard.processor().queue.is_empty() || !scheduler.queues.is_empty())
        && !scheduler.idle.state().is_starved()
    {
        scheduler.stats.handoffs.fetch_add(1, Relaxed);
        guard.hand_off();
    }
    clock::now()
}

#[cold]
fn judge(start: Time) {
    let was_slow = clock::now() - start >= SLOW;
    current::with_scheduler(|own| own.map(|own| if was_slow { own.earn_credit() } else { own.spend_credit() }));
}

/// An update that is lost to a race does no harm.
impl Scheduler {
    pub fn earn_credit(&self) {
        let credit = self.blocking_credit.load(Relaxed);
        if credit < MOST_CREDIT {
            self.blocking_credit.store(credit + 1, Relaxed);
        }
    }

    fn spend_credit(&self) {
        self.blocking_credit.store(self.blocking_credit.load(Relaxed).saturating_sub(1), Relaxed);
    }
}
