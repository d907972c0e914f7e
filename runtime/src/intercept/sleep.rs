//! Sleeps and yields.

use super::errno::answer;
use super::gate;
use super::simulated::{TABLE, divert};
use super::symbols::symbols;
use crate::sched::{Reason, current, worker};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait::{self, Wait};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, TIMER_ABSTIME, c_int, c_uint, clockid_t, timespec};
use std::time::Duration;

symbols! {
    hidden fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, rest: *mut timespec) -> c_int {
        let deadline = || match (clock, flags) {
            (CLOCK_MONOTONIC | CLOCK_REALTIME, 0) => Some(clock::now() + duration(time)?),
            (CLOCK_MONOTONIC, TIMER_ABSTIME) => Some(from_monotonic(duration(time)?)),
            // A sleep until a time of day must follow changes to that clock.
            _ => None,
        };
        sleep_until(deadline).unwrap_or_else(|| next::clock_nanosleep(clock, flags, time, rest))
    }

    hidden fn nanosleep(time: *const timespec, rest: *mut timespec) -> c_int {
        sleep_until(|| Some(clock::now() + duration(time)?)).unwrap_or_else(|| next::nanosleep(time, rest))
    }

    hidden fn usleep(microseconds: c_uint) -> c_int {
        let deadline = || Some(clock::now() + Duration::from_micros(microseconds.into()));
        sleep_until(deadline).unwrap_or_else(|| next::usleep(microseconds))
    }

    hidden fn sleep(seconds: c_uint) -> c_uint {
        let deadline = || Some(clock::now() + Duration::from_secs(seconds.into()));
        sleep_until(deadline).map_or_else(|| next::sleep(seconds), |_| 0)
    }

    hidden fn sched_yield() -> c_int {
        divert!(sched_yield());
        if !gate::may_park() {
            return next::sched_yield();
        }
        // With no goroutine to yield to, the caller is probably waiting for a thread, which may need this processor.
        let is_alone = !current::is_other_work_queued();
        let status = answer(|| {
            worker::yield_now();
            Ok(0)
        });
        if is_alone { next::sched_yield() } else { status }
    }
}

/// Returns `None` if the call is the C library's to make. A sleep cannot fail, so it goes on after a kill.
#[inline]
fn sleep_until(deadline: impl Fn() -> Option<Time>) -> Option<c_int> {
    if let Some(answer) = TABLE.get().and_then(|table| (table.sleep)(&deadline)) {
        return Some(answer);
    }
    let deadline = gate::may_park().then(deadline)??;
    Some(answer(|| {
        wait::note_foreign(Reason::Sleep);
        Wait::begin_unkillable(&current::me()).block(deadline);
        Ok(0)
    }))
}

/// Returns `None` for a time that the kernel would refuse.
///
/// # Safety
/// The pointer is null or valid.
pub unsafe fn duration(time: *const timespec) -> Option<Duration> {
    // SAFETY: the caller's promise.
    let time = unsafe { time.as_ref() }?;
    let nanoseconds = u32::try_from(time.tv_nsec).ok().filter(|&nanoseconds| nanoseconds < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanoseconds))
}

/// Converts a reading of `CLOCK_MONOTONIC`. The result is never early, since the runtime's clock is read second.
pub fn from_monotonic(time: Duration) -> Time {
    let mut now = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointers are to a local.
    let now = unsafe {
        libc::clock_gettime(CLOCK_MONOTONIC, &mut now);
        duration(&now).unwrap_or_default()
    };
    clock::now() + time.saturating_sub(now)
}
