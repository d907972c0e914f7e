//! The workloads between two plain threads, for any kind of channel.

use std::thread;

use crate::measure::Meter;
use crate::tasks::check_sum;
use crate::workload::{STREAM_CAPACITY, Workload};

/// Measures the channel that `bounded` makes; `None` unless `workload` is one for plain threads.
pub fn run<Sender: Sync, Receiver: Sync>(
    workload: Workload,
    size: u64,
    bounded: impl Fn(usize) -> (Sender, Receiver),
    send: impl Fn(&Sender, u64) + Sync,
    recv: impl Fn(&Receiver) -> u64 + Sync,
) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::ThreadsPingpong => {
            let ((ping, pinged), (pong, ponged)) = (bounded(0), bounded(0));
            thread::scope(|scope| {
                scope.spawn(|| (0..size).for_each(|_| send(&pong, recv(&pinged) + 1)));
                for n in 0..size {
                    send(&ping, n);
                    assert_eq!(recv(&ponged), n + 1);
                }
            });
        }
        Workload::ThreadsStream => {
            let (tx, rx) = bounded(STREAM_CAPACITY);
            thread::scope(|scope| {
                scope.spawn(|| (0..size).for_each(|n| send(&tx, n)));
                check_sum((0..size).map(|_| recv(&rx)).sum(), size, 1);
            });
        }
        _ => return None,
    }
    meter.per_operation(size)
}
