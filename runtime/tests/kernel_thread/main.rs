//! What belongs to the kernel's thread: C's locks, signal handlers and masks, settings, sandboxes and clocks.

#![cfg(intercept)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "they are plain calls of the C library, on local values")]

#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod changes;
mod children;
mod clocks;
mod fixtures;
mod locks;
mod signals;
