//! A replicated key-value store with a bug that needs both a partition and a restart, and the simulation that finds it.
//!
//! `cargo run --example replicated_store` prints the report of the first run that fails, and then tries the mended store.

mod store;
mod trial;

use gmp::sim;
use store::Flush;
use trial::Fault::{Partition, Restart};

const RUNS: u64 = 200;

fn main() {
    assert!(gmp::is_intercepting(), "`std::net` can be simulated only where gmp intercepts the C library");
    let with_bug = || trial::run(Flush::Periodically, &[Partition, Restart]);
    let failure = sim::explore(RUNS, with_bug).expect_err("the bug has not been found");
    println!("{failure}\n");

    sim::explore(RUNS, || trial::run(Flush::BeforeReplying, &[Partition, Restart])).unwrap();
    println!("The store that writes to its disk before it replies has passed {RUNS} runs.");
}
