//! Which goroutine runs next, and where a runnable one is queued.

#![forbid(unsafe_code)]

mod look_ahead;
pub mod pick;
mod polling;
pub mod steal;
mod wake;

pub use wake::Arrival;
