//! Sockets and pipes, as their users see them. Everything stays on loopback, between sockets that the test has made.
//!
//! It holds under every setting of `GMP_BACKEND`. Its bounds on time only tell a stall from progress.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the tests of waits use the rest")]
#[path = "../waits/fixtures.rs"]
mod callers;

mod fixtures;
mod measures;

#[cfg(all(feature = "futures-io", feature = "tokio"))]
mod asynchronous;
mod conversions;
mod faults;
mod leaving;
mod pollable;
mod scheduling;
mod selecting;
mod sharing;
mod streams;
mod tls;

/// std's types are the specification, so the same tests run on both.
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
