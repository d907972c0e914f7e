//! A timer for a deadline that keeps moving away.

use gmp::time::{self, AfterFunc};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A connection's deadline moves later with every request, and is hardly ever reached. So the timer is left alone when
/// that happens. It rings early, and the poll that follows sets it for the deadline as it is then.
#[derive(Default)]
pub struct Alarm(Option<Setting>);

struct Setting {
    due: Instant,
    waker: Waker,
    timer: AfterFunc,
}

impl Alarm {
    /// Sees to it that `waker` is woken at `deadline` or before. `now` is the present time.
    pub fn wake_by(&mut self, deadline: Instant, now: Instant, waker: &Waker) {
        if self.0.as_ref().is_some_and(|set| now < set.due && set.due <= deadline && set.waker.will_wake(waker)) {
            return;
        }
        let ringer = waker.clone();
        let timer = time::after_func(deadline.saturating_duration_since(now), move || ringer.wake());
        self.0 = Some(Setting { due: deadline, waker: waker.clone(), timer });
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        self.timer.stop();
    }
}

/// `start + limit`, for any limit: `Duration::MAX` means never.
pub fn deadline(start: Instant, limit: Duration) -> Instant {
    const DECADE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    start + limit.min(DECADE)
}
