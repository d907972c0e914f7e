//! The clock's seam: the scheduler and every wait read the time, and sleep on it, only here. A simulation's threads and
//! fibers [`follow`] its clock in place of the real one.

use super::sync::pause;
use super::time::Time;
use std::cell::Cell;
use std::ptr::null;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use crossbeam_utils::sync::Unparker;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local!(static VIRTUAL: Cell<*const AtomicU64> = const { Cell::new(null()) });

/// Has the caller, a fiber or a thread, take the time from `clock` whenever that is not zero.
///
/// # Safety
/// It outlives the caller's last look at the time.
pub unsafe fn follow(clock: Option<&AtomicU64>) {
    VIRTUAL.set(clock.map_or(null(), std::ptr::from_ref));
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
    virtual_now().unwrap_or_else(real_now)
}

#[inline]
pub fn real_now() -> Time {
    let start = *START;
    Time(0) + Instant::now().saturating_duration_since(start)
}

#[inline]
pub fn from_instant(instant: Instant) -> Time {
    Time(0) + instant.saturating_duration_since(*START)
}

/// Blocks the thread until it is unparked or `deadline` comes, or for no reason. Returns `false`, without blocking,
/// once the deadline has passed.
pub fn park_until(deadline: Time) -> bool {
    block_until(deadline, std::thread::park, std::thread::park_timeout)
}

fn block_until(deadline: Time, for_ever: impl FnOnce(), at_most: impl FnOnce(Duration)) -> bool {
    if deadline == Time::NEVER {
        for_ever();
        return true;
    }
    let left = deadline - now();
    if !left.is_zero() {
        at_most(left);
    }
    !left.is_zero()
}

/// For threads that are not ours. Their own token is their code's to use, and std's handle to one is gone before the
/// last of its destructors has run.
pub struct Parker {
    parker: crossbeam_utils::sync::Parker,
    spin: Cell<Spin>,
}

impl Parker {
    pub fn for_this_thread() -> Self {
        Self { parker: crossbeam_utils::sync::Parker::new(), spin: Cell::default() }
    }

    pub fn unparker(&self) -> Unparker {
        self.parker.unparker().clone()
    }

    /// Waits for `done` for a moment, without sleeping. Yielding lets the other side run if it shares this processor.
    pub fn poll(&self, done: impl Fn() -> bool) -> bool {
        if (0..64).any(|_| (pause(1), done()).1) {
            return true;
        }
        let end = real_now() + self.spin.get().0;
        std::iter::repeat_with(std::thread::yield_now).find(|()| done() || real_now() >= end);
        done()
    }

    /// As [`park_until`].
    pub fn park_until(&self, deadline: Time) -> bool {
        let start = now();
        let has_blocked = block_until(deadline, || self.parker.park(), |timeout| self.parker.park_timeout(timeout));
        // A short timeout says nothing of how soon events come.
        let slept = if now() < deadline { now() - start } else { Duration::MAX };
        self.spin.set(self.spin.get().after(slept));
        has_blocked
    }
}

/// How long to spin before sleeping: up to about what a sleep and its wake-up cost. Two threads that wake each other
/// and spin for less than that never get out of sleeping; one whose waits are long should not spin at all.
#[derive(Clone, Copy)]
pub struct Spin(pub Duration);

impl Default for Spin {
    fn default() -> Self {
        Self(Duration::from_micros(64))
    }
}

impl Spin {
    pub fn after(self, slept: Duration) -> Self {
        if slept < 2 * Self::default().0 { Self::default() } else { Self(Duration::from_micros(2).max(self.0 / 2)) }
    }
}
