//! How a plain thread blocks until whoever has ended its wait wakes it.

use crate::sys::parker::{Parker, Spin};
use crate::sys::sync::{AtomicU8, Ordering::*};
use crate::sys::time::Time;
use std::cell::Cell;

const EMPTY: u8 = 0;
const ASLEEP: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
pub struct ThreadParker {
    state: AtomicU8,
    parker: Parker,
    /// Only the thread itself uses this.
    spin: Cell<Spin>,
}

impl ThreadParker {
    /// # Safety
    /// The parker is valid, and its thread goes on waiting until it is woken. It may be freed the moment that it is.
    pub unsafe fn unpark(this: *const Self) {
        // SAFETY: each store of `WOKEN` is the last access.
        unsafe {
            if (*this).state.compare_exchange(EMPTY, WOKEN, Release, Relaxed).is_err() {
                let parker = (*this).parker.clone();
                (*this).state.store(WOKEN, Release);
                parker.unpark();
            }
        }
    }

    /// Returns once woken, or at `deadline` if `give_up` then says that nobody will wake the thread.
    pub fn park(&self, deadline: Time, give_up: impl FnOnce() -> bool) {
        let is_woken = || self.state.load(Acquire) == WOKEN;
        let mut spin = self.spin.get();
        let has_spun = spin.until(is_woken);
        let mut sleep_until = |deadline| {
            while !is_woken() && spin.learn_from(deadline, |deadline| self.parker.park_until(deadline)) {}
            is_woken()
        };
        let is_over = has_spun
            || self.state.compare_exchange(EMPTY, ASLEEP, Acquire, Acquire).is_err()
            || sleep_until(deadline)
            || give_up();
        if !is_over {
            sleep_until(Time::NEVER);
        }
        self.spin.set(spin);
        self.state.store(EMPTY, Relaxed);
    }
}
