//! The clock's seam: the runtime reads the time, and sleeps on it, only here.

use super::time::Time;
use std::sync::LazyLock;
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline]
pub fn instant() -> Instant {
    Instant::now()
}

#[inline]
pub fn now() -> Time {
    let start = *START;
    Time(0) + instant().saturating_duration_since(start)
}

#[inline]
pub fn from_instant(instant: Instant) -> Time {
    Time(0) + instant.saturating_duration_since(*START)
}

/// Blocks the thread until it is unparked or `deadline` comes, or for no reason. Returns `false`, without blocking,
/// once the deadline has passed.
pub fn park_until(deadline: Time) -> bool {
    if deadline == Time::NEVER {
        std::thread::park();
        return true;
    }
    let left = deadline - now();
    if !left.is_zero() {
        std::thread::park_timeout(left);
    }
    !left.is_zero()
}
