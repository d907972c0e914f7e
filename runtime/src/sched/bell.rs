//! How a plain thread blocks until the winner of its wait wakes it.

use crate::sys::clock::Parker;
use crate::sys::sync::{AtomicU8, Ordering::*};
use crate::sys::time::Time;

const QUIET: u8 = 0;
const ASLEEP: u8 = 1;
const RUNG: u8 = 2;

pub struct Bell {
    state: AtomicU8,
    parker: Parker,
}

impl Bell {
    pub fn for_this_thread() -> Self {
        Self { state: AtomicU8::new(QUIET), parker: Parker::for_this_thread() }
    }

    /// # Safety
    /// The bell is valid, and its thread goes on waiting until it is rung. It may be freed the moment that it is.
    pub unsafe fn ring(bell: *const Self) {
        // SAFETY: each store of `RUNG` is the last access.
        unsafe {
            if (*bell).state.compare_exchange(QUIET, RUNG, Release, Relaxed).is_err() {
                let unparker = (*bell).parker.unparker();
                (*bell).state.store(RUNG, Release);
                unparker.unpark();
            }
        }
    }

    /// Returns once rung, or at `deadline` if `give_up` then says that nobody will ring.
    pub fn wait(&self, deadline: Time, give_up: impl FnOnce() -> bool) {
        let is_rung = || self.state.load(Acquire) == RUNG;
        let sleep_until = |deadline| {
            while !is_rung() && self.parker.park_until(deadline) {}
            is_rung()
        };
        let is_over = self.parker.poll(is_rung)
            || self.state.compare_exchange(QUIET, ASLEEP, Acquire, Acquire).is_err()
            || sleep_until(deadline)
            || give_up();
        if !is_over {
            sleep_until(Time::NEVER);
        }
        self.state.store(QUIET, Relaxed);
    }
}
