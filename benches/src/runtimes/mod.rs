//! The workloads, once for each runtime.
//!
//! Each runtime's module has a `run` that measures one workload in this process, from inside a task, with default
//! settings and in that runtime's fastest idiomatic form. It panics if the result is wrong, and returns `None` if the
//! runtime lacks the feature. The process ends right afterwards, so tasks may be left behind.

mod bare;
mod crossbeam;
mod gmp;
mod may;
mod threads;
mod tokio;

use std::str::FromStr;

use crate::workload::{Group, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Gmp,
    Go,
    Tokio,
    May,
    Crossbeam,
    /// No runtime at all.
    Bare,
}

use Runtime::{Bare, Crossbeam, Gmp, Go, May, Tokio};

impl Runtime {
    pub const ALL: &[Runtime] = &[Gmp, Go, Tokio, May, Crossbeam, Bare];

    pub fn entered_in(group: Group) -> &'static [Runtime] {
        match group {
            Group::Scheduler | Group::Other | Group::SingleProc => &[Gmp, Go, Tokio, May],
            Group::Script => &[Gmp],
            Group::Threads => &[Gmp, Crossbeam],
            Group::Floor => &[Bare],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Gmp => "gmp",
            Go => "go",
            Tokio => "tokio",
            May => "may",
            Crossbeam => "crossbeam",
            Bare => "bare",
        }
    }

    /// The figure for `size` operations of `workload` on `procs` Ps, in the workload's unit.
    pub fn run(self, workload: Workload, procs: usize, size: u64) -> Option<f64> {
        match self {
            Gmp if workload.spec().group == Group::Script => crate::script::run(workload, procs, size),
            Gmp => gmp::run(workload, procs, size),
            Tokio => tokio::run(workload, procs, size),
            May => may::run(workload, procs, size),
            Crossbeam => crossbeam::run(workload, size),
            Bare => bare::run(workload, size),
            // Go has a program of its own.
            Go => None,
        }
    }
}

impl FromStr for Runtime {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Runtime::ALL.iter().find(|runtime| runtime.name() == name);
        found.copied().ok_or_else(|| "no such runtime; --help lists them".to_owned())
    }
}
