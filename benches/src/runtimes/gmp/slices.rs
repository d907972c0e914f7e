//! The group `slices`.

use gmp::{Handle, Sliced, Step, chan};

use crate::measure::{self, Meter};
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    match workload {
        Workload::Slice => measure::only(workload, size, || slices(size)),
        Workload::SlicedBytes => idle(size),
        _ => None,
    }
}

fn slices(size: u64) {
    let (tx, counts) = chan::unbounded();
    let start = |_| {
        let (tx, mut count) = (tx.clone(), 0);
        let task = Sliced::new(move || {
            count += 1;
            if count < size / YIELDERS {
                return Step::Again;
            }
            tx.send(count).unwrap();
            Step::Done
        });
        task.wake();
        task
    };
    let tasks: Vec<_> = (0..YIELDERS).map(start).collect();
    tasks.iter().for_each(|task| task.join().unwrap());
    assert_eq!(counts.try_iter().sum::<u64>(), size);
}

/// The handles are forgotten, since `unstarted_bytes` keeps none either, and dropping the last ends an idle task.
fn idle(size: u64) -> Option<f64> {
    let meter = Meter::start(Workload::SlicedBytes);
    (0..size).for_each(|_| std::mem::forget(Sliced::new(|| Step::Idle)));
    let figure = meter.per_operation(size);
    assert_eq!(Handle::current().metrics().goroutines as u64, size + 1);
    figure
}
