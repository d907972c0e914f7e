//! What the kernel alone costs.

use crate::measure::Meter;
use crate::tasks;
use crate::workload::Workload;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::SyscallBare => tasks::syscalls(size, tasks::getppid),
        _ => return None,
    }
    meter.per_operation(size)
}
