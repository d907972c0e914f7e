//! The workloads, once for each runtime.
//!
//! Each runtime's module has a `run` that measures one workload in this process, from inside a task, with default
//! settings and in that runtime's fastest idiomatic form. It panics if the result is wrong, and returns `None` if the
//! runtime lacks the feature. The process ends right afterwards, so tasks may be left behind.

mod bare;
mod block_on;
mod crossbeam;
mod futures;
mod gmp;
mod may;
mod rayon;
mod std_threads;
mod tokio;
mod two_threads;

use std::str::FromStr;

use crate::workload::{Group, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Gmp,
    /// gmp with the stack guards that it has on kernels before 6.13.
    GmpMprotect,
    /// gmp with an OS thread for each goroutine.
    GmpThreads,
    /// gmp in another build of this program, which `--against` names.
    Base,
    Go,
    Tokio,
    May,
    Rayon,
    /// On tokio.
    Hyper,
    /// On tokio, with `spawn_blocking`.
    Axum,
    /// crossbeam-channel, with a plain thread for each task.
    Crossbeam,
    /// On tokio.
    AsyncChannel,
    /// Its `block_on`, with a plain thread for each task.
    FuturesLite,
    /// A plain thread for each task.
    Std,
    /// No runtime at all.
    Bare,
}

use Runtime::*;

/// The thread backend does this much less work in a run. At full size it would take minutes, or run out of threads.
pub const THREAD_BACKEND_DIVISOR: f64 = 20.0;

impl Runtime {
    pub const ALL: &[Runtime] = &[
        Gmp,
        GmpMprotect,
        GmpThreads,
        Base,
        Go,
        Tokio,
        May,
        Rayon,
        Hyper,
        Axum,
        Crossbeam,
        AsyncChannel,
        FuturesLite,
        Std,
        Bare,
    ];
    /// These run wherever gmp does, but only when asked.
    pub const FALLBACKS: &[Runtime] = &[GmpMprotect, GmpThreads];

    pub fn name(self) -> &'static str {
        match self {
            Gmp => "gmp",
            GmpMprotect => "gmp-mprotect",
            GmpThreads => "gmp-threads",
            Base => "base",
            Go => "go",
            Tokio => "tokio",
            May => "may",
            Rayon => "rayon",
            Hyper => "hyper",
            Axum => "axum",
            Crossbeam => "crossbeam",
            AsyncChannel => "async-channel",
            FuturesLite => "futures-lite",
            Std => "std",
            Bare => "bare",
        }
    }

    pub fn is_peer(self) -> bool {
        self != Gmp && self != Base && !Runtime::FALLBACKS.contains(&self)
    }

    /// The environment variable that makes gmp take this fallback.
    pub fn setting(self) -> Option<(&'static str, &'static str)> {
        match self {
            GmpMprotect => Some(("GMP_GUARDS", "mprotect")),
            GmpThreads => Some(("GMP_BACKEND", "threads")),
            _ => None,
        }
    }

    /// The operations in one run. They are fewer where each is so slow that the full count would take seconds.
    pub fn size(self, workload: Workload, procs: usize, scale: f64) -> u64 {
        let divisor = match (self, workload) {
            (GmpThreads, _) => THREAD_BACKEND_DIVISOR,
            (May, Workload::SpawnJoin) if procs > 1 => 40.0,
            (Std, Workload::StdPingpong | Workload::StdCondvar) => 20.0,
            (Tokio, Workload::BlockingShort) => 40.0,
            (Crossbeam, Workload::FanIn) | (Std, Workload::Condvar | Workload::Condvar100) => 20.0,
            _ => 1.0,
        };
        workload.size(scale / divisor)
    }

    /// The figure for `size` operations of `workload` on `procs` Ps, in the workload's unit.
    pub fn run(self, workload: Workload, procs: usize, size: u64) -> Option<f64> {
        if workload.spec().group == Group::OneCpu {
            crate::affinity::stay_on_this_cpu()?;
        }
        match self {
            _ if crate::http::has(workload) => Some(crate::http::run(self, workload, procs, size)),
            Gmp | GmpMprotect | GmpThreads => gmp::run(workload, procs, size),
            Tokio => tokio::run(workload, procs, size),
            May => may::run(workload, procs, size),
            Rayon => rayon::run(workload, procs, size),
            Crossbeam => crossbeam::run(workload, size),
            AsyncChannel => futures::run::<futures::AsyncChannel>(workload, procs, size),
            FuturesLite => {
                block_on::run::<block_on::FuturesLite>(workload, size, |task| drop(std::thread::spawn(task)))
            }
            Std => std_threads::run(workload, size),
            Bare => bare::run(workload, size),
            // These have programs of their own.
            Base | Go | Hyper | Axum => None,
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
