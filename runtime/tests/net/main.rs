//! Sockets and pipes, as their users see them. Everything stays on loopback, between sockets that the test has made.
//!
//! It holds under every setting of `GMP_BACKEND`. Its bounds on time only tell a stall from progress.

#![cfg(any(target_os = "linux", windows))]
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "only the tests for Linux use some"))]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the tests of waits use the rest")]
#[path = "../waits/fixtures.rs"]
mod callers;

mod portable;

#[cfg(target_os = "linux")]
mod fixtures;
#[cfg(target_os = "linux")]
mod measures;

#[cfg(all(target_os = "linux", feature = "futures-io", feature = "tokio"))]
mod asynchronous;
#[cfg(target_os = "linux")]
mod conversions;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod leaving;
#[cfg(target_os = "linux")]
mod pollable;
#[cfg(target_os = "linux")]
mod scheduling;
#[cfg(target_os = "linux")]
mod selecting;
#[cfg(target_os = "linux")]
mod sharing;
#[cfg(target_os = "linux")]
mod streams;
#[cfg(target_os = "linux")]
mod tls;

/// std's types are the specification, so the same tests run on both.
#[cfg(target_os = "linux")]
mod like_std {
    mod on_gmp {
        use gmp::net::{self, unix};
        include!("like_std.rs");
    }

    mod on_std {
        use std::{net, os::unix::net as unix};
        include!("like_std.rs");
    }
}
