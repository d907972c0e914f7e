//! Explorations under the watchdog.

use crate::support::{assert_contains, scaled, watchdog};
use gmp::sim::{Explorer, Failure, FailureKind};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};

pub fn watched<T: Send + 'static>(action: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    watchdog(move || sender.send(action()).unwrap());
    result.recv().unwrap()
}

#[track_caller]
pub fn passes(program: impl Fn() + Send + Sync + 'static) {
    watched(|| Explorer::new().explore_owned(scaled(200, 40) as u64, program)).unwrap();
}

#[track_caller]
pub fn fails(kind: FailureKind, program: impl Fn() + Send + Sync + 'static) -> Failure {
    let failure = watched(|| Explorer::new().explore_owned(1000, program)).expect_err("no run has failed");
    assert_eq!(failure.kind(), kind, "{failure}");
    failure
}

#[track_caller]
pub fn is_refused(what: &str, program: impl Fn() + Send + Sync + 'static) {
    let report = fails(FailureKind::Uncontrolled, program).to_string();
    assert_contains(report.lines().next().unwrap(), what);
}

/// All that `program` returns in some run, in order.
#[track_caller]
pub fn outcomes<T: Ord + Send + 'static>(program: fn() -> T) -> Vec<T> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let own = seen.clone();
    passes(move || {
        let outcome = program();
        own.lock().unwrap().insert(outcome);
    });
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}
