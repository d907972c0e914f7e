//! A parker that orders only an `unpark` before the `park` that takes it.
//!
//! Loom's `unpark` orders memory even if its target never parks, and wakes a thread that waits for a lock. So it is
//! called only on a thread that is inside `park`.

use super::time::Time;
use super::{clock, spin_lock};
use crate::model::Ghost;
use loom::sync::atomic::{AtomicI8, Ordering::*};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

const PARKED: i8 = -1;
const EMPTY: i8 = 0;
const NOTIFIED: i8 = 1;

thread_local! {
    /// Lets a woken thread run before its waker's next instruction. Loom alone switches only before a step that it sees,
    /// so it would miss a late write to a waiter's stack.
    pub static WAKERS_YIELD: Cell<bool> = const { Cell::new(false) };
    static TOKENS: RefCell<Vec<Rc<Token>>> = const { RefCell::new(Vec::new()) };
}

pub fn reset() {
    WAKERS_YIELD.set(false);
    TOKENS.take();
}

struct Token {
    state: AtomicI8,
    sleeper: Ghost<Option<loom::thread::Thread>>,
}

/// The number of a token, which lasts until the model's next run.
#[derive(Clone)]
pub struct Parker(usize);

impl Default for Parker {
    fn default() -> Self {
        let token = Rc::new(Token { state: AtomicI8::new(EMPTY), sleeper: Ghost::default() });
        Self(TOKENS.with_borrow_mut(|tokens| {
            tokens.push(token);
            tokens.len() - 1
        }))
    }
}

impl Parker {
    fn token(&self) -> Rc<Token> {
        TOKENS.with_borrow(|tokens| tokens[self.0].clone())
    }

    /// A deadline that will come does so whether or not there is a token.
    pub fn park_until(&self, deadline: Time) -> bool {
        if clock::will_come(deadline) {
            clock::sleep_until(deadline);
            return false;
        }
        let token = self.token();
        token.sleeper.set(Some(loom::thread::current()));
        // Loom switches threads before an operation, so nothing comes between this one and the park.
        if token.state.fetch_sub(1, Acquire) == EMPTY {
            loom::thread::park();
            token.state.swap(EMPTY, Acquire);
        }
        true
    }

    pub fn park_precisely_until(&self, deadline: Time) -> bool {
        self.park_until(deadline)
    }

    pub fn unpark(&self) {
        let token = self.token();
        if token.state.swap(NOTIFIED, Release) == PARKED {
            token.sleeper.take().unwrap().unpark();
        }
        if WAKERS_YIELD.get() {
            loom::thread::yield_now();
        }
    }

    pub fn clear(&self) {
        self.token().state.swap(EMPTY, Acquire);
    }

    pub fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}

/// A spin only repeats the look that it begins with.
#[derive(Clone, Copy, Default)]
pub struct Spin(pub Duration);

impl Spin {
    pub fn until(self, is_done: impl Fn() -> bool) -> bool {
        assert!(!spin_lock::is_any_held(), "waits under a spin lock");
        crate::goroutines::before_park();
        is_done()
    }

    pub fn learn_from(&mut self, deadline: Time, park: impl FnOnce(Time) -> bool) -> bool {
        park(deadline)
    }

    pub fn after(self, _: Duration) -> Self {
        self
    }
}
