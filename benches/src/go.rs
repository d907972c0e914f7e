//! Builds and starts the program in `go/`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::workload::{self, Workload};

pub struct GoProgram {
    path: PathBuf,
}

impl GoProgram {
    pub fn path(runner: &Path) -> PathBuf {
        runner.with_file_name("benches-go")
    }

    /// Builds it beside `runner`, which is in the target directory. `None` if `go` is not on the `PATH`.
    pub fn build(runner: &Path) -> Result<Option<GoProgram>> {
        let path = GoProgram::path(runner);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("go");
        let mut build = Command::new("go");
        build.args(["build", "-C"]).arg(source).args(["-buildvcs=false", "-o"]).arg(&path);
        // The package `net` would otherwise need a C compiler, for a resolver that no workload uses.
        build.env("CGO_ENABLED", "0");
        match build.status() {
            Ok(status) if status.success() => Ok(Some(GoProgram { path })),
            Ok(status) => Err(format!("`go build` failed ({status}); --runtimes can leave Go out").into()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("cannot start `go`: {error}").into()),
        }
    }

    pub fn command(&self, workload: Workload, procs: usize, size: u64) -> Command {
        let mut command = Command::new(&self.path);
        command.env("GOMAXPROCS", procs.to_string()).args([
            format!("-size={size}"),
            format!("-branches={}", workload::BRANCHES),
            format!("-yielders={}", workload::YIELDERS),
            format!("-reply-timeout={}ns", workload::REPLY_TIMEOUT.as_nanos()),
            format!("-ring-tasks={}", workload::RING_TASKS),
            format!("-mpmc-pairs={}", workload::MPMC_PAIRS),
            format!("-stream-capacity={}", workload::STREAM_CAPACITY),
            format!("-select-capacity={}", workload::SELECT_CAPACITY),
            format!("-lockers={}", workload::LOCKERS),
            format!("-crunch-rounds={}", workload::CRUNCH_ROUNDS),
            format!("-nap={}ns", workload::NAP.as_nanos()),
            format!("-lateness-percentile={}", workload::LATENESS_PERCENTILE),
            format!("-hogs={}", workload::HOGS),
            format!("-sort-cutoff={}", workload::SORT_CUTOFF),
            format!("-uneven-rounds={}", workload::UNEVEN_ROUNDS),
            format!("-uneven-doublings={}", workload::UNEVEN_DOUBLINGS),
            format!("-fan-workers={}", workload::FAN_WORKERS),
            format!("-write-period={}", workload::WRITE_PERIOD),
            format!("-crowd={}", workload::CROWD),
            format!("-far-off={}ns", workload::FAR_OFF.as_nanos()),
            format!("-timer-gap={}ns", workload::TIMER_GAP.as_nanos()),
            format!("-trickle-period={}ns", workload::TRICKLE_PERIOD.as_nanos()),
            format!("-connections={}", workload::CONNECTIONS),
            format!("-echo-bytes={}", workload::ECHO_BYTES),
            format!("-actors={}", workload::ACTORS),
            format!("-mailbox-capacity={}", workload::MAILBOX_CAPACITY),
            format!("-tokens={}", workload::TOKENS),
            format!("-subscribers={}", workload::SUBSCRIBERS),
            format!("-subscription-capacity={}", workload::SUBSCRIPTION_CAPACITY),
            format!("-clients={}", workload::CLIENTS),
            format!("-request-children={}", workload::REQUEST_CHILDREN),
            format!("-pool-workers={}", workload::POOL_WORKERS),
            format!("-pool-capacity={}", workload::POOL_CAPACITY),
            format!("-pool-rounds={}", workload::POOL_ROUNDS),
            format!("-cache-tasks={}", workload::CACHE_TASKS),
            format!("-cache-rounds={}", workload::CACHE_ROUNDS),
            format!("-tickers={}", workload::TICKERS),
            format!("-ticker-period={}ns", workload::TICKER_PERIOD.as_nanos()),
            format!("-lines-capacity={}", workload::LINES_CAPACITY),
            format!("-proxy-clients={}", workload::PROXY_CLIENTS),
            format!("-rooms={}", workload::ROOMS),
            format!("-room-members={}", workload::ROOM_MEMBERS),
            format!("-crawlers={}", workload::CRAWLERS),
            format!("-links={}", workload::LINKS),
            format!("-page-bytes={}", workload::PAGE_BYTES),
            format!("-sessions={}", workload::SESSIONS),
            format!("-callers={}", workload::CALLERS),
            format!("-busy-for-each-p={}", workload::BUSY_FOR_EACH_P),
            format!("-busy-rounds={}", workload::BUSY_ROUNDS),
            format!("-job-rounds={}", workload::JOB_ROUNDS),
            format!("-few-messages={}", workload::FEW_MESSAGES),
            format!("-many-messages={}", workload::MANY_MESSAGES),
            format!("-long-sender-period={}", workload::LONG_SENDER_PERIOD),
        ]);
        command.arg(workload.name());
        command
    }
}
