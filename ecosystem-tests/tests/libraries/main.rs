//! Libraries that keep state for each thread, used by goroutines that change threads in the midst of it.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the runtime's suite uses the rest")]
#[path = "../../../runtime/tests/suite/support/mod.rs"]
mod support;

#[path = "../migration/mod.rs"]
mod migration;

mod concurrency;
mod data;
mod foreign;
mod profiling;
mod recursion;
mod spans;
mod standard;
