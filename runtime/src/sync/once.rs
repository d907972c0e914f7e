//! Doing something once.

use super::Mutex;
use crate::sys::sync::{AtomicBool, Ordering::*, const_fn};

/// Runs one initialisation, however many ask for it.
///
/// ```
/// static SET_UP: gmp::sync::Once = gmp::sync::Once::new();
///
/// let mut runs = 0;
/// SET_UP.call_once(|| runs += 1);
/// SET_UP.call_once(|| runs += 1);
/// assert_eq!(runs, 1);
/// ```
#[derive(Debug, Default)]
pub struct Once {
    is_completed: AtomicBool,
    running: Mutex<()>,
}

impl Once {
    const_fn! {
        /// One that has not run.
        pub fn new() -> Self {
            Self { is_completed: AtomicBool::new(false), running: Mutex::new(()) }
        }
    }

    /// Calls `f`, unless an earlier call has completed. If another call is under way, this waits for it. If `f` panics
    /// or is killed, the next caller runs its own function.
    #[inline]
    #[track_caller]
    pub fn call_once(&self, f: impl FnOnce()) {
        if !self.is_completed.load(Acquire) {
            let _alone = self.running.lock();
            if !self.is_completed.load(Acquire) {
                f();
                self.is_completed.store(true, Release);
            }
        }
    }

    /// Whether a call has completed.
    #[inline]
    #[track_caller]
    pub fn is_completed(&self) -> bool {
        crate::wait::announce("asks whether a `Once` has run");
        self.is_completed.load(Acquire)
    }
}
