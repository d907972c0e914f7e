//! The groups `outside`, `idle` and `one_cpu`, which start on a plain thread.

use gmp::Runtime;
use gmp::chan::{Sender, bounded};

use super::join;
use crate::measure::Meter;
use crate::tasks::{self, ThreadCountdown, check_sum};
use crate::workload::*;

pub fn run(runtime: &Runtime, workload: Workload, size: u64) -> Option<f64> {
    let trickle = move |sleep, tx: Sender<u64>| tasks::trickle(size, sleep, |n| tx.send(n).unwrap());
    let meter = Meter::start(workload);
    match workload {
        Workload::OutsideSpawn => {
            let running = ThreadCountdown::new(size);
            (0..size).for_each(|_| drop(runtime.spawn(|| running.done())));
            running.wait();
        }
        Workload::OutsideJoin => (0..size).for_each(|n| assert_eq!(join(runtime.spawn(move || n)), n)),
        Workload::OutsideSend => feed(runtime, size, |tx| (0..size).for_each(|n| tx.send(n).unwrap())),
        Workload::OutsidePingpong | Workload::OneCpuPingpong => pingpong(runtime, size),
        Workload::Trickle => feed(runtime, size, |tx| drop(runtime.spawn(move || trickle(gmp::sleep, tx)))),
        Workload::TrickleOutside => feed(runtime, size, |tx| trickle(std::thread::sleep, tx)),
        _ => return None,
    }
    meter.per_operation(size)
}

/// Has a goroutine receive the `0..size` that `send` sees to.
fn feed(runtime: &Runtime, size: u64, send: impl FnOnce(Sender<u64>)) {
    let (tx, rx) = bounded(STREAM_CAPACITY);
    let sum = runtime.spawn(move || rx.iter().sum());
    send(tx);
    check_sum(join(sum), size, 1);
}

fn pingpong(runtime: &Runtime, size: u64) {
    let ((ping, pinged), (pong, ponged)) = (bounded(0), bounded(0));
    runtime.spawn(move || pinged.iter().for_each(|n: u64| pong.send(n + 1).unwrap()));
    for n in 0..size {
        ping.send(n).unwrap();
        assert_eq!(ponged.recv(), Ok(n + 1));
    }
}
