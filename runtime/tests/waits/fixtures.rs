//! The matrices of channel flavours and of callers, and goroutines that are known to be waiting.

use crate::support::*;
use gmp::chan::{self, Receiver, Sender};
use gmp::{JoinHandle, Runtime, State};
use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

/// Capacities.
pub const FLAVOURS: [Option<usize>; 4] = [Some(0), Some(1), Some(7), None];

pub fn channel<T>(flavour: Option<usize>) -> (Sender<T>, Receiver<T>) {
    flavour.map_or_else(chan::unbounded, chan::bounded)
}

/// A timeout that is about as long as a wake-up takes, so that either may win.
pub fn moment() -> Duration {
    Duration::from_micros(fastrand::u64(1..100))
}

/// Runs `test` as the main goroutine of a runtime with two Ps.
pub fn in_goroutine(test: impl FnOnce() + Send + 'static) {
    with_procs(2, |runtime| runtime.run(test));
}

/// Spawns `f`, and returns once that waits.
#[track_caller]
pub fn waiting<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let handle = gmp::spawn(f);
    eventually(|| handle.goroutine().state() == State::Waiting || handle.is_finished());
    assert!(!handle.is_finished(), "it did not wait");
    handle
}

#[track_caller]
pub fn kill_and_join<T>(handle: JoinHandle<T>) {
    handle.goroutine().kill();
    assert!(handle.join().is_err_and(|error| error.is_killed()));
}

/// Where the parties to a test run, in turn: in a runtime, or on a plain thread.
pub struct Mix<'a>(&'a [Option<&'a Runtime>]);

impl Mix<'_> {
    /// Runs `party` with each index at once, and returns the results in that order.
    pub fn run<T: Send>(&self, parties: usize, party: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let play = |index: usize| match self.0[index % self.0.len()] {
            Some(runtime) => runtime.run(|| party(index)),
            None => party(index),
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..parties).map(|index| scope.spawn(move || play(index))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        })
    }
}

pub fn in_each_mix(test: fn(&Mix)) {
    with_procs(2, move |first| {
        let second = runtime(1);
        let (a, b) = (Some(first), Some(&second));
        for (number, homes) in [&[a][..], &[a, b], &[a, None], &[None, b], &[None], &[a, b, None]].iter().enumerate() {
            println!("in mix {number}");
            test(&Mix(homes));
        }
        second.shutdown(HANG / 2).unwrap();
    });
}

/// Fails unless `program` passes under every schedule that a simulation tries.
#[track_caller]
pub fn simulate(program: impl Fn() + Send + Sync + 'static) {
    watchdog(|| gmp::sim::explore(scaled(200, 40) as u64, program).unwrap());
}

/// Whether a sealed runtime reports `program` as a deadlock.
pub fn is_deadlock(program: impl FnOnce() + Send) -> bool {
    let runtime = Runtime::builder().procs(2).sealed(true).build().unwrap();
    runtime.try_run(program).inspect_err(|error| assert!(error.deadlock().is_some(), "{error}")).is_err()
}
