//! The runtime's `sys`, on loom. Each stand-in gives no more ordering than its original promises.

pub mod arena;
pub mod atomic;
pub mod barrier;
pub mod biased_lock;
#[path = "../../../runtime/src/sys/cache.rs"]
pub mod cache;
pub mod clock;
#[path = "../../../runtime/src/sys/descriptor/mod.rs"]
pub mod descriptor;
#[path = "../../../runtime/src/sys/fault.rs"]
mod fault;
mod injector;
pub mod locals;
pub mod os_thread;
pub mod parker;
#[path = "../../../runtime/src/sys/parking.rs"]
pub mod parking;
pub mod poller;
/// The locks that others here stand in for.
#[path = "../../../runtime/src/sys"]
pub mod real {
    pub mod biased_lock;
    pub mod spin_lock;
}
pub mod spin_lock;
pub mod sync;
#[path = "../../../runtime/src/sys/time.rs"]
pub mod time;

pub use fault::*;
pub use locals as late_local;

pub mod interception {
    pub fn has_signal_handler() -> bool {
        false
    }
}

/// No model forks.
pub mod fork {
    pub fn in_each_child(_: extern "C" fn()) -> std::io::Result<()> {
        Ok(())
    }

    pub fn is_child() -> bool {
        false
    }

    pub fn error(_: &str) -> std::io::Error {
        unreachable!()
    }

    pub fn end_of_goroutine() -> ! {
        unreachable!()
    }

    pub fn expect_other_thread() {}
}

/// Its lock is for data that outlives a run, or that no two of a model's threads use.
pub mod kernel {
    pub fn ask_for_short_slices() {}

    #[derive(Default)]
    pub struct Mutex<T>(std::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub const fn new(value: T) -> Self {
            Self(std::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> std::sync::MutexGuard<'_, T> {
            self.0.try_lock().unwrap()
        }
    }

    /// Loom may switch threads at any step anyway.
    pub fn yield_now() {}

    pub fn sleep(_: std::time::Duration) {
        loom::thread::yield_now();
    }
}

/// For each run of a model.
pub fn reset() {
    arena::reset();
    barrier::reset();
    clock::reset();
    locals::reset();
    os_thread::reset();
    parker::reset();
    sync::DOOR.take();
}

pub fn seed_random(_: u64) {}

/// A select tries its arms as they are written.
pub fn random_below(_bound: usize) -> usize {
    0
}
