//! What the models of channels and locks have in common.

use crate::chan::{self, Receiver, Sender};
use crate::goroutines::{Goroutine, go};
use crate::model::{Plain, check, spawn};
use crate::sys::clock::{self, SOON};
use crate::sys::spin_lock;
use crate::wait::Timeout;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

thread_local! {
    /// A bit for each message's number.
    static LIVE: Cell<u32> = const { Cell::new(0) };
}

/// Fails the model if it is dropped twice, under a spin lock, or by a thread that its making does not happen before.
pub struct Message(usize, Plain<()>);

impl Message {
    pub fn new(number: usize) -> Self {
        LIVE.set(LIVE.get() | 1 << number);
        let message = Self(number, Plain::default());
        message.1.get();
        message
    }

    pub fn open(self) -> usize {
        self.0
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        assert_ne!(LIVE.replace(LIVE.get() & !(1 << self.0)), LIVE.get(), "a message is dropped twice");
        assert!(!spin_lock::is_any_held(), "a message is dropped under a spin lock");
        self.1.get();
    }
}

/// Checks `model` with each of `cases`, and that it leaks no message. It must join its threads.
pub fn check_each<C: Copy + Send + Sync + 'static>(preemptions: usize, cases: &[C], model: fn(C)) {
    for &case in cases {
        check(preemptions, move || {
            model(case);
            assert_eq!(LIVE.get(), 0, "a message is leaked");
        });
    }
}

pub const UNBOUNDED: usize = usize::MAX;

/// Both ends of a channel, which therefore stays connected. The main thread drops it, after the others are joined.
pub struct Pipe {
    pub tx: Sender<Message>,
    pub rx: Receiver<Message>,
}

impl Pipe {
    pub fn new(capacity: usize) -> Self {
        let (tx, rx) = ends(capacity);
        Self { tx, rx }
    }

    /// Holding messages from number 0 up.
    pub fn full(capacity: usize) -> Self {
        let pipe = Self::new(capacity);
        (0..capacity).for_each(|number| pipe.send(number));
        pipe
    }

    pub fn send(&self, number: usize) {
        self.tx.send(Message::new(number)).unwrap();
    }

    pub fn receive(&self) -> usize {
        self.rx.recv().unwrap().open()
    }

    pub fn rest(&self) -> Vec<usize> {
        self.rx.try_iter().map(Message::open).collect()
    }
}

pub fn ends(capacity: usize) -> (Sender<Message>, Receiver<Message>) {
    if capacity == UNBOUNDED { chan::unbounded() } else { chan::bounded(capacity) }
}

pub fn soon() -> Instant {
    clock::to_instant(SOON)
}

pub fn sorted(numbers: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut numbers: Vec<_> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers
}

/// How a waiter comes to give up.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    Timeout,
    Kill,
}

pub const LEAVINGS: [Leaving; 2] = [Leaving::Timeout, Leaving::Kill];

impl Leaving {
    pub fn limit(self) -> Timeout {
        if self == Self::Timeout { Timeout::At(SOON) } else { Timeout::NEVER }
    }

    pub fn deadline(self) -> Instant {
        clock::to_instant(if self == Self::Timeout { SOON } else { clock::DISTANT })
    }

    pub fn urge_now<T>(self, waiter: &Goroutine<T>) {
        if self == Self::Kill {
            waiter.task.kill();
        }
    }

    /// A kill comes from a thread of its own, so that it can fall in the middle of a hand-over.
    pub fn urge<T>(self, waiter: &Goroutine<T>) {
        if self == Self::Kill {
            let task = waiter.task;
            spawn(move || task.kill());
        }
    }
}

/// Starts a goroutine that borrows `shared`. The caller's share outlasts it, so a kill's unwinding takes no step,
/// during which std would see all of loom's threads as panicking.
pub fn go_with<S: 'static, T: 'static>(shared: &Rc<S>, body: impl FnOnce(&S) -> T + 'static) -> Goroutine<T> {
    let shared = shared.clone();
    go(move || body(&shared))
}
