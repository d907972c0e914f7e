//! The monitor (Go's sysmon): a thread without a P, which notices what the others are too busy or too stuck to.
//!
//! While any P is held it looks at each about once a millisecond, and far more often just after a hand-off. When
//! other work waits and no P, or no thread, is free for it:
//!
//! | The P's goroutine | The monitor |
//! |---|---|
//! | has had its slice | raises the preempt flag |
//! | has used a slice of *processor* time and ignored the flag | retakes the P |
//! | is asleep in the kernel | retakes the P: at once in `blocking`, otherwise after a second look |
//! | is runnable, but the kernel is running something else | waits, since another thread would fare no better |
//!
//! Two retakes need no waiting work: that of a retired P which its goroutine does not let go, and that of a P whose
//! goroutine has been blocked for a whole slice, so that the monitor can sleep.
//!
//! Each round it also winds the coarse clock, has Ps look at overdue timers and the global queue, polls neglected
//! descriptors (`polling`), and tries again a wake-up that found no thread (`rescue`). Once a second it gives back
//! unused stacks (`fibers`).
//!
//! Once every P has been idle for a moment, the monitor checks for a deadlock (`deadlock`), and sleeps until a P is
//! taken or one of its own chores is due. When a closed scheduler's last goroutine has ended, it takes that apart.

use super::lease::{LET_GO, LOOK_AROUND, PREEMPT, TRIM};
use super::machine::Machine;
use super::processor::Processor;
use super::rescue::Rescue;
use super::{Priority, Scheduler, Work, machines};
use crate::fiber;
use crate::sys::time::Time;
use crate::sys::{clock, os_thread};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub const SLICE: Duration = Duration::from_millis(10);
/// The slice while a timer is overdue, or a goroutine of high priority waits.
const SHORT_SLICE: Duration = Duration::from_millis(1);
/// The time between rounds doubles from the first to the second while nothing is retaken.
const PERIOD: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(1));
/// How long a goroutine must have kept its P before it is suspected of blocking unannounced.
const SUSPICION: Duration = Duration::from_micros(50);
/// How long the Ps have to fire a timer themselves.
const TIMER_GRACE: Duration = Duration::from_micros(200);
/// How long all Ps must be idle before the monitor sleeps, so that a trickle of work does not wake it each time.
const DROWSINESS: Duration = Duration::from_millis(5);
/// The first wait for foreign threads to end, in what is otherwise a deadlock. Each later one is four times as long.
const RECHECK: Duration = Duration::from_millis(100);
/// The time between returns of unused stacks to the OS.
const SWEEP: Duration = Duration::from_secs(1);

pub fn run(scheduler: &Scheduler) {
    os_thread::sharpen_timers();
    let mut monitor = Monitor {
        scheduler,
        sightings: Vec::new(),
        rescue: Rescue::new(),
        reapers: Vec::new(),
        next_sweep: clock::now() + SWEEP,
    };
    let (mut period, mut last_busy) = (PERIOD.1, clock::now());
    while !scheduler.is_finished() {
        let now = scheduler.wind_clock();
        scheduler.recall_if_due(now);
        let next_timer = scheduler.earliest_timer();
        period = if monitor.round(now, next_timer) { PERIOD.0 } else { PERIOD.1.min(2 * period) };
        monitor.rescue.round(scheduler, now);
        if now >= monitor.next_sweep {
            monitor.sweep(now);
        }
        let state = scheduler.idle.state();
        if state.held_processors() > 0 || state.is_starved() || monitor.rescue.holds_any() {
            last_busy = now;
        }
        if now - last_busy > DROWSINESS && scheduler.idle.let_monitor_sleep() {
            // The last goroutine may have ended since the check above, and nobody will say so.
            if !scheduler.is_finished() {
                // Nor that the last one which a shutdown waits for has.
                let recall = scheduler.recall_if_due(now);
                scheduler.fibers.trim_reserve();
                let sweep = if scheduler.fibers.has_surplus() { monitor.next_sweep } else { Time::NEVER };
                let recheck = scheduler.check_for_deadlock().then(|| now + RECHECK.max(3 * (now - last_busy)));
                let mut trim = fiber::trim_stale_pages();
                while trim <= clock::now() && !scheduler.idle.is_monitor_wanted() && !scheduler.is_finished() {
                    trim = fiber::trim_stale_pages();
                }
                clock::park_until(sweep.min(trim).min(recall).min(recheck.unwrap_or(Time::NEVER)));
            }
            if scheduler.idle.is_monitor_wanted() {
                last_busy = clock::now();
            }
        } else {
            fiber::trim_stale_pages();
            // With a P idle, the sentry sees to timers.
            let timer = if state.idle_processors() == 0 { next_timer.max(now) + TIMER_GRACE } else { Time::NEVER };
            clock::park_until(timer.min(clock::now() + period));
        }
    }
    scheduler.idle.close(scheduler);
    machines::join_all(scheduler);
    scheduler.fibers.retire(scheduler.fibers.take_all());
    monitor.reapers.into_iter().for_each(|reaper| _ = reaper.join());
}

struct Monitor<'a> {
    scheduler: &'a Scheduler,
    sightings: Vec<Sighting>,
    rescue: Rescue,
    reapers: Vec<JoinHandle<()>>,
    next_sweep: Time,
}

/// What has stood still on one P, and since when.
#[derive(Default)]
struct Sighting {
    slices: (u64, Time),
    switches: (u64, Time),
    /// The thread's processor time when the goroutine was first seen to keep the P.
    first_cpu: Option<Duration>,
    /// The same at the last round, and when that was.
    last_cpu: Option<(Duration, Time)>,
}

