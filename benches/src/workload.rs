//! What there is to know about a workload.

use std::str::FromStr;

pub use crate::catalogue::{Group, Workload};
use crate::runtimes::Runtime;
pub use crate::shape::*;

/// The groups that have a score, and what their cells are called. The first is the headline.
pub const SCORED: [(Group, &str); 3] =
    [(Group::Programs, "program cell"), (Group::Services, "service cell"), (Group::Scheduler, "scheduler cell")];

/// What a workload's figure is. Lower is better, except for a rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Wall time for each operation.
    Nanos,
    /// CPU time of the whole process for each operation.
    CpuNanos,
    /// Growth of resident memory and page tables for each operation.
    Bytes,
    /// A delay, at [`LATENESS_PERCENTILE`].
    MicrosLate,
    /// Operations a second.
    PerSecond,
    /// Wall time for the whole run.
    Millis,
    /// The most threads that the process had at once.
    Threads,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Unit::Nanos => "ns",
            Unit::CpuNanos => "CPU ns",
            Unit::Bytes => "bytes",
            Unit::MicrosLate => "µs",
            Unit::Millis => "ms",
            Unit::Threads => "threads",
            Unit::PerSecond => "per s, higher is better",
        }
    }

    /// A figure in this unit as one of which lower is better.
    pub fn cost(self, figure: f64) -> f64 {
        if self == Unit::PerSecond { figure.recip() } else { figure }
    }
}

/// The P counts at which a workload runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Procs {
    Each,
    One,
    /// No scheduler takes part.
    Unused,
}

/// One line of the catalogue.
pub struct Spec {
    pub name: &'static str,
    pub group: Group,
    pub procs: Procs,
    pub unit: Unit,
    /// Operations in one run at scale 1.
    pub size: u64,
    /// What one operation is.
    pub about: &'static str,
}

/// One heading of the catalogue.
pub struct GroupSpec {
    pub name: &'static str,
    /// The name of a larger set of groups.
    pub set: &'static str,
    pub runtimes: &'static [Runtime],
}

impl Workload {
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// Whether `name` is its own, its group's or its set's.
    pub fn answers_to(self, name: &str) -> bool {
        let group = self.spec().group.spec();
        [self.name(), group.name, group.set, "all"].contains(&name)
    }

    /// Whether it belongs to the set `fairness`, where a runtime can be slow beyond measure without having hung.
    pub fn tests_fairness(self) -> bool {
        matches!(self.spec().group, Group::Fairness | Group::OneCpu)
    }

    /// The workload that it is to be compared with, which runs whenever it does.
    pub fn baseline(self) -> Option<Workload> {
        match self {
            Workload::Syscall => Some(Workload::SyscallBare),
            Workload::StdEcho => Some(Workload::Echo),
            Workload::Slice => Some(Workload::Yield),
            Workload::SlicedBytes => Some(Workload::UnstartedBytes),
            Workload::PinnedBoth => Some(Workload::Pingpong),
            _ => None,
        }
    }

    /// The operations in one run: near `scale` times the usual, and a number that the workload's tasks share evenly.
    pub fn size(self, scale: f64) -> u64 {
        let wanted = (self.spec().size as f64 * scale).round().max(1.0);
        let sharers = match self {
            Workload::Skynet => return BRANCHES.saturating_pow(wanted.log(BRANCHES as f64).round() as u32),
            Workload::Fib => return crate::tasks::fib_leaves(crate::tasks::fib_depth(wanted as u64)),
            Workload::FirstStart | Workload::HighLock => return 1,
            Workload::Echo | Workload::ThreadsEcho | Workload::StdEcho => CONNECTIONS,
            Workload::StdEcho5000 | Workload::Echo5000 => crate::intercept::MANY_CONNECTIONS,
            Workload::Scope => BRANCHES,
            Workload::Condvar => 2,
            Workload::Condvar100 | Workload::BlockingShort | Workload::Blocking100us | Workload::Blocking10ms => CROWD,
            Workload::Yield | Workload::Slice => YIELDERS,
            Workload::Ring => RING_TASKS,
            Workload::Mpmc | Workload::Unbounded => MPMC_PAIRS,
            Workload::Select => SELECT_CHANNELS,
            Workload::Mutex | Workload::RwlockRead | Workload::RwlockMixed => LOCKERS,
            Workload::Actors => TOKENS,
            Workload::Pubsub => SUBSCRIBERS,
            Workload::Requests => CLIENTS,
            Workload::Cache => CACHE_TASKS,
            Workload::Tickers => TICKERS,
            Workload::Proxy => PROXY_CLIENTS,
            Workload::Chat => ROOMS * ROOM_MEMBERS,
            Workload::Sessions => CALLERS,
            _ => 1,
        };
        (wanted as u64 / sharers).max(1) * sharers
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Workload::ALL.iter().find(|workload| workload.name() == name);
        found.copied().ok_or_else(|| "no such workload; --help lists them".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scale_one_leaves_every_size_alone() {
        for workload in Workload::ALL {
            assert_eq!(workload.size(1.0), workload.spec().size, "{workload:?}");
        }
    }

    #[test]
    fn scaled_sizes_keep_the_shape_of_the_workload() {
        assert_eq!(Workload::Skynet.size(0.2), 100_000);
        assert_eq!(Workload::Ring.size(0.0006), 2 * RING_TASKS);
        assert_eq!(Workload::Ring.size(1e-12), RING_TASKS);
        assert_eq!(Workload::Spawn.size(1e-12), 1);
    }
}
