//! The groups `outside` and `idle`, which start on a plain thread.

use tokio::runtime::Runtime;
use tokio::sync::mpsc::{Sender, channel};
use tokio::time;

use super::{basics, inside};
use crate::measure::Meter;
use crate::tasks::{self, ThreadCountdown, check_sum};
use crate::workload::*;

pub fn run(runtime: &Runtime, workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::OutsideSpawn => {
            let running = ThreadCountdown::new(size);
            (0..size).for_each(|_| drop(runtime.spawn(async { running.done() })));
            running.wait();
        }
        Workload::OutsideJoin => (0..size).for_each(|n| assert_eq!(inside(runtime, async move { n }), n)),
        Workload::OutsideSend => feed(runtime, size, |tx| (0..size).for_each(|n| tx.blocking_send(n).unwrap())),
        Workload::OutsidePingpong => {
            let (ping, mut ponged) = inside(runtime, async { basics::relays(1) });
            for n in 0..size {
                ping.blocking_send(n).unwrap();
                assert_eq!(ponged.blocking_recv(), Some(n + 1));
            }
        }
        Workload::Trickle => feed(runtime, size, |tx| drop(runtime.spawn(trickle(size, tx)))),
        Workload::TrickleOutside => {
            feed(runtime, size, |tx| tasks::trickle(size, std::thread::sleep, |n| tx.blocking_send(n).unwrap()));
        }
        _ => return None,
    }
    meter.per_operation(size)
}

/// Has a task receive the `0..size` that `send` sees to.
fn feed(runtime: &Runtime, size: u64, send: impl FnOnce(Sender<u64>)) {
    let (tx, mut rx) = channel(STREAM_CAPACITY);
    let sum = runtime.spawn(async move {
        let mut sum = 0;
        while let Some(n) = rx.recv().await {
            sum += n;
        }
        sum
    });
    send(tx);
    check_sum(runtime.block_on(sum).unwrap(), size, 1);
}

async fn trickle(size: u64, tx: Sender<u64>) {
    let mut ticks = time::interval(TRICKLE_PERIOD);
    for n in 0..size {
        ticks.tick().await;
        tx.send(n).await.unwrap();
    }
}
