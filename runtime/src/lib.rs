//! Goroutines for Rust: plain blocking code on Go's work-stealing scheduler.
//!
//! ```
//! use gmp::go;
//! use std::time::Duration;
//!
//! fn square_slowly(n: u64) -> u64 {
//!     gmp::sleep(Duration::from_millis(10));
//!     n * n
//! }
//!
//! let squares: Vec<_> = (1..=1000).map(|n| go!(square_slowly(n))).collect();
//! let sum: u64 = squares.into_iter().map(|square| square.join().unwrap()).sum();
//! assert_eq!(sum, 333_833_500);
//! ```
//!
//! **A goroutine is a cheap thread.** Safe code that is right on [`std::thread`] is right inside [`go!`]:
//! thread-locals, `std::sync::Mutex`, blocking calls, long loops and panics. The exceptions are few:
//!
//! - a stack is 1 MiB unless [`Builder::stack_size`] says otherwise;
//! - thread-locals and `ThreadId`s are reused and outlive `join`, as on a thread pool ([`goroutine_local!`] is not);
//! - [pinned](Builder::pin_to) goroutines share a thread, so one that blocks it holds up the others;
//! - a goroutine that calls into gmp while C holds a lock which records its thread needs [`lock_os_thread`], and a
//!   [kill](Goroutine::kill) must not unwind through C.
//!
//! A call here that waits *parks* the goroutine: its thread, called a *worker*, runs other goroutines until the wait
//! ends. The same call works on any other thread, called a *plain thread*, where it blocks. A worker runs goroutines
//! while it holds one of the runtime's [Ps](RuntimeBuilder::procs), of which there is one for each CPU.
//!
//! Nothing starts until it is first used. Goroutines are cheap only with the [fiber backend](Backend::Fibers).
//!
//! | To | See |
//! |---|---|
//! | start goroutines | [`go!`], [`run`], [`Builder`], [`scope()`], [`try_scope`], [`JoinSet`] |
//! | pass and share values | [`chan`], [`select!`], [`sync`], [`goroutine_local!`] |
//! | wait for a time, a socket or a future | [`sleep`], [`time`], [`net`], [`block_on`] |
//! | catch signals, and run child processes | [`signal`], [`process`] |
//! | block or compute for long | [`blocking`], [`checkpoint`], [`stack`] |
//! | stop goroutines | [`Context`], [`Goroutine::kill`], [`Runtime::shutdown`] |
//! | direct the scheduler | [`RuntimeBuilder`], [`Priority`], [`Sliced`] |
//! | use libraries that keep much for each thread | [`on_os_thread`], [`alloc`] |
//! | debug and test | [`inspect`], [`sim`] |

#![warn(missing_docs)]

// Each module uses only those above it. docs/architecture.md is the map.
mod sys;

mod fiber;

mod sched;

mod wait;

pub mod inspect;

mod task;

pub mod alloc;
pub mod chan;
pub mod stack;
pub mod sync;

mod context;
mod finished;
pub mod time;
#[cfg(feature = "tracing")]
pub mod tracing;

mod scope;
mod sliced;

pub mod net;
#[cfg(unix)]
pub mod process;
#[cfg(unix)]
pub mod signal;

#[cfg(intercept)]
mod intercept;

pub mod sim;

#[cfg(test)]
mod tests;

pub use context::{Cancel, Cause, Context, OnCancel};
pub use fiber::Backend;
pub use inspect::{Dump, Metrics};
pub use sched::{Priority, Reason, State};
pub use scope::{JoinSet, Scope, ScopedJoinHandle, TryScope, scope, try_scope};
pub use sliced::{Sliced, Step};
pub use task::*;
pub use wait::block_on;

/// Whether std's blocking calls, and those of libraries on top of it, park goroutines in this process.
///
/// They do by default, on Linux with glibc or musl. They do not without the feature `intercept`, with `GMP_INTERCEPT=off`, or
/// where std is linked dynamically or another version of gmp in the same program has come first.
pub fn is_intercepting() -> bool {
    sys::interception::start().unwrap_or(false)
}

/// The manual's examples run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../../docs/coming-from-go.md")]
    struct ComingFromGo;
    #[doc = include_str!("../../docs/libraries.md")]
    struct Libraries;
    #[cfg(unix)]
    #[doc = include_str!("../../docs/networking.md")]
    struct Networking;
    #[cfg(unix)]
    #[doc = include_str!("../../docs/blocking.md")]
    struct Blocking;
    #[doc = include_str!("../../docs/async.md")]
    struct Async;
    #[doc = include_str!("../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/scheduling.md")]
    struct Scheduling;
}

/// For the macros.
#[doc(hidden)]
pub mod __private {
    pub use crate::chan::select_macro::{Arm, select};
    pub use crate::task::go::spawn_expression;
    pub use crate::task::local::Slot;
}
