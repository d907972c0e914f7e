//! crossbeam-channel, the usual channel between plain threads.

#[allow(clippy::duplicate_mod, reason = "gmp's channels have the same interface, so one text serves both")]
#[path = "gmp/messages.rs"]
mod messages;

use std::thread::spawn;

use crossbeam_channel::{Select, bounded, unbounded};

use super::two_threads;
use crate::workload::{Group, Workload};

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    match workload.spec().group {
        Group::Messages => messages::run(workload, size),
        _ => two_threads::run(workload, size, bounded, |tx, n| tx.send(n).unwrap(), |rx| rx.recv().unwrap()),
    }
}
