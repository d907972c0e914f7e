//! Finding out that no goroutine will ever run again, for the sake of those who wait in `run`.
//!
//! There must be no false alarm, so it takes certainty: the scheduler is at a standstill (`Idle::stillness`), and no
//! other thread could end it. That holds if the runtime is sealed, or if the process has no thread beyond the
//! runtime's own and those that wait in its `run`. The monitor checks as it goes to sleep. A foreign thread may end
//! at any time and tells nobody, so while only such threads stand in the way, it checks again at growing intervals.

use super::idle::Stillness;
use super::record::{Record, Shared};
use super::roll::{Listing, Seen};
use super::{Scheduler, Work, current};
use crate::sys::{self, os_thread};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const DEADLOCK_HEADING: &str = "deadlock: all goroutines are waiting, and nothing can wake them:";

static BYSTANDERS: AtomicUsize = AtomicUsize::new(0);

/// A thread has been started that never wakes a goroutine, and never ends.
pub fn count_bystander() {
    BYSTANDERS.fetch_add(1, SeqCst);
}

/// Someone outside the runtime who waits for a main goroutine.
pub struct Caller {
    main: Shared,
    is_plain_thread: bool,
    verdict: Option<Vec<Seen>>,
    has_been_printed: bool,
}

impl Scheduler {
    /// Calls `join`, which waits for `main`. If a deadlock is found meanwhile, `main` is killed, and this also returns
    /// who was stuck.
    pub fn guard_against_deadlock<T>(&self, main: Shared, join: impl FnOnce() -> T) -> (T, Option<Vec<Seen>>) {
        struct Listed<'a>(&'a Scheduler, u64);

        impl Listed<'_> {
            fn take(&self) -> Option<Caller> {
                let mut callers = self.0.callers.lock();
                callers.iter().position(|caller| caller.main.id() == self.1).map(|index| callers.swap_remove(index))
            }
        }

        impl Drop for Listed<'_> {
            fn drop(&mut self) {
                self.take();
            }
        }

        if self.runs_caller() {
            return (join(), None);
        }
        let (listed, is_plain_thread) = (Listed(self, main.id()), current::goroutine().is_none());
        self.callers.lock().push(Caller { main, is_plain_thread, verdict: None, has_been_printed: false });
        if !self.idle.is_monitor_wanted() {
            self.wake_monitor();
        }
        (join(), listed.take().and_then(|caller| caller.verdict))
    }

    /// For the monitor. Returns whether only foreign threads keep it from being sure.
    pub(super) fn check_for_deadlock(&self) -> bool {
        let mut callers = self.callers.lock();
        // Only the monitor starts extra Ms, and each rouses the scheduler before it stops counting.
        if callers.is_empty() || self.counts.extra_machines.load(SeqCst) > 0 {
            return false;
        }
        // A caller whose goroutine has ended is a thread like any other.
        let waits = |caller: &Caller| !caller.main.life.is_done();
        let is_alone = |machines: usize| {
            let waiting = callers.iter().filter(|caller| caller.is_plain_thread && waits(caller)).count();
            if waiting > 0 && self.is_caller_due() {
                return false;
            }
            let waiting = waiting.saturating_sub(self.is_caller_at_work().into());
            // Read before the threads are counted, so that it is never too many.
            let bystanders = BYSTANDERS.load(SeqCst);
            self.is_sealed || os_thread::count() == Some(machines + 1 + self.fibers.threads() + waiting + bystanders)
        };
        match self.idle.stillness(self, |machines| !self.awaits_worker() && is_alone(machines)) {
            Stillness::Certain => {}
            stillness => return stillness == Stillness::UnlessOutsiders,
        }
        let stuck = Vec::from_iter(self.roll());
        let lines = Listing::short(&stuck);
        // Nothing can unwind, so `run` could never return, and its panic would be an abort anyway.
        if cfg!(panic = "abort") && callers.iter().any(waits) {
            sys::fatal(format_args!("{DEADLOCK_HEADING}{lines}"));
        }
        for caller in callers.iter_mut().filter(|caller| waits(caller)) {
            let first = caller.verdict.get_or_insert_with(|| stuck.clone());
            // It must not return before its goroutine, which may borrow from it. Only the others' end can free that.
            if !caller.main.kill() && !std::mem::replace(&mut caller.has_been_printed, true) {
                sys::report(format_args!(
                    "deadlock, and the main goroutine is putting off its kill, in a destructor or under `defer_kill`. \
                     The others are killed too:{}",
                    Listing::short(first)
                ));
                Record::kill_each(&self.live());
            }
        }
        false
    }
}
