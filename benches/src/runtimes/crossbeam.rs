//! crossbeam-channel, the usual channel between plain threads.

use super::threads;
use crate::workload::Workload;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    threads::run(workload, size, crossbeam_channel::bounded, |tx, n| tx.send(n).unwrap(), |rx| rx.recv().unwrap())
}
