//! Dumps, metrics and traces, as their users see them. It holds under every setting of `GMP_BACKEND`.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod cycles;
mod dump;
mod metrics;
mod stacks;
mod trace;
mod watching;
