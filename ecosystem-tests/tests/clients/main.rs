//! Blocking libraries, unchanged, against real servers on loopback: whether they park, what stops them, and their cost.
//!
//! `--nocapture` prints the costs. A test says that it is skipped if its server is not installed, or if it needs
//! parking and this run has none.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[allow(dead_code, unused_imports, reason = "the runtime's suite uses the rest")]
#[path = "../../../runtime/tests/suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the runtime's tests use the kinds of wait in std")]
#[path = "../../../runtime/tests/intercept/crowd.rs"]
mod crowd;
#[path = "../../../runtime/tests/intercept/parking.rs"]
mod parking;

mod costs;
mod daemons;
mod library_crowds;
mod web_server;

mod http;
mod in_process;
mod postgres;
mod redis;
mod websockets;
