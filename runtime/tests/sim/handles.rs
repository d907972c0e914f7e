//! A `Handle` that has been taken out of a simulation.

use crate::support::*;
use gmp::{Builder, Handle, Step, sim};
use std::sync::Mutex;

/// A task that it took would be nobody's to run, and could outlive its scheduler.
#[test]
fn it_takes_no_work_once_the_exploration_has_returned() {
    watchdog(|| {
        for _ in 0..200 {
            let kept = Mutex::new(None);
            sim::explore(1, || *kept.lock().unwrap() = Some(Handle::current())).unwrap();
            let handle = kept.into_inner().unwrap().unwrap();
            assert_contains(Builder::new().sliced_on(&handle, || Step::Idle).unwrap_err(), "has been shut down");
        }
    });
}
