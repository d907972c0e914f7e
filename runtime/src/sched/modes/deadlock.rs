//! Finding out that no goroutine will ever run again, for the sake of those who wait in `run`.
//!
//! There must be no false alarm, so it takes certainty: nothing runs or is due to (`Idle::quiescence`), and no other
//! thread could change that. That holds if the runtime is sealed, or if the process has no thread beyond the runtime's
//! own and those that wait in its `run`. The monitor checks as it goes to sleep. A foreign thread may end at any time
//! and tells nobody, so while only such threads stand in the way, it checks again at growing intervals.

use super::snapshot::TaskSnapshot;
use crate::sched::goroutine::{Reason, Task};
use crate::sched::idle::{Quiescence, Work};
use crate::sched::shared::seams::Chore;
use crate::sched::shared::{Machine, Scheduler, TaskRef, current};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::{self, interception, os_thread};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

pub const DEADLOCK_HEADING: &str = "deadlock: all goroutines are waiting, and nothing can wake them:";

/// The first wait for foreign threads to end. Each later one is four times as long.
const RECHECK: Duration = Duration::from_millis(100);

static BYSTANDERS: AtomicUsize = AtomicUsize::new(0);

/// A thread has been started that never wakes a goroutine, and never ends.
pub fn count_bystander() {
    BYSTANDERS.fetch_add(1, SeqCst);
}

/// Tells whether a goroutine of the given runtime, or with `None` anyone, has subscribed to a signal and still listens.
/// The thread that delivers signals counts as a bystander, because it wakes nobody otherwise.
pub static EXPECTS_SIGNAL: OnceLock<fn(Option<&Scheduler>) -> bool> = OnceLock::new();

pub struct DeadlockCheck {
    is_sealed: bool,
    list_stuck: fn(&[TaskSnapshot]) -> String,
    callers: Mutex<Vec<Caller>>,
}

/// Who was stuck, and the lines that say so.
#[derive(Clone)]
pub struct Verdict {
    pub stuck: Vec<TaskSnapshot>,
    pub listing: String,
}

/// Someone outside the runtime who waits for a main goroutine.
struct Caller {
    main: TaskRef,
    is_plain_thread: bool,
    verdict: Option<Verdict>,
    has_been_printed: bool,
}

impl Caller {
    /// A caller whose goroutine has ended is a thread like any other.
    fn waits(&self) -> bool {
        !self.main.has_ended()
    }
}

impl Scheduler {
    /// Calls `join`, which waits for `main`. If a deadlock is found meanwhile, `main` is killed, and this also returns
    /// who was stuck.
    pub fn guard_against_deadlock<T>(&self, main: TaskRef, join: impl FnOnce() -> T) -> (T, Option<Verdict>) {
        struct Listed<'a>(&'a DeadlockCheck, u64);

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

        let Some(check) = self.chore_as::<DeadlockCheck>().filter(|_| !self.runs_caller()) else {
            return (join(), None);
        };
        let (listed, is_plain_thread) = (Listed(check, main.id()), current::goroutine().is_none());
        check.callers.lock().push(Caller { main, is_plain_thread, verdict: None, has_been_printed: false });
        if self.idle.is_monitor_asleep() {
            self.wake_monitor();
        }
        (join(), listed.take().and_then(|caller| caller.verdict))
    }

    /// Whether a pinned goroutine is runnable whose thread is on its way, and does not count as an M yet. The caller's
    /// thread may never come.
    fn awaits_pinned_thread(&self) -> bool {
        let is_awaited = |machine: &Machine| machine.pinned.needs_machine() && machine.pinned.is_ready();
        self.machines().skip(self.uses_caller().into()).any(is_awaited)
    }
}

impl Chore for DeadlockCheck {
    fn before_sleep(&self, scheduler: &Scheduler, now: Time, idle_since: Time) -> Time {
        let mut callers = self.callers.lock();
        // Only the monitor starts extra threads, and each wakes the scheduler before it stops counting.
        if callers.is_empty() || scheduler.stats.extra_threads.load(SeqCst) > 0 {
            return Time::NEVER;
        }
        match scheduler.idle.quiescence(scheduler, |machines| self.is_alone(scheduler, &callers, machines)) {
            Quiescence::Active => {}
            Quiescence::UnlessOtherThreads => return now + RECHECK.max(3 * (now - idle_since)),
            Quiescence::Certain => self.report(scheduler, &mut callers),
        }
        Time::NEVER
    }
}

impl DeadlockCheck {
    pub(super) fn new(is_sealed: bool, list_stuck: fn(&[TaskSnapshot]) -> String) -> Self {
        Self { is_sealed, list_stuck, callers: Mutex::default() }
    }

    /// Whether no thread could wake a goroutine, given that the `machines` do not.
    fn is_alone(&self, scheduler: &Scheduler, callers: &[Caller], machines: usize) -> bool {
        let waiting = callers.iter().filter(|caller| caller.is_plain_thread && caller.waits()).count();
        if scheduler.awaits_pinned_thread() || waiting > 0 && scheduler.is_caller_due() {
            return false;
        }
        if EXPECTS_SIGNAL.get().is_some_and(|expects| expects(self.is_sealed.then_some(scheduler))) {
            return false;
        }
        let waiting = waiting.saturating_sub(scheduler.is_caller_at_work().into());
        // Read before the threads are counted, so that it is never too many.
        let bystanders = BYSTANDERS.load(SeqCst);
        let has_no_other_thread =
            || os_thread::count() == Some(machines + 1 + scheduler.fibers.threads() + waiting + bystanders);
        if !self.is_sealed && !has_no_other_thread() {
            return false;
        }
        if !scheduler.snapshot().any(|seen| seen.wait.is_some_and(|wait| wait.reason == Reason::Futex)) {
            return true;
        }
        // Even a sealed runtime shares std's locks with other threads, such as stdout's.
        let is_alone = has_no_other_thread() && !interception::has_signal_handler();
        if is_alone {
            scheduler.chores.iter().for_each(|chore| chore.catch_up());
        }
        is_alone
    }

    fn report(&self, scheduler: &Scheduler, callers: &mut [Caller]) {
        // A deadlock on std's locks outlasts its report, and the monitor comes back for each sweep.
        if callers.iter().all(|caller| caller.has_been_printed) {
            callers.iter().for_each(|caller| _ = caller.main.kill());
            return;
        }
        let stuck = Vec::from_iter(scheduler.snapshot());
        let verdict = Verdict { listing: (self.list_stuck)(&stuck), stuck };
        // Nothing can unwind, so `run` could never return, and its panic would be an abort anyway.
        if cfg!(panic = "abort") && callers.iter().any(Caller::waits) {
            sys::fatal(format_args!("{DEADLOCK_HEADING}{}", verdict.listing));
        }
        for caller in callers.iter_mut().filter(|caller| caller.waits()) {
            let first = caller.verdict.get_or_insert_with(|| verdict.clone());
            // It must not return before its goroutine, which may borrow from it. Only the others' end can free that.
            if !caller.main.kill() && !std::mem::replace(&mut caller.has_been_printed, true) {
                sys::report(format_args!(
                    "deadlock, and the main goroutine is putting off its kill, in a destructor, under `defer_kill` \
                     or in a wait of std's. The others are killed too:{}",
                    first.listing
                ));
                Task::kill_each(&scheduler.live());
            }
        }
    }
}
