//! Time stands still until a timed sleep ends, which is a step that loom schedules like any other.
//!
//! A deadline beyond the horizon never comes, so that a distant timeout cannot make up for a lost wake-up.

use super::time::Time;
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

/// A deadline that comes.
pub const SOON: Time = Time(1_000_000);
/// One that does not, unless the horizon is lifted.
pub const DISTANT: Time = Time(1_000_000_000);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    static STRIDE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static PAUSE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static SLEEPS_YIELD: Cell<bool> = const { Cell::new(false) };
    static NOW: Cell<Time> = const { Cell::new(Time(0)) };
    static HORIZON: Cell<Time> = const { Cell::new(DISTANT) };
}

pub fn reset() {
    PAUSE.set(Duration::ZERO);
    SLEEPS_YIELD.set(false);
    STRIDE.set(Duration::ZERO);
    NOW.set(Time(0));
    lower_horizon();
}

/// Lets every deadline but `Time::NEVER` come.
pub fn lift_horizon() {
    HORIZON.set(Time::NEVER);
}

pub fn lower_horizon() {
    HORIZON.set(DISTANT);
}

/// Has each reading of the clock be `stride` later than the last.
pub fn hurry(stride: Duration) {
    STRIDE.set(stride);
}

pub fn now() -> Time {
    NOW.replace(NOW.get() + STRIDE.get())
}

/// No model is a simulation.
pub fn simulated_run() -> Option<u64> {
    None
}

pub fn instant() -> Instant {
    to_instant(now())
}

pub fn to_instant(time: Time) -> Instant {
    *START + (time - Time(0))
}

pub fn from_instant(instant: Instant) -> Time {
    Time(0) + instant.saturating_duration_since(*START)
}

pub fn will_come(deadline: Time) -> bool {
    deadline < HORIZON.get()
}

/// For a deadline that will come.
pub fn sleep_until(deadline: Time) {
    if SLEEPS_YIELD.get() {
        loom::thread::yield_now();
    } else if deadline > now() {
        perhaps_yield();
    }
    advance_to(deadline);
}

pub fn advance_to(time: Time) {
    NOW.set(NOW.get().max(time));
}

/// For a model with a thread that sleeps in a loop until others have moved.
pub fn let_sleeps_yield() {
    SLEEPS_YIELD.set(true);
}

/// For a model whose Ms spin: one pause then lasts until their next look.
pub fn let_pauses_take_time() {
    PAUSE.set(Duration::from_micros(50));
    pause();
}

pub fn pause() {
    NOW.set(NOW.get() + PAUSE.get());
}

pub use now as real_now;

pub fn virtual_now() -> Option<Time> {
    None
}

pub unsafe fn follow(_: Option<&AtomicU64>) {}

pub fn follows(_: &AtomicU64) -> bool {
    false
}

/// Has loom try both an early and a late timeout without spending a preemption: it tries this wait as a real one,
/// which returns at once, and as a spurious one, which yields.
fn perhaps_yield() {
    let choice = loom::sync::Notify::new();
    choice.notify();
    choice.wait();
}
