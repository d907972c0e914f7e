//! Channels, select, locks, timers, contexts and scopes, as their users see them.
//!
//! It is apart from the main suite because it counts allocations, which takes the whole binary's allocator. It holds
//! under every setting of `GMP_BACKEND`. Its bounds on time only tell a stall from progress.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod fixtures;

mod broadcast;
mod callback_timer;
mod channels;
mod compiling;
mod context_waits;
mod contexts;
mod crowds;
mod dynamic_select;
mod examples;
mod finished;
mod leaving;
mod locks;
mod memory;
mod misuse;
mod model;
mod processes;
mod scheduling;
mod scopes;
mod select_macro;
mod signals;
mod timers;
