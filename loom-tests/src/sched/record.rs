//! A record of the real `Life`, `Waiter` and `Bell`. A goroutine's bell stands for the run queues, which likewise
//! order the waker before the woken and nothing else.

use super::bell::Bell;
use super::life::Life;
use super::payload::Payload;
use super::waiter::{Outcome, Waiter};
use crate::model::{Freeable, Ghost};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

#[derive(Default)]
pub struct Record {
    pub life: Life,
    pub waiter: Waiter,
    pub payload: Payload,
    this: Weak<Freeable<Record>>,
    bell: OnceLock<Bell>,
    is_goroutine: bool,
    is_relay: bool,
    relayed: Ghost<Option<Waker>>,
    /// A wake-up has been sent and not yet taken.
    pub(super) is_woken: Ghost<bool>,
    /// Its thread has blocked, and has not been woken.
    pub is_asleep: Ghost<bool>,
}

impl Default for Payload {
    fn default() -> Self {
        Self::empty()
    }
}

#[derive(Clone)]
pub struct Shared(Arc<Freeable<Record>>);

impl Shared {
    pub unsafe fn acquire(record: &Record) -> Self {
        Self(record.this.upgrade().expect("the record has a reference"))
    }
}

impl Deref for Shared {
    type Target = Freeable<Record>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Record {
    pub(super) fn share(is_goroutine: bool) -> Shared {
        let record = Self { is_goroutine, ..Self::default() };
        if is_goroutine {
            record.life.begin()
        } else {
            record.life.begin_done()
        }
        Shared(Arc::new_cyclic(|this| Freeable::new(Self { this: this.clone(), ..record })))
    }

    pub fn relay(waker: Waker) -> Self {
        let relay = Self { is_relay: true, ..Self::default() };
        relay.relayed.set(Some(waker));
        relay
    }

    pub fn is_relay(&self) -> bool {
        self.is_relay
    }

    pub unsafe fn retire_relay(&self) -> Waker {
        self.relayed.take().expect("a relay has one winner")
    }

    /// For the record's own thread, before it waits.
    pub(super) fn hang_bell(&self) {
        self.bell.get_or_init(Bell::for_this_thread);
    }

    pub(super) fn bell(&self) -> &Bell {
        self.bell.get().expect("a record that waits has a thread")
    }

    pub fn id(&self) -> u64 {
        self.this.as_ptr().addr() as u64
    }

    pub fn is_thread(&self) -> bool {
        !self.is_goroutine
    }

    pub fn claim(&self, outcome: Outcome) -> Option<Wakeup> {
        self.won(self.waiter.claim(outcome))
    }

    pub fn unpark(&self) {
        if let Some(wakeup) = self.won(self.waiter.unpark()) {
            wakeup.send();
        }
    }

    pub fn kill(&self) {
        if !self.life.is_done()
            && let Some(wakeup) = self.won(self.waiter.kill())
        {
            wakeup.send();
        }
    }

    pub fn kill_each(records: &[Shared]) {
        records.iter().for_each(|record| record.kill());
    }

    pub fn won(&self, has_claimed: bool) -> Option<Wakeup> {
        has_claimed.then(|| Wakeup(self.into()))
    }
}

#[must_use]
pub struct Wakeup(NonNull<Record>);

// SAFETY: any thread may pay it.
unsafe impl Send for Wakeup {}

impl Wakeup {
    pub fn send(self) {
        // SAFETY: the waiter stays until its bell is rung.
        unsafe {
            if self.0.as_ref().is_relay {
                return self.0.as_ref().retire_relay().wake();
            }
            assert!(!self.0.as_ref().is_woken.replace(true), "woken twice");
            Bell::ring(self.0.as_ref().bell());
        }
        if super::running::WAKERS_YIELD.get() {
            loom::thread::yield_now();
        }
    }
}
