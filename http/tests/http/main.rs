//! The server, as its clients and its handlers see it. Everything stays on loopback, with servers that the tests start.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the runtime's tests use the rest")]
#[path = "../../../runtime/tests/suite/support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the runtime's tests use the rest")]
#[path = "../../../runtime/tests/net/measures.rs"]
mod measures;

mod client;
mod example;
mod fixtures;

mod handlers;
mod http2;
mod http_server;
mod limits;
mod routing;
mod service;
mod simulated;
mod stopping;
mod tls;
mod tools;
mod upgrades;
