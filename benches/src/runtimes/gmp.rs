//! The workloads on gmp.

use crate::workload::Workload;

pub fn run(_workload: Workload, _procs: usize, _size: u64) -> Option<f64> {
    None
}
