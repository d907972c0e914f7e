//! The clock's seam: the runtime reads the time, and sleeps on it, only here.

use super::time::Time;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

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
pub struct Parker(crossbeam_utils::sync::Parker);

impl Parker {
    pub fn for_this_thread() -> Self {
        Self(crossbeam_utils::sync::Parker::new())
    }

    pub fn unparker(&self) -> crossbeam_utils::sync::Unparker {
        self.0.unparker().clone()
    }

    /// As [`park_until`].
    pub fn park_until(&self, deadline: Time) -> bool {
        block_until(deadline, || self.0.park(), |timeout| self.0.park_timeout(timeout))
    }
}
