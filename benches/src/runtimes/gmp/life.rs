//! The group `life`.

use std::sync::Arc;

use gmp::Runtime;

use super::start;
use crate::measure;
use crate::tasks::ThreadCountdown;
use crate::workload::Workload;

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let start_and_use = |n| {
        let runtime = start(procs);
        assert_eq!(runtime.spawn(move || n).join().unwrap(), n);
        runtime
    };
    match workload {
        Workload::FirstStart => measure::only(workload, size, || std::mem::forget(start_and_use(1))),
        Workload::StartStop => measure::only(workload, size, || (0..size).map(start_and_use).for_each(drop)),
        Workload::StopParked => stop_parked(start(procs), size),
        _ => None,
    }
}

fn stop_parked(runtime: Runtime, size: u64) -> Option<f64> {
    let (unstarted, alive) = (ThreadCountdown::new(size), Arc::new(()));
    for alive in vec![alive.clone(); size as usize] {
        runtime.spawn(move || {
            let _alive = alive;
            unstarted.done();
            gmp::park();
        });
    }
    unstarted.wait();
    let figure = measure::only(Workload::StopParked, size, || drop(runtime));
    assert_eq!(Arc::strong_count(&alive), 1, "destructors were skipped");
    figure
}
