//! Time stands still until a timed sleep ends, which is a step that loom schedules like any other.
//!
//! A deadline beyond the horizon never comes, so that a distant timeout cannot make up for a lost wake-up.

use super::thread;
use super::time::Time;
use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A deadline that comes.
pub const SOON: Time = Time(1_000_000);
/// One that does not, unless the horizon is lifted.
pub const DISTANT: Time = Time(1_000_000_000);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    static STRIDE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static NOW: Cell<Time> = const { Cell::new(Time(0)) };
    static HORIZON: Cell<Time> = const { Cell::new(DISTANT) };
}

pub fn prepare() {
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

pub fn park_until(deadline: Time) -> bool {
    if !will_come(deadline) {
        thread::park();
        return true;
    }
    if deadline > now() {
        perhaps_yield();
        NOW.set(now().max(deadline));
    }
    false
}

pub type Unparker = thread::Thread;

pub struct Parker(thread::Thread);

impl Parker {
    pub fn for_this_thread() -> Self {
        Self(super::sync::current_thread())
    }

    pub fn poll(&self, done: impl Fn() -> bool) -> bool {
        done()
    }

    pub fn unparker(&self) -> Unparker {
        self.0.clone()
    }

    pub fn park_until(&self, deadline: Time) -> bool {
        park_until(deadline)
    }
}

/// Has loom try both an early and a late timeout without spending a preemption: it tries this wait as a real one,
/// which returns at once, and as a spurious one, which yields.
fn perhaps_yield() {
    let choice = loom::sync::Notify::new();
    choice.notify();
    choice.wait();
}
