//! A goroutine's start and end.

use super::current;
use super::joiner::Joiner;
use super::life::{Ended, Life};
use super::record::{Record, Shared};
use crate::wait::Killed;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub struct Goroutine<T> {
    pub record: Shared,
    thread: loom::thread::JoinHandle<Option<T>>,
}

pub fn go<T: 'static>(body: impl FnOnce() -> T + 'static) -> Goroutine<T> {
    let record = Record::share(true);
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
