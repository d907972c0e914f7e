//! The runtime's `sys`, on loom. Each stand-in gives no more ordering than its original promises.

pub mod atomic;
pub mod barrier;
pub mod clock;
mod injector;
#[path = "../../../runtime/src/sys/spin_lock.rs"]
pub mod real_spin_lock;
pub mod spin_lock;
pub mod sync;
mod thread;
#[path = "../../../runtime/src/sys/time.rs"]
pub mod time;

/// A select tries its arms as they are written.
pub fn random_below(_bound: usize) -> usize {
    0
}
