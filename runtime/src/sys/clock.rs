//! The clock's seam: the scheduler and every wait read the time only here. A simulation's threads and fibers
//! [`follow`] its clock in place of the real one.

use super::time::Time;
use std::cell::Cell;
use std::ptr::null;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local!(static VIRTUAL: Cell<*const AtomicU64> = const { Cell::new(null()) });

/// Has the caller, a fiber or a thread, take the time from `clock` whenever that is not zero.
///
/// # Safety
/// It outlives the caller's last look at the time.
pub unsafe fn follow(clock: Option<&AtomicU64>) {
    VIRTUAL.set(clock.map_or(null(), std::ptr::from_ref));
}

/// Calls `f`, which must not switch, as a caller that is in no simulation.
pub fn outside<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(*const AtomicU64);

    impl Drop for Restore {
        fn drop(&mut self) {
            VIRTUAL.set(self.0);
        }
    }

    let _restore = Restore(VIRTUAL.replace(null()));
    f()
}

/// Whether the caller is a simulation's fiber or thread, even if no run is under way.
#[cfg(intercept)]
pub fn follows_any() -> bool {
    !VIRTUAL.get().is_null()
}

/// Where the thread-local lies that each look at the time reads.
#[allow(dead_code, reason = "only the native backend asks")]
pub fn address() -> usize {
    VIRTUAL.with(|clock| std::ptr::from_ref(clock).addr())
}

pub fn follows(clock: &AtomicU64) -> bool {
    std::ptr::eq(VIRTUAL.get(), clock)
}

#[inline(always)]
pub fn virtual_now() -> Option<Time> {
    // SAFETY: `follow`'s promise.
    let clock = unsafe { VIRTUAL.try_with(Cell::get).ok()?.as_ref()? };
    Some(Time(clock.load(Relaxed))).filter(|&time| time != Time(0))
}

/// Counts the runs of all simulations, of which only one is under way at a time.
static SIMULATED_RUNS: AtomicU64 = AtomicU64::new(0);

pub fn begin_simulated_run() {
    SIMULATED_RUNS.fetch_add(1, Relaxed);
}

/// The number of the run whose virtual clock the caller follows, or `None` if it follows the real clock.
#[inline]
pub fn simulated_run() -> Option<u64> {
    virtual_now().map(|_| SIMULATED_RUNS.load(Relaxed))
}

#[inline]
pub fn instant() -> Instant {
    virtual_now().map_or_else(Instant::now, |time| *START + (time - Time(0)))
}

#[inline]
pub fn now() -> Time {
    virtual_now().unwrap_or_else(unsimulated_now)
}

#[inline]
pub fn real_now() -> Time {
    outside(unsimulated_now)
}

/// For a caller that follows no clock. Otherwise `Instant::now` may be simulated too.
#[inline]
fn unsimulated_now() -> Time {
    let start = *START;
    Time(0) + Instant::now().saturating_duration_since(start)
}

#[inline]
pub fn from_instant(instant: Instant) -> Time {
    Time(0) + instant.saturating_duration_since(*START)
}
