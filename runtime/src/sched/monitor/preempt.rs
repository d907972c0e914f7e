//! How the monitor ends a time slice, and when it takes a P away.
//!
//! While other work waits and no P, or no thread, is free for it:
//!
//! | The P's goroutine | The monitor |
//! |---|---|
//! | has had its slice | asks it to yield |
//! | has used a slice of *processor* time and ignored that | retakes the P, as a loan if the slice was a short one |
//! | is asleep in the kernel | retakes the P: at once in `blocking`, otherwise after a second look |
//! | is runnable, but the kernel is running something else | waits, since another thread would fare no better |
//!
//! Counting processor time keeps the threads few: a queue of long jobs ends about as fast as it is started. But
//! goroutines that spin until a later one has started never end, and share the cores ever more thinly. So while none of
//! those that have overrun comes back, queued goroutines are started at once, each on a thread of its own.
//!
//! Two retakes need no waiting work: that of a retired P which its goroutine does not let go, and that of a P whose
//! goroutine has been blocked for a whole slice, so that the monitor can sleep.

use super::rescue;
use crate::sched::idle::Work;
use crate::sched::policy::pick::{Demand, Retake, SHORT_SLICE, SLICE};
use crate::sched::shared::lease::{PREEMPT, RELEASE, REVIEW};
use crate::sched::shared::{Machine, Processor, Scheduler};
use crate::sys::time::Time;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

/// How long a goroutine must have kept its P before it is suspected of blocking without `blocking`.
const SUSPICION: Duration = Duration::from_micros(50);
/// How long goroutines may overrun before others are started for them: while none has come back, and after one has.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// The fewest that must overrun for that, and the most threads that it leads to, since they may be long jobs after all.
const OVERRUNNING: Range<usize> = 4..256;

#[derive(Default)]
pub struct Preempter {
    /// By P.
    watches: Vec<Watch>,
    /// The Ms that still compute after losing their Ps, and how many threads have been started on their account.
    overrunning: Vec<usize>,
    hurried: usize,
    hurry_at: Time,
}

/// What the monitor knows of the goroutine that a P is running.
#[derive(Default)]
struct Watch {
    switches: u64,
    run: Run,
    /// The run that a loan has interrupted.
    interrupted: Run,
}

#[derive(Clone, Copy, Default)]
struct Run {
    since: Time,
    /// The thread's processor time when the goroutine was first seen to keep the P.
    first_cpu: Option<Duration>,
    /// The same at the last round, and when that was.
    last_cpu: Option<(Duration, Time)>,
}

impl Preempter {
    /// Returns whether a P was retaken from a goroutine that is blocked.
    pub fn round(&mut self, scheduler: &Scheduler, now: Time) -> bool {
        let (has_queued_work, mut has_found_blocked) = (scheduler.has_queued_work(), false);
        let before = self.overrunning.len();
        self.overrunning.retain(|&machine| scheduler.existing_machine(machine).lease.is_unaware_of_retake());
        if self.overrunning.len() < before {
            (self.hurried, self.hurry_at) = (0, now + PATIENCE.1);
        }
        self.watches.resize_with(scheduler.processor_count(), Watch::default);
        for processor in scheduler.processors().take(self.watches.len()) {
            let Some(machine) = scheduler.holder(processor) else { continue };
            let demand = scheduler.demand_on(processor, has_queued_work, now);
            let watch = &mut self.watches[processor.index];
            watch.update(processor, machine, now);
            let is_overdue =
                scheduler.idle.is_retired(processor.index) && machine.lease.request(processor.index, RELEASE);
            let why = match is_overdue {
                true => Some(Retake::Blocked),
                false => watch.run.judge(processor, machine, now, demand),
            };
            let Some((why, mut owned)) =
                why.and_then(|why| Some((why, scheduler.retake(machine.index, processor.index)?)))
            else {
                continue;
            };
            let is_blocking = machine.is_blocking.load(Relaxed);
            scheduler.stats.handoffs.fetch_add(1, Relaxed);
            scheduler.stats.retakes.fetch_add((!is_blocking).into(), Release);
            if is_blocking {
                scheduler.earn_credit();
            }
            watch.interrupted = watch.run;
            owned.note_retake(machine.index, why);
            scheduler.hand_off(machine, owned);
            if why == Retake::Overrun {
                self.note_overrun(scheduler, machine, now);
            }
            has_found_blocked |= matches!(why, Retake::Blocked | Retake::Locked);
        }
        has_found_blocked
    }

    fn note_overrun(&mut self, scheduler: &Scheduler, machine: &Machine, now: Time) {
        if self.overrunning.is_empty() {
            self.hurry_at = now + PATIENCE.0;
        }
        self.overrunning.push(machine.index);
        let count = self.overrunning.len() + self.hurried;
        if now >= self.hurry_at && OVERRUNNING.contains(&count) {
            self.hurried += rescue::start_on_threads(scheduler, OVERRUNNING.end - count, now);
        }
    }
}

impl Watch {
    fn update(&mut self, processor: &Processor, machine: &Machine, now: Time) {
        let switches = processor.switches.get();
        if std::mem::replace(&mut self.switches, switches) != switches {
            let is_given_back = machine.lease.is_unaware_of_retake();
            self.run = if is_given_back { self.interrupted } else { Run { since: now, ..Run::default() } };
        }
    }
}

impl Run {
    /// Makes the requests that are due, and says whether to retake the P.
    fn judge(&mut self, processor: &Processor, machine: &Machine, now: Time, demand: Demand) -> Option<Retake> {
        let (kept_for, is_wanted) = (now - self.since, demand != Demand::None);
        let is_spent = kept_for >= if demand == Demand::Urgent { SHORT_SLICE } else { SLICE };
        let was_asked = is_wanted && machine.lease.request(processor.index, if is_spent { PREEMPT } else { REVIEW });
        let has_ignored = was_asked && is_spent;
        let is_announced = machine.is_blocking.load(Relaxed);
        if machine.lease.is_inside() || kept_for < if is_announced && is_wanted { Duration::ZERO } else { SUSPICION } {
            return None;
        }
        let thread = machine.carrier.os_thread();
        let Some(cpu) = thread.cpu_time() else {
            // The OS tells nothing, so the clock must do.
            return (has_ignored || is_wanted && is_announced && !kept_for.is_zero()).then_some(Retake::Blocked);
        };
        let used = cpu.saturating_sub(*self.first_cpu.get_or_insert(cpu));
        let last = self.last_cpu.replace((cpu, now));
        let is_busy = last.is_some_and(|(last, then)| 4 * cpu.saturating_sub(last) > 3 * (now - then));
        let has_stood_still = last.is_some_and(|(last, _)| last == cpu);
        let is_blocked = || thread.is_blocked().unwrap_or(is_announced || has_stood_still);
        if has_ignored && used >= SLICE {
            Some(Retake::Overrun)
        } else if (is_wanted || kept_for >= SLICE) && !is_busy && is_blocked() {
            let is_locked_out = !is_announced && thread.waits_on_futex().unwrap_or(true);
            if is_locked_out && !has_stood_still && kept_for < SLICE {
                // The lock is changing hands, and another thread would only add to the contention.
                return None;
            }
            machine.was_locked_out.store(is_locked_out, Relaxed);
            Some(if is_locked_out { Retake::Locked } else { Retake::Blocked })
        } else {
            // A P that is on loan already is not lent again, or every urgent job that is long would get a thread.
            let may_lend = demand == Demand::Urgent && processor.lender().is_none();
            (has_ignored && may_lend && used >= SHORT_SLICE).then_some(Retake::Loan)
        }
    }
}
