//! `block_on`, awaiting a goroutine, and channels as futures. It holds under every setting of `GMP_BACKEND`.

#![cfg(any(target_os = "linux", windows))]
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "only the tests for Linux use some"))]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the tests of waits use the rest")]
#[path = "../waits/fixtures.rs"]
mod fixtures;

mod probe;

mod block_on;
mod cancelling;
mod channels;
mod join;
mod timers;
mod wakers;
mod with_tokio;
