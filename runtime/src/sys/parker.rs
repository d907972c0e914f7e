//! How a thread sleeps until another wakes it, and how long it spins first.

use super::kernel::{self, Condvar, Mutex};
use super::sync::pause;
use super::{clock, time::Time};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

/// A token that one thread waits for, as in `thread::park`. Clones share the token.
///
/// The runtime does not use the token of std, which belongs to the user's code on that thread.
#[derive(Clone, Default)]
pub struct Parker(Arc<Token>);

#[derive(Default)]
struct Token {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Empty,
    Awaited,
    Given,
}

impl Parker {
    /// Blocks the thread until it is unparked or `deadline` comes, or for no reason. Returns `false`, without blocking,
    /// once the deadline has passed.
    pub fn park_until(&self, deadline: Time) -> bool {
        let timeout = (deadline != Time::NEVER).then(|| deadline - clock::now());
        if timeout == Some(Duration::ZERO) {
            return false;
        }
        let mut state = self.0.state.lock();
        if *state != State::Given {
            *state = State::Awaited;
            state = match timeout {
                Some(timeout) => self.0.changed.wait_timeout(state, timeout).0,
                None => self.0.changed.wait(state),
            };
        }
        *state = State::Empty;
        true
    }

    /// The same as `park_until`, for a sleep that goroutines' timers depend on.
    pub fn park_precisely_until(&self, deadline: Time) -> bool {
        let timeout = deadline - clock::now();
        !timeout.is_zero() && kernel::with_precise_timers(timeout, || self.park_until(deadline))
    }

    pub fn unpark(&self) {
        self.0.wake_by_ref();
    }

    /// Forgets an `unpark` that has come.
    pub fn clear(&self) {
        *self.0.state.lock() = State::Empty;
    }

    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

impl Wake for Token {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before = std::mem::replace(&mut *self.state.lock(), State::Given);
        if before == State::Awaited {
            self.changed.notify_one();
        }
    }
}

/// How long to spin before sleeping: up to about what a sleep and its wake-up cost. Two threads that wake each other
/// and spin for less than that never get out of sleeping; one whose waits are long should not spin at all.
#[derive(Clone, Copy)]
pub struct Spin(pub Duration);

impl Default for Spin {
    fn default() -> Self {
        Self(Duration::from_micros(64))
    }
}

impl Spin {
    /// Waits for `is_done` without sleeping. Yielding lets the other side run if it shares this processor.
    pub fn until(self, is_done: impl Fn() -> bool) -> bool {
        for _ in 0..64 {
            pause(1);
            if is_done() {
                return true;
            }
        }
        let end = clock::real_now() + self.0;
        while !is_done() && clock::real_now() < end {
            kernel::yield_now();
        }
        is_done()
    }

    /// Parks, and learns from the length of the sleep.
    pub fn learn_from(&mut self, deadline: Time, park: impl FnOnce(Time) -> bool) -> bool {
        let start = clock::now();
        let has_blocked = park(deadline);
        let end = clock::now();
        // A short timeout says nothing of how soon events come.
        *self = self.after(if end < deadline { end - start } else { Duration::MAX });
        has_blocked
    }

    pub fn after(self, slept: Duration) -> Self {
        if slept < 2 * Self::default().0 { Self::default() } else { Self(Duration::from_micros(2).max(self.0 / 2)) }
    }
}
