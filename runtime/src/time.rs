//! Timers and tickers that can be stopped and reset, and calls that are put off.
//!
//! Any `Duration` is valid: one of over a century counts as that. A [`Timer`] or [`Ticker`] that nobody is waiting
//! for costs nothing but its memory, and belongs to no runtime.

use crate::chan::{self, Receiver};
use crate::sched::{Deferred, Reason, refuse_in_simulation};
use crate::sync::Mutex;
use crate::sys::clock;
use crate::{task, wait};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The time on the runtime's clock: [`Instant::now`], except in a [simulation](crate::sim), which has its own.
#[inline]
pub fn now() -> Instant {
    clock::instant()
}

/// The same as [`sleep`](crate::sleep), until `deadline`.
#[track_caller]
pub fn sleep_until(deadline: Instant) {
    wait::enter(Reason::Sleep);
    wait::sleep_until(clock::from_instant(deadline));
}

/// One message after a while: the time at which it was due. It is a [`Receiver`], also in
/// [`select!`](crate::select).
///
/// Once [`stop`](Self::stop) or [`reset`](Self::reset) has returned, nothing from the old setting arrives.
///
/// ```
/// use std::time::Duration;
///
/// let timer = gmp::time::Timer::new(Duration::from_secs(3600));
/// assert!(timer.reset(Duration::from_millis(1)));
/// timer.recv().unwrap();
/// assert!(!timer.stop());
/// ```
#[derive(Debug)]
pub struct Timer(Receiver<Instant>);

impl Timer {
    /// Due after `duration`.
    pub fn new(duration: Duration) -> Self {
        Self(chan::after(duration))
    }

    /// Withdraws the message. Returns `false` if it had been received, or withdrawn before.
    #[track_caller]
    pub fn stop(&self) -> bool {
        self.0.reschedule(None, None)
    }

    /// Stops the timer, and makes it due after `duration`. Returns what [`stop`](Self::stop) would.
    #[track_caller]
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.reschedule(Some(duration), None)
    }
}

/// A message each period: the time at which it was due. While one is not taken, the following ones are skipped. It
/// is a [`Receiver`], also in [`select!`](crate::select).
///
/// ```
/// use std::time::Duration;
///
/// let ticker = gmp::time::Ticker::new(Duration::from_millis(1));
/// let ticks: Vec<_> = ticker.iter().take(3).collect();
/// assert!(ticks[2] - ticks[0] >= Duration::from_millis(2));
/// ticker.stop();
/// ```
#[derive(Debug)]
pub struct Ticker(Receiver<Instant>);

impl Ticker {
    /// The first tick is due after `period`.
    ///
    /// # Panics
    /// If the period is zero.
    #[track_caller]
    pub fn new(period: Duration) -> Self {
        Self(chan::tick(check_period(period)))
    }

    /// No tick arrives after this, not even one that was due. The channel stays connected, as in Go.
    #[track_caller]
    pub fn stop(&self) {
        self.0.reschedule(None, None);
    }

    /// Stops the ticker, and starts it again with this period.
    ///
    /// # Panics
    /// If the period is zero.
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        self.0.reschedule(Some(period), Some(check_period(period)));
    }
}

#[track_caller]
fn check_period(period: Duration) -> Duration {
    assert!(!period.is_zero(), "a tick period of zero is impossible");
    period
}

macro_rules! is_receiver {
    ($($type:ty),*) => {$(
        impl Deref for $type {
            type Target = Receiver<Instant>;

            fn deref(&self) -> &Receiver<Instant> {
                &self.0
            }
        }
    )*};
}

is_receiver!(Timer, Ticker);

