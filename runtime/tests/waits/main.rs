//! Channels, select, locks, timers, contexts and scopes, as their users see them.
//!
//! It is apart from the main suite because it counts allocations, which takes the whole binary's allocator. It holds
//! under every setting of `GMP_BACKEND`. Its bounds on time only tell a stall from progress.

#![cfg(any(target_os = "linux", windows))]
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "only the tests for Linux use some"))]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod fixtures;

mod broadcast;
mod callback_timer;
mod channels;
#[cfg(target_os = "linux")]
mod compiling;
mod context_waits;
mod contexts;
mod crowds;
mod dynamic_select;
#[cfg(target_os = "linux")]
mod examples;
mod finished;
mod leaving;
mod locks;
mod memory;
mod misuse;
mod model;
#[cfg(target_os = "linux")]
mod processes;
mod scheduling;
mod scopes;
mod select_macro;
#[cfg(target_os = "linux")]
mod signals;
mod timers;
