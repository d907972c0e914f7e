//! The group `timers`.

use gmp::sync::WaitGroup;
use gmp::time::{AfterFunc, after_func};
use gmp::{Cancel, Context};

use super::basics;
use crate::measure::{self, Meter};
use crate::tasks;
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    match workload {
        Workload::TimersStop => measure::only(workload, size, || stop(far_timers(size))),
        Workload::TimersFire => measure::only(workload, size, || fire(size)),
        Workload::TimeoutCrowded => {
            let timers = far_timers(size);
            let figure = measure::only(workload, size, || basics::timeout(size));
            stop(timers);
            figure
        }
        Workload::ContextTree | Workload::ContextCancel => contexts(workload, size),
        _ => None,
    }
}

fn far_timers(size: u64) -> Vec<AfterFunc> {
    (0..size).map(|index| after_func(FAR_OFF + tasks::timer_offset(index, size), || ())).collect()
}

fn stop(timers: Vec<AfterFunc>) {
    assert!(timers.into_iter().all(|timer| timer.stop()));
}

fn fire(size: u64) {
    let unfired = &*Box::leak(Box::new(WaitGroup::new()));
    unfired.add(size);
    (0..size).for_each(|index| drop(after_func(tasks::timer_delay(index, size), || unfired.done())));
    unfired.wait();
}

fn contexts(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    let mut tree: Vec<(Context, Cancel)> = Vec::with_capacity(size as usize);
    tree.push(Context::background().with_cancel());
    (0..size - 1).for_each(|index| tree.push(tree[(index / BRANCHES) as usize].0.with_cancel()));
    let made = meter.per_operation(size);
    let cancelled = measure::only(workload, size, || tree[0].1.cancel());
    assert!(tree.iter().all(|(context, _)| context.is_cancelled()));
    if workload == Workload::ContextTree { made } else { cancelled }
}
