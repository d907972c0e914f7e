//! The real loop of a socket call, and the real readiness.

pub mod cancel;
#[path = "../../../runtime/src/net/readiness.rs"]
mod readiness;
#[path = "../../../runtime/src/net/source.rs"]
pub mod source;
