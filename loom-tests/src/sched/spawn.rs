//! A goroutine's start and end.

use super::current;
use super::joiner::Joiner;
use super::life::{Ended, Life};
use super::payload::Payload;
use super::record::{Record, Shared};
use crate::wait::Killed;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

pub struct Goroutine<T> {
    pub record: Shared,
    thread: loom::thread::JoinHandle<Option<T>>,
}

pub fn go<T: 'static>(body: impl FnOnce() -> T + 'static) -> Goroutine<T> {
    start(Record::share(true), body)
}

fn start<T: 'static>(record: Shared, body: impl FnOnce() -> T + 'static) -> Goroutine<T> {
    let own = record.clone();
    let thread = loom::thread::spawn(move || {
        let me = current::adopt(|| own);
        let result = catch_kill(body);
        assert!(!me.is_woken.get(), "a wake-up is left over");
        // SAFETY: the address is the one that `Life::end` shows, and `me` keeps this one's memory.
        match unsafe { Life::end(&me.life, |address| Joiner::claim(address)) } {
            Ended::Joined(Joiner::Waiter(Some(wakeup))) => wakeup.send(),
            Ended::Joined(Joiner::Future(waker)) => waker.wake(),
            _ => {}
        }
        result
    });
    Goroutine { record, thread }
}

pub enum Refusal {
    Killed,
}

pub enum Sequel {
    End,
}

type Body = unsafe fn(&Record, Option<Refusal>) -> Sequel;

pub struct Birth(Body);

impl Birth {
    pub fn new(_: &Location, body: Body, _name: Option<()>) -> Self {
        Self(body)
    }
}

impl current::Scheduler {
    /// It refuses nobody.
    pub unsafe fn spawn<F>(&self, birth: Birth, f: F) -> Result<Shared, Shared> {
        let record = Record::share(true);
        // SAFETY: the record is new, and the caller promises that the body expects an `F`.
        unsafe {
            record.payload.put(Payload::pack(f));
            Ok(start(record, move || birth.0(&current::me(), None)).record)
        }
    }
}

impl<T> Goroutine<T> {
    /// Waits by loom's own means, and not through `wait`. Returns `None` if a kill unwound the goroutine.
    pub fn finish(self) -> Option<T> {
        self.thread.join().unwrap()
    }
}

/// Returns `None` if a kill unwound `body`.
pub fn catch_kill<T>(body: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Killed>() => {
            current::end_unwind();
            None
        }
        Err(payload) => resume_unwind(payload),
    }
}
