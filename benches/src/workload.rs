//! The catalogue: what each workload is, how big, and in what unit. The Go program is told all of this by its flags.

use std::str::FromStr;
use std::time::Duration;

/// Children of each inner node in `skynet`, and the capacity of the channel that they answer on.
pub const BRANCHES: u64 = 10;
/// Tasks in `yield`.
pub const YIELDERS: u64 = 100;
/// How long `timeout` would wait for a reply.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Tasks in `ring`, the one that counts the laps included.
pub const RING_TASKS: u64 = 500;
/// Senders in `mpmc`, and as many receivers.
pub const MPMC_PAIRS: u64 = 4;
/// Capacity of the channel in `mpmc` and `threads_stream`.
pub const STREAM_CAPACITY: usize = 128;
/// Channels in `select`, each with one sender. Every `select` statement spells out this many cases.
pub const SELECT_CHANNELS: u64 = 4;
/// Capacity of each channel in `select`.
pub const SELECT_CAPACITY: usize = 16;
/// Tasks in `mutex`.
pub const LOCKERS: u64 = 8;
/// Rounds of [`crate::tasks::crunch`]: about 44 µs on an AMD EPYC.
pub const CRUNCH_ROUNDS: u64 = 31_000;
/// The sleep whose lateness `late_idle` and `late_hogs` measure.
pub const NAP: Duration = Duration::from_millis(1);
/// The percentile of lateness that they report.
pub const LATENESS_PERCENTILE: usize = 99;
/// Spinning tasks in `late_hogs`.
pub const HOGS: u64 = 4;

/// What a workload's figure is. Lower is always better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Wall time for each operation.
    Nanos,
    /// Growth of resident memory and page tables for each operation.
    Bytes,
    /// How much longer than [`NAP`] a sleep takes, at [`LATENESS_PERCENTILE`].
    MicrosLate,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Unit::Nanos => "ns",
            Unit::Bytes => "bytes",
            Unit::MicrosLate => "µs",
        }
    }
}

/// Who runs a workload, at which P counts, and where it is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// In tasks, at each P count; these cells make the score.
    Scheduler,
    /// In tasks, at each P count.
    Other,
    /// In tasks, at one P only.
    SingleProc,
    /// A script in the `dsl` example, on gmp alone, at each P count.
    Script,
    /// Channels between two plain threads.
    Threads,
    /// On the main thread, with no library at all.
    Floor,
}

/// One line of the catalogue.
pub struct Spec {
    pub name: &'static str,
    pub group: Group,
    pub unit: Unit,
    /// Operations in one run at scale 1.
    size: u64,
    /// What one operation is.
    pub about: &'static str,
}

macro_rules! catalogue {
    ($($variant:ident: $name:literal, $group:ident, $unit:ident, $size:literal, $about:literal;)*) => {
        /// Something to measure; each variant says what one operation is.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Workload {
            $(#[doc = $about] $variant,)*
        }

        impl Workload {
            pub const ALL: &[Workload] = &[$(Workload::$variant),*];

            pub fn spec(self) -> Spec {
                match self {
                    $(Workload::$variant => {
                        Spec { name: $name, group: Group::$group, unit: Unit::$unit, size: $size, about: $about }
                    })*
                }
            }
        }
    };
}

catalogue! {
    Spawn: "spawn", Scheduler, Nanos, 1_000_000, "one of many empty tasks that one task starts, then waits for";
    SpawnJoin: "spawn_join", Scheduler, Nanos, 1_000_000, "starting a task and waiting for its value";
    Skynet: "skynet", Scheduler, Nanos, 1_000_000, "one leaf of a ten-way tree of tasks, summed over channels";
    Yield: "yield", Scheduler, Nanos, 3_000_000, "one yield among 100 tasks";
    Pingpong: "pingpong", Scheduler, Nanos, 1_000_000, "one round trip over two unbuffered channels";
    Timeout: "timeout", Scheduler, Nanos, 500_000, "the same, the reply awaited with a 10 s timeout";
    Ring: "ring", Scheduler, Nanos, 2_000_000, "one hop of a token through 500 tasks";
    Mpmc: "mpmc", Scheduler, Nanos, 5_000_000, "one message: 4 senders, 4 receivers, capacity 128";
    Select: "select", Scheduler, Nanos, 2_000_000, "one message, selected from 4 channels of capacity 16";
    Mutex: "mutex", Scheduler, Nanos, 8_000_000, "one increment under the runtime's own mutex, among 8 tasks";
    Fanout: "fanout", Other, Nanos, 10_000, "one of many tasks of about 44 µs of arithmetic";
    Pipeline: "pipeline", Other, Nanos, 5_000, "one item through two such stages and an unbuffered channel";
    Syscall: "syscall", Other, Nanos, 2_000_000, "one `getppid` announced as blocking";
    SyscallBare: "syscall_bare", Floor, Nanos, 2_000_000, "one `getppid` with no runtime; runs whenever `syscall` does";
    Checkpoint: "checkpoint", SingleProc, Nanos, 200_000_000, "one `checkpoint` of which nothing is asked";
    Park: "park", Other, Nanos, 200_000, "starting one of many tasks that wait for ever, until all have started";
    ParkBytes: "park_bytes", Other, Bytes, 200_000, "the memory of one of those";
    UnstartedBytes: "unstarted_bytes", SingleProc, Bytes, 1_000_000, "the memory of a task that has yet to start";
    LateIdle: "late_idle", Other, MicrosLate, 500, "p99 lateness of a 1 ms sleep";
    LateHogs: "late_hogs", Other, MicrosLate, 100, "the same beside 4 tasks that spin without calling the runtime";
    Script: "script", Script, Nanos, 100_000, "one Collatz sequence in the `dsl` example, with a worker for each P";
    ScriptUnchecked: "script_unchecked", Script, Nanos, 100_000, "the same with no checkpoints; runs with `script`";
    ThreadsPingpong: "threads_pingpong", Threads, Nanos, 20_000, "`pingpong` between two plain threads";
    ThreadsStream: "threads_stream", Threads, Nanos, 10_000_000, "one message between two plain threads, capacity 128";
}

impl Workload {
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The operations in one run: near `scale` times the usual, and a number that the workload's tasks share evenly.
    pub fn size(self, scale: f64) -> u64 {
        let wanted = (self.spec().size as f64 * scale).round().max(1.0);
        let sharers = match self {
            Workload::Skynet => return BRANCHES.saturating_pow(wanted.log(BRANCHES as f64).round() as u32),
            Workload::Yield => YIELDERS,
            Workload::Ring => RING_TASKS,
            Workload::Mpmc => MPMC_PAIRS,
            Workload::Select => SELECT_CHANNELS,
            Workload::Mutex => LOCKERS,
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
