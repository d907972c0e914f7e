//! The operating system and the processor, and the seams at which the loom models replace them.
//!
//! A protocol reaches atomics, locks, threads, fences and the clock only through this room. The models compile the
//! protocol's own source file against a `sys` that is built on loom.

pub mod arena;
pub mod bare_thread;
pub mod barrier;
pub mod biased_lock;
pub mod cache;
#[cfg(gmp_chaos)]
mod chaos;
pub mod clock;
pub mod descriptor;
pub mod env;
mod fault;
pub mod fork;
pub mod interception;
pub mod kernel;
pub mod late_local;
pub mod library;
pub mod os_thread;
pub mod parker;
pub mod parking;
pub mod poller;
pub mod random;
pub mod slabs;
pub mod spin_lock;
pub mod sync;
pub mod time;

pub use fault::{blame, fatal, invalid, no_thread, report};
pub use random::{random_below, seed_random};
