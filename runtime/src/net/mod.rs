//! Sockets that park the goroutine, and not its thread.

mod cancel;
mod readiness;
#[allow(dead_code)]
mod source;

pub use cancel::with_context;
