//! Turns a running workload into its figure. `go/measure.go` is the same in Go.

use std::time::{Duration, Instant};

use crate::workload::{LATENESS_PERCENTILE, NAP, THREAD_WATCH, Unit, Workload};
use crate::{memory, stats};

/// Measures the time or the memory that a workload takes, whichever its unit is. Setting up and checking are inside
/// the measurement unless they would be much of it; starting the runtime is not.
pub enum Meter {
    Time(Instant),
    WholeTime(Instant),
    Cpu(Duration),
    Memory(Option<u64>),
}

impl Meter {
    pub fn start(workload: Workload) -> Meter {
        match workload.spec().unit {
            Unit::Bytes => Meter::Memory(memory::footprint(std::process::id())),
            Unit::CpuNanos => Meter::Cpu(cpu_time()),
            Unit::Millis => Meter::WholeTime(Instant::now()),
            Unit::Nanos | Unit::MicrosLate | Unit::PerSecond | Unit::Threads => Meter::Time(Instant::now()),
        }
    }

    /// The cost of each of `size` operations, or of them all for [`Unit::Millis`]. `None` if the system does not tell
    /// the memory in use.
    pub fn per_operation(self, size: u64) -> Option<f64> {
        let total = match self {
            Meter::Time(start) => start.elapsed().as_nanos() as f64,
            Meter::WholeTime(start) => return Some(millis(start.elapsed())),
            Meter::Cpu(before) => (cpu_time() - before).as_nanos() as f64,
            Meter::Memory(before) => memory::footprint(std::process::id())?.saturating_sub(before?) as f64,
        };
        Some(total / size as f64)
    }
}

/// The figure of `work` alone, for workloads that have much to set up or check.
pub fn only(workload: Workload, size: u64, work: impl FnOnce()) -> Option<f64> {
    let meter = Meter::start(workload);
    work();
    meter.per_operation(size)
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// The most threads that the process has until the work `is_done`. It stops looking after [`THREAD_WATCH`], so that
/// there is a figure even when too many threads keep the work from ending.
pub fn peak_threads(is_done: impl Fn() -> bool) -> Option<f64> {
    let (start, mut peak) = (Instant::now(), 0);
    loop {
        let is_last = is_done() || start.elapsed() > THREAD_WATCH;
        peak = peak.max(memory::threads()?);
        if is_last {
            return Some(peak as f64);
        }
        std::thread::sleep(NAP);
    }
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`, to the one that it is lent.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Collects how late a task wakes from its waits.
#[derive(Default)]
pub struct Lateness {
    micros: Vec<f64>,
}

impl Lateness {
    /// Call on waking from a sleep of [`NAP`] that began at `start`.
    pub fn record(&mut self, start: Instant) {
        self.record_delay(start.elapsed().checked_sub(NAP).expect("woke early"));
    }

    pub fn record_delay(&mut self, late: Duration) {
        self.micros.push(late.as_secs_f64() * 1e6);
    }

    pub fn figure(self) -> Option<f64> {
        stats::percentile(&self.micros, LATENESS_PERCENTILE)
    }
}
