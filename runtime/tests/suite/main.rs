//! The runtime as its users see it. It is one binary, since each costs a link.
//!
//! The suite holds under every setting of `GMP_BACKEND` and `GMP_GUARDS`. Its bounds on time only tell a stall from
//! progress; speed is for the benchmarks.

#![cfg(target_os = "linux")]

mod support;

mod blocking;
mod c_library;
mod discovery;
mod fork;
mod go_macro;
mod goroutines;
mod growth;
mod harness;
mod hosting;
mod kill;
mod locals;
mod locals_elsewhere;
mod neighbours;
mod os_thread;
#[cfg(not(static_libc))]
mod plugins;
mod resources;
mod reuse;
mod scheduling;
mod settings;
mod shutdown;
mod stacks;
mod thread_limit;
mod thread_locals;
mod thread_state;
mod waiting;
mod wc;
