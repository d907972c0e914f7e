//! The example `replicated_store`.

#[path = "../../../examples/replicated_store/store.rs"]
#[allow(clippy::module_inception, reason = "it is the example's name for it")]
mod store;
#[path = "../../../examples/replicated_store/trial.rs"]
mod trial;

use crate::fixtures::{fails, watched};
use crate::support::panics::plan_panics_in;
use crate::support::{assert_contains, scaled};
use gmp::sim::{self, FailureKind};
use store::Flush;
use trial::Fault::{self, Partition, Restart};

fn survives(flush: Flush, faults: &'static [Fault]) {
    watched(move || sim::explore(scaled(100, 10) as u64, || trial::run(flush, faults))).unwrap();
}

#[test]
fn the_lost_write_is_found_and_replayed() {
    needs_interception!();
    plan_panics_in("trial.rs");
    let program = || trial::run(Flush::Periodically, &[Partition, Restart]);
    let failure = fails(FailureKind::Panic, program);
    for line in ["a write has been lost", "a partition begins", "crashes"] {
        assert_contains(&failure, line);
    }
    assert_eq!(sim::replay(failure.seed(), program).unwrap_err().to_string(), failure.to_string());
}

#[test]
fn neither_fault_alone_shows_it() {
    needs_interception!();
    survives(Flush::Periodically, &[Partition]);
    survives(Flush::Periodically, &[Restart]);
}

#[test]
fn the_mended_store_survives_both() {
    needs_interception!();
    survives(Flush::BeforeReplying, &[Partition, Restart]);
}
