//! Loom's threads, of which the kernel tells nothing.

use super::sync::fiber_local;
use std::any::Any;
use std::cell::Cell;
use std::io;
use std::time::Duration;

thread_local! {
    /// How many threads the runtime has started in this run.
    pub static STARTED: Cell<usize> = const { Cell::new(0) };
    pub static REFUSES_NEXT: Cell<bool> = const { Cell::new(false) };
}

fiber_local!(static IS_UNWINDING: Cell<bool> = Cell::new(false));

pub fn reset() {
    STARTED.set(0);
    REFUSES_NEXT.set(false);
}

pub struct JoinHandle<T>(loom::thread::JoinHandle<T>);

impl<T> JoinHandle<T> {
    pub fn join(self) -> std::thread::Result<T> {
        self.0.join()
    }

    pub fn is_finished(&self) -> bool {
        false
    }
}

pub fn spawn(_name: String, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    if REFUSES_NEXT.take() {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    // Spare threads that end and are replaced for ever would be more than loom allows.
    if STARTED.replace(STARTED.get() + 1) == 2 {
        super::clock::lower_horizon();
    }
    Ok(JoinHandle(crate::model::spawn_deep(work)))
}

/// That of std would answer for all of loom's threads at once.
pub fn panicking() -> bool {
    std::thread::panicking() && IS_UNWINDING.with(Cell::get)
}

pub fn resume_unwind(payload: Box<dyn Any + Send>) -> ! {
    IS_UNWINDING.with(|is_unwinding| is_unwinding.set(true));
    std::panic::resume_unwind(payload)
}

pub fn end_unwind() {
    IS_UNWINDING.with(Cell::take);
}

pub struct OsThread;

impl OsThread {
    pub fn cpu_time(&self) -> Option<Duration> {
        None
    }

    pub fn waits_on_futex(&self) -> Option<bool> {
        None
    }

    pub fn is_blocked(&self) -> Option<bool> {
        None
    }
}

pub fn count() -> Option<usize> {
    None
}

pub fn count_named(_: &str) -> usize {
    0
}

pub fn has_children() -> bool {
    false
}
