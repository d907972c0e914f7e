//! The group `timers`. A timer that is stopped is a bare `Sleep`, with no task; tokio-util's tokens are the contexts.

use std::pin::Pin;
use std::task::{Context, Waker};

use tokio::task;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;

use super::{Countdown, basics};
use crate::measure::{self, Meter};
use crate::tasks;
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    match workload {
        Workload::TimersStop => measure::only(workload, size, || stop(far_timers(size))),
        Workload::TimersFire => fire(size).await,
        Workload::TimeoutCrowded => {
            let (timers, meter) = (far_timers(size), Meter::start(workload));
            basics::timeout(size).await;
            let figure = meter.per_operation(size);
            stop(timers);
            figure
        }
        Workload::ContextTree | Workload::ContextCancel => contexts(workload, size),
        _ => None,
    }
}

fn far_timers(size: u64) -> Vec<Pin<Box<Sleep>>> {
    let set = |index| {
        let mut timer = Box::pin(sleep(FAR_OFF + tasks::timer_offset(index, size)));
        // Only the first poll sets it.
        assert!(timer.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        timer
    };
    (0..size).map(set).collect()
}

fn stop(timers: Vec<Pin<Box<Sleep>>>) {
    assert!(timers.into_iter().all(|timer| !timer.is_elapsed()));
}

async fn fire(size: u64) -> Option<f64> {
    let (unfired, meter) = (Countdown::new(size), Meter::start(Workload::TimersFire));
    for index in 0..size {
        task::spawn(async move {
            sleep(tasks::timer_delay(index, size)).await;
            unfired.done();
        });
    }
    unfired.wait().await;
    meter.per_operation(size)
}

fn contexts(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    let mut tree = Vec::with_capacity(size as usize);
    tree.push(CancellationToken::new());
    (0..size - 1).for_each(|index| tree.push(tree[(index / BRANCHES) as usize].child_token()));
    let made = meter.per_operation(size);
    let cancelled = measure::only(workload, size, || tree[0].cancel());
    assert!(tree.iter().all(CancellationToken::is_cancelled));
    if workload == Workload::ContextTree { made } else { cancelled }
}