/// What is waiting for a P.
#[derive(Clone, Copy)]
struct Demand {
    is_any: bool,
    is_urgent: bool,
}

impl Monitor<'_> {
    /// Returns whether a P was retaken.
    fn round(&mut self, now: Time, next_timer: Time) -> bool {
        let scheduler = self.scheduler;
        let is_timer = next_timer + TIMER_GRACE <= now;
        if is_timer || scheduler.idle.state().is_starved() {
            scheduler.idle.wake_one(scheduler);
        }
        scheduler.poll_if_neglected(now);
        let mut has_retaken = false;
        let is_queued = scheduler.is_queued();
        let is_urgent = is_timer || scheduler.lanes.has(Priority::High);
        self.sightings.resize_with(scheduler.processors.count(), Sighting::default);
        for (processor, sighting) in scheduler.processors().zip(&mut self.sightings) {
            let Some(machine) = holder(processor) else { continue };
            let state = scheduler.idle.state();
            let is_none_free = state.idle_processors() == 0 || state.is_starved();
            let is_any = (is_timer || is_queued) && is_none_free && state.spinners() == 0;
            if is_any && (processor.timers.earliest() <= now || !scheduler.global.is_empty()) {
                machine.lease.request(processor.index, LOOK_AROUND);
            }
            let is_overdue =
                scheduler.idle.is_retired(processor.index) && machine.lease.request(processor.index, LET_GO);
            if (is_overdue || sighting.calls_for_retake(processor, machine, now, Demand { is_any, is_urgent }))
                && machine.lease.retake(processor.index)
            {
                scheduler.counts.handoffs.fetch_add(1, Relaxed);
                let is_announced = machine.is_blocking.load(Relaxed);
                scheduler.counts.retakes.fetch_add((!is_announced).into(), Release);
                if is_announced {
                    scheduler.note_call(true);
                }
                machine.trace_hand_off(processor.index);
                // The P may stay idle for good, and only the pool's fibers are ever trimmed or retired.
                // SAFETY: the retake has acquired the P from its M, and nobody else has it before the hand-off.
                unsafe { &mut *processor.local.get() }.fibers.flush(&scheduler.fibers);
                scheduler.idle.hand_off(scheduler, processor.index);
                has_retaken = true;
            }
        }
        has_retaken
    }

    fn sweep(&mut self, now: Time) {
        let scheduler = self.scheduler;
        self.next_sweep = now + SWEEP;
        for processor in scheduler.processors() {
            holder(processor).map(|machine| machine.lease.request(processor.index, TRIM));
        }
        scheduler.fibers.trim_reserve();
        self.reapers.retain(|reaper| !reaper.is_finished());
        let surplus = scheduler.fibers.take_surplus();
        if surplus.is_empty() {
            return;
        }
        // Their thread-locals' destructors are user code, which the monitor must not wait for.
        let ((give, take), owner) = (mpsc::channel(), scheduler.share());
        let reaper = thread::Builder::new().name(format!("{}-reaper", scheduler.name));
        match reaper.spawn(move || take.iter().for_each(|surplus| owner.fibers.retire(surplus))) {
            Ok(reaper) => {
                give.send(surplus).expect("the reaper waits for this");
                self.reapers.push(reaper);
            }
            Err(_) => scheduler.fibers.give(surplus),
        }
    }
}

pub fn holder(processor: &Processor) -> Option<&Machine> {
    // SAFETY: a machine lasts as long as the scheduler, and so as the processor.
    unsafe { processor.holder.load(Acquire).as_ref() }.filter(|machine| machine.lease.holds(processor.index))
}

impl Sighting {
    fn calls_for_retake(&mut self, processor: &Processor, machine: &Machine, now: Time, demand: Demand) -> bool {
        let (slices, switches) = (processor.slices.get(), processor.switches.get());
        if slices != self.slices.0 {
            self.slices = (slices, now);
        }
        if switches != self.switches.0 {
            (self.switches, self.first_cpu, self.last_cpu) = ((switches, now), None, None);
        }
        let slice = if demand.is_urgent { SHORT_SLICE } else { SLICE };
        let was_warned =
            demand.is_any && now - self.slices.1 >= slice && machine.lease.request(processor.index, PREEMPT);

        // A blocked goroutine loses its P in the end even if nobody wants it, so that the monitor can sleep.
        let kept_for = now - self.switches.1;
        let is_announced = machine.is_blocking.load(Relaxed);
        if machine.lease.is_inside()
            || kept_for < if is_announced && demand.is_any { Duration::ZERO } else { SUSPICION }
        {
            return false;
        }
        let thread = machine.carrier.os_thread();
        let Some(cpu) = thread.cpu_time() else {
            // The OS tells nothing, so the wall clock must do.
            return demand.is_any && (was_warned || is_announced && !kept_for.is_zero());
        };
        let used = cpu.saturating_sub(*self.first_cpu.get_or_insert(cpu));
        let is_busy = self
            .last_cpu
            .replace((cpu, now))
            .is_some_and(|(last, then)| 4 * cpu.saturating_sub(last) > 3 * (now - then));
        let is_blocked = || !is_busy && thread.is_blocked().unwrap_or(kept_for >= SLICE);
        was_warned && used >= slice || (demand.is_any || kept_for >= SLICE) && is_blocked()
    }
}
