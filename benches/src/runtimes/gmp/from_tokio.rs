//! The workloads of the group `futures` in which a tokio task starts goroutines.

use gmp::Runtime;

use crate::measure::Meter;
use crate::runtimes::tokio::{Countdown, inside, lasting};
use crate::workload::Workload;

pub fn run(runtime: &'static Runtime, workload: Workload, size: u64) -> Option<f64> {
    inside(lasting(runtime.procs()), async move {
        let meter = Meter::start(workload);
        if workload == Workload::FutureSpawn {
            let running = Countdown::new(size);
            (0..size).for_each(|_| drop(runtime.spawn(|| running.done())));
            running.wait().await;
        } else {
            for n in 0..size {
                assert_eq!(runtime.spawn(move || n).await.unwrap(), n);
            }
        }
        meter.per_operation(size)
    })
}
