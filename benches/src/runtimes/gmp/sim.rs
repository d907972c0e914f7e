//! The group `sim`.

use std::sync::Arc;
use std::time::Duration;

use gmp::sync::Mutex;
use gmp::{chan, go, sim};

use crate::measure;
use crate::workload::Workload;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let an_hour = || gmp::sleep(Duration::from_secs(3600));
    match workload {
        Workload::SimRuns => measure::only(workload, size, || sim::explore(size, add_up).unwrap()),
        Workload::SimHour => measure::only(workload, size, || (0..size).for_each(|n| sim::replay(n, an_hour).unwrap())),
        _ => None,
    }
}

fn add_up() {
    let (total, (tx, rx)) = (Arc::new(Mutex::new(0)), chan::bounded(0));
    for n in 1..=3 {
        let (total, tx) = (total.clone(), tx.clone());
        go!(move || {
            *total.lock() += n;
            tx.send(n).unwrap();
        });
    }
    assert_eq!(rx.iter().take(3).sum::<u32>(), *total.lock());
}
