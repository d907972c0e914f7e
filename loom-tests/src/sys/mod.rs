//! The runtime's `sys`, on loom. Each stand-in gives no more ordering than its original promises.

pub mod atomic;
pub mod barrier;
pub mod biased_lock;
pub mod clock;
mod injector;
pub mod poller;
/// The locks that others here stand in for.
#[path = "../../../runtime/src/sys"]
pub mod real {
    pub mod biased_lock;
    pub mod spin_lock;
}
pub mod spin_lock;
pub mod sync;
mod thread;
#[path = "../../../runtime/src/sys/time.rs"]
pub mod time;

/// A select tries its arms as they are written.
pub fn random_below(_bound: usize) -> usize {
    0
}
