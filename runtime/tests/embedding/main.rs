//! The embedding examples, run as their users run them.
//!
//! The tests hold under every setting of `GMP_BACKEND`. Their bounds on time only tell a stall from progress.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod fixtures;

mod endings;
mod errors;
mod extremes;
mod language;
mod plugin;
mod rhai_host;
mod scripts;
