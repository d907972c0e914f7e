//! Deterministic testing: runs your concurrent code in many orders, finds one in which it fails, and replays that.
//!
//! ```
//! use gmp::{go, sim, sync::Mutex};
//! use std::sync::Arc;
//!
//! fn transfer_both_ways() {
//!     let accounts = Arc::new([Mutex::new(10), Mutex::new(10)]);
//!     let transfers = [0, 1].map(|from| {
//!         let accounts = accounts.clone();
//!         go!(move || {
//!             let mut source = accounts[from].lock();
//!             *accounts[1 - from].lock() += 1;
//!             *source -= 1;
//!         })
//!     });
//!     transfers.into_iter().for_each(|transfer| transfer.join().unwrap());
//! }
//!
//! let failure = sim::explore(1000, transfer_both_ways).unwrap_err();
//! assert_eq!(failure.kind(), sim::FailureKind::Deadlock);
//! let again = sim::replay(failure.seed(), transfer_both_ways).unwrap_err();
//! assert_eq!(again.to_string(), failure.to_string());
//! ```
//!
//! A run uses gmp's real channels, locks, timers, contexts and scopes. One goroutine runs at a time, and any other may
//! go first at each call into gmp. The clock jumps to the next timer when all of them wait, or at any step if that is
//! less than a millisecond away. A run is over when every goroutine has ended, except those on a [`host`].
//!
//! Where gmp [intercepts](crate::is_intercepting) the C library, unchanged code is simulated too: std's waits, sleeps and
//! clocks, random numbers, the order of a `HashMap`, and sockets and pipes, which are on a simulated network.
//!
//! A seed decides all of that. What earlier runs have left in statics and files is the program's to keep the same. The
//! simulations of one process take turns, so parallel tests may share statics.

#[cfg_attr(not(intercept), allow(dead_code, unused_imports))]
mod network;

#[cfg_attr(not(intercept), path = "no_library.rs")]
mod library;
mod places;
#[cfg_attr(not(intercept), allow(dead_code))]
mod world;

mod failure;
mod hosts;
mod run;
mod steps;
mod strategy;
mod supervisor;
mod trace;
mod turn;

pub use failure::{Failure, FailureKind};
pub use hosts::{Host, heal, host, partition, reset, set_latency, set_loss, set_name};

use std::sync::Arc;
use std::time::Duration;
use supervisor::Borrows;

/// Runs `f` as a main goroutine `runs` times, each under another seed, until a run fails.
///
/// # Errors
/// The first run that does: see [`FailureKind`].
///
/// # Panics
/// If no thread can be had, or the caller is itself in a simulation.
pub fn explore(runs: u64, f: impl Fn() + Send + Sync) -> Result<(), Failure> {
    Explorer::new().explore(runs, f)
}

/// Runs `f` once, as [`explore`] does under this seed.
pub fn replay(seed: u64, f: impl Fn() + Send + Sync) -> Result<(), Failure> {
    Explorer::new().first_seed(seed).explore(1, f)
}

/// [`explore`] with settings.
///
/// ```
/// let spinner = || loop { gmp::yield_now() };
/// let failure = gmp::sim::Explorer::new().step_limit(500).explore(1, spinner).unwrap_err();
/// assert_eq!(failure.kind(), gmp::sim::FailureKind::StepLimit);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "an explorer runs nothing until `explore`"]
pub struct Explorer {
    first_seed: u64,
    step_limit: u64,
    slack: Duration,
}

impl Explorer {
    /// The default settings.
    pub fn new() -> Self {
        Self { first_seed: 0, step_limit: 1_000_000, slack: Duration::from_millis(1) }
    }

    /// The seeds count up from this. The default is 0, so that a test is the same each time.
    pub fn first_seed(mut self, seed: u64) -> Self {
        self.first_seed = seed;
        self
    }

    /// How many steps a run may take: about one for each call into gmp, and one for each wait. The default is a
    /// million.
    pub fn step_limit(mut self, steps: u64) -> Self {
        self.step_limit = steps;
        self
    }

    /// Work takes less time than this. A timer that is due sooner, counting from when all goroutines last waited, may
    /// fire between any two steps. A later one fires only when they all wait. The default is a millisecond.
    pub fn slack(mut self, slack: Duration) -> Self {
        self.slack = slack;
        self
    }

    /// The same as [`explore`].
    pub fn explore<F: Fn() + Send + Sync>(self, runs: u64, f: F) -> Result<(), Failure> {
        let is_empty = size_of::<F>() == 0 && !std::mem::needs_drop::<F>();
        let borrows = if is_empty { Borrows::Nothing } else { Borrows::Perhaps };
        // SAFETY: an empty closure has no memory of its own, no reference to any, and no guard that its drop would end.
        unsafe { supervisor::supervise(self, runs, &f, borrows) }
    }

    /// The same for a closure that borrows nothing.
    ///
    /// After a failure, a main goroutine that is stuck inside std cannot be unwound. This leaves it there and returns the
    /// failure. [`explore`] can do that only if its closure captures nothing, and otherwise aborts with the report.
    pub fn explore_owned(self, runs: u64, f: impl Fn() + Send + Sync + 'static) -> Result<(), Failure> {
        let own = Arc::new(f);
        // A main goroutine that is left behind keeps its own count of the closure.
        let program = move || own.clone()();
        // SAFETY: a call uses `program` only in order to take that count, before its first step.
        unsafe { supervisor::supervise(self, runs, &program, Borrows::Nothing) }
    }
}

impl Default for Explorer {
    fn default() -> Self {
        Self::new()
    }
}
