//! Blocking code that knows nothing of gmp: it parks, it gets the results that a thread gets, and it can be stopped.
//!
//! It holds under every setting of `GMP_INTERCEPT` and `GMP_BACKEND`. A check that needs parking says when it is
//! skipped.

#![cfg(fibers)]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod crowd;
mod fixtures;
mod parking;

mod allocators;
mod cancelling;
mod inspecting;
mod like_threads;
mod linking;
mod random_calls;
mod sharing;
mod signals_and_forks;
mod unseen;
mod waits;
