//! Points in time that fit in an atomic and never overflow.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Nanoseconds on the runtime's clock. Sums saturate at [`Time::NEVER`], 584 years from the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const NEVER: Time = Time(u64::MAX);
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline]
    fn add(self, duration: Duration) -> Time {
        let nanoseconds = duration.as_secs().saturating_mul(1_000_000_000);
        Time(self.0.saturating_add(nanoseconds).saturating_add(duration.subsec_nanos().into()))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is later.
    #[inline]
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