/// Runs `f` in a goroutine after `duration`, unless that is [stopped](AfterFunc::stop).
///
/// It is like a goroutine that sleeps first, but has no stack until then: it belongs to the caller's runtime, counts
/// in its metrics, and is waited for or killed at its shutdown.
///
/// ```
/// let (tx, rx) = gmp::chan::bounded(1);
/// gmp::time::after_func(std::time::Duration::from_millis(1), move || tx.send("now").unwrap());
/// assert_eq!(rx.recv(), Ok("now"));
/// ```
#[track_caller]
pub fn after_func<T>(duration: Duration, f: impl FnOnce() -> T + Send + 'static) -> AfterFunc {
    let call = task::spawn_later(move || drop(f()));
    call.start_after(duration);
    AfterFunc { call, is_simulated: clock::simulated_run().is_some() }
}

/// See [`after_func`]. Dropping it does not stop the call.
#[derive(Clone)]
pub struct AfterFunc {
    call: Deferred,
    is_simulated: bool,
}

impl std::panic::UnwindSafe for AfterFunc {}
impl std::panic::RefUnwindSafe for AfterFunc {}

impl AfterFunc {
    /// Drops the function without calling it. Returns `false` if it has been started, or stopped before.
    #[track_caller]
    pub fn stop(&self) -> bool {
        self.may_change() && self.call.cancel()
    }

    /// Makes the call due after `duration` instead. Returns `false`, and does nothing, if it has been started or
    /// stopped. A [`CallbackTimer`] can be armed again even then.
    #[track_caller]
    pub fn reset(&self, duration: Duration) -> bool {
        self.may_change() && self.call.start_after(duration)
    }

    /// A simulation fails instead of changing a call that belongs to a real runtime.
    #[track_caller]
    fn may_change(&self) -> bool {
        wait::announce("stops or resets a timer");
        self.is_simulated || refuse_in_simulation("an `after_func` of another runtime").is_ok()
    }
}

impl fmt::Debug for AfterFunc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("AfterFunc { .. }")
    }
}

/// Calls a function in a new goroutine each time that it comes due, and can be armed again at any time.
///
/// While it is armed it is an [`after_func`] of the runtime that armed it, so dropping it does not stop the call.
/// Clones are the same timer. The function is given the timer, so that it can arm it again. If the timer comes due
/// while an earlier call is still running, the two calls overlap.
///
/// ```
/// use std::time::Duration;
///
/// let (tx, saves) = gmp::chan::unbounded();
/// let autosave = gmp::time::CallbackTimer::new(Duration::from_secs(3600), move |_| tx.send("saved").unwrap());
/// for _ in 0..3 {
///     autosave.reset(Duration::from_millis(1));
///     assert_eq!(saves.recv(), Ok("saved"));
/// }
/// assert!(!autosave.stop());
/// ```
#[derive(Clone)]
pub struct CallbackTimer(Arc<Callback>);

struct Callback<F: ?Sized = dyn Fn(&CallbackTimer) + Send + Sync> {
    /// The lock is held while a call is set, so a call that arms the timer at once is not taken for an older one.
    latest: Mutex<Option<AfterFunc>>,
    function: F,
}

impl CallbackTimer {
    /// Armed to call `f` after `duration`.
    #[track_caller]
    pub fn new(duration: Duration, f: impl Fn(&CallbackTimer) + Send + Sync + 'static) -> Self {
        let timer = Self(Arc::new(Callback { latest: Mutex::new(None), function: f }));
        timer.reset(duration);
        timer
    }

    /// Withdraws the call that is pending, and returns whether there was one. It does not wait for a call that has
    /// started.
    #[track_caller]
    pub fn stop(&self) -> bool {
        let _no_kill = task::defer_kill();
        self.0.latest.lock().take().is_some_and(|call| call.stop())
    }

    /// Makes the next call due after `duration`, in place of one that is pending. Returns whether there was one.
    #[track_caller]
    pub fn reset(&self, duration: Duration) -> bool {
        let _no_kill = task::defer_kill();
        let mut latest = self.0.latest.lock();
        let was_pending = latest.as_ref().is_some_and(|call| call.reset(duration));
        if !was_pending {
            let timer = self.clone();
            *latest = Some(after_func(duration, move || (timer.0.function)(&timer)));
        }
        was_pending
    }
}

impl fmt::Debug for CallbackTimer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("CallbackTimer { .. }")
    }
}
