//! The caller as a worker, pinning, resizing, priorities, sliced tasks and draining, as their users see them.
//!
//! It holds under every setting of `GMP_BACKEND`: a test that needs fibers checks for `Unsupported` without them.

#![cfg(any(target_os = "linux", windows))]
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "only the tests for Linux use some"))]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod fixtures;

mod caller;
mod draining;
#[cfg(target_os = "linux")]
mod fair_server;
mod lock_order;
mod panic_policy;
mod pinning;
mod priorities;
mod resizing;
mod sliced;
mod thread_lock;
mod workers;
