//! Turns a running workload into its figure. `go/measure.go` is the same in Go.

use std::time::Instant;

use crate::workload::{LATENESS_PERCENTILE, NAP, Unit, Workload};
use crate::{memory, stats};

/// Measures the time or the memory that a workload takes, whichever its unit is. Setting up and checking are inside
/// the measurement on every runtime; starting the runtime is not.
pub enum Meter {
    Time(Instant),
    Memory(Option<u64>),
}

impl Meter {
    pub fn start(workload: Workload) -> Meter {
        match workload.spec().unit {
            Unit::Bytes => Meter::Memory(memory::footprint(std::process::id())),
            Unit::Nanos | Unit::MicrosLate => Meter::Time(Instant::now()),
        }
    }

    /// The cost of each of `size` operations; `None` if the system does not tell the memory in use.
    pub fn per_operation(self, size: u64) -> Option<f64> {
        let total = match self {
            Meter::Time(start) => start.elapsed().as_nanos() as f64,
            Meter::Memory(before) => memory::footprint(std::process::id())?.saturating_sub(before?) as f64,
        };
        Some(total / size as f64)
    }
}

/// Collects how late a task wakes from its sleeps of [`NAP`].
#[derive(Default)]
pub struct Lateness {
    micros: Vec<f64>,
}

impl Lateness {
    /// Call on waking from a sleep that began at `start`.
    pub fn record(&mut self, start: Instant) {
        let late = start.elapsed().checked_sub(NAP).expect("woke early");
        self.micros.push(late.as_secs_f64() * 1e6);
    }

    pub fn figure(self) -> Option<f64> {
        stats::percentile(&self.micros, LATENESS_PERCENTILE)
    }
}
