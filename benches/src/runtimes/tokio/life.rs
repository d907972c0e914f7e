//! The group `life`.

use std::sync::Arc;

use tokio::runtime::Runtime;

use super::{inside, start};
use crate::measure;
use crate::tasks::ThreadCountdown;
use crate::workload::Workload;

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let start_and_use = |n| {
        let runtime = start(procs);
        assert_eq!(inside(&runtime, async move { n }), n);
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
        runtime.spawn(async move {
            let _alive = alive;
            unstarted.done();
            std::future::pending::<()>().await;
        });
    }
    unstarted.wait();
    let figure = measure::only(Workload::StopParked, size, || drop(runtime));
    assert_eq!(Arc::strong_count(&alive), 1, "destructors were skipped");
    figure
}
