//! A process's life: its exit, signals, low limits, and what it gives back. Each test has a process to itself.

#![cfg(fibers)]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the stress test uses the rest")]
#[path = "../stress/faults.rs"]
mod faults;

mod exit;
mod limits;
mod memory;
mod signals;
