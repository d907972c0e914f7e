//! The clocks, sleeps and yields.

use super::{Library, note_wait, with_run};
use crate::intercept::errno::answer;
use crate::intercept::simulated::Deadline;
use crate::sched::modes::simulation::Simulation;
use crate::sched::{Reason, current};
use crate::sys::time::Time;
use crate::sys::{clock, parking};
use crate::wait::Wait;
use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_RAW};
use libc::{CLOCK_REALTIME, CLOCK_REALTIME_COARSE, CLOCK_TAI, c_int, clockid_t, timespec};
use std::time::{Duration, Instant};

/// Each run begins on the first of January 2026, at a time that its seed decides.
const FIRST_DAY: Duration = Duration::from_secs(1_767_225_600);
const NANOSECONDS_IN_A_DAY: u64 = 86_400_000_000_000;

/// A goroutine that reads the clock more often in one step is spinning until it moves. Each further read takes time.
const FREE_READS: u32 = 10_000;
const TIME_OF_READ: Duration = Duration::from_micros(1);

#[derive(Default)]
pub struct Clocks {
    /// What `CLOCK_MONOTONIC` showed when the runtime's clock was zero.
    monotonic_zero: Duration,
    start: Time,
    start_since_epoch: Duration,
    /// The step in which the clock was last read, and how often.
    reads: (u64, u32),
}

impl Library {
    pub(super) fn reset_clocks(&self, simulation: &Simulation, random: &mut fastrand::Rng) {
        let start_since_epoch = FIRST_DAY + Duration::from_nanos(random.u64(..NANOSECONDS_IN_A_DAY));
        *self.clocks.lock() = Clocks { start: simulation.now(), start_since_epoch, ..Clocks::default() };
        // An `Instant` does not show its value. But with no offset, `Instant::now` falls short of gmp's by just that.
        let offset = clock::instant().saturating_duration_since(Instant::now());
        self.clocks.lock().monotonic_zero = offset;
    }
}

pub unsafe fn clock_gettime(clock: clockid_t, time: *mut timespec) -> Option<c_int> {
    let is_monotonic = match clock {
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_COARSE | CLOCK_MONOTONIC_RAW | CLOCK_BOOTTIME => true,
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI => false,
        _ => return None,
    };
    let reading = with_run(|run| {
        let (step, mut clocks) = (run.simulation.step_number(), run.library().clocks.lock());
        clocks.reads = (step, if clocks.reads.0 == step { clocks.reads.1.saturating_add(1) } else { 1 });
        if clocks.reads.1 > FREE_READS {
            run.simulation.spend(TIME_OF_READ);
        }
        Some(match is_monotonic {
            true => clocks.monotonic_zero + (run.simulation.now() - Time(0)),
            false => clocks.start_since_epoch + (run.simulation.now() - clocks.start),
        })
    })?;
    // SAFETY: the caller's promise.
    unsafe { time.write(timespec { tv_sec: reading.as_secs() as _, tv_nsec: reading.subsec_nanos().into() }) };
    Some(0)
}

/// A sleep cannot fail, so it goes on after a kill.
pub fn sleep(deadline: Deadline) -> Option<c_int> {
    with_run(|run| {
        let deadline = deadline()?;
        Some(answer(|| {
            note_wait(Reason::Sleep);
            Wait::begin_unkillable(&current::me()).block(deadline);
            _ = run.check_host();
            Ok(0)
        }))
    })
}

pub fn sched_yield() -> Option<c_int> {
    with_run(|run| {
        parking::may_park().then(|| {
            answer(|| {
                run.pause("yields");
                _ = run.check_host();
                Ok(0)
            })
        })
    })
}
