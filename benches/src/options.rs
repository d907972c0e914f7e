//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use lexopt::prelude::*;

use crate::runtimes::Runtime;
use crate::workload::{FAIRNESS_LIMIT, Group, SCORED, Workload};
use crate::{Result, memory};

const USAGE: &str = "\
Usage: cargo run --release -p benches -- [OPTIONS] [WORKLOAD | GROUP | SET | all]...

Prints progress on stderr and a Markdown report on stdout. Fails if gmp hangs or fails. The default is
`programs services scheduler`, which are the groups that have a score.

Options:
  --runs N           Runs of each cell [default: 5]
  --procs N,...      P counts; crossbeam, futures-lite and std use a thread for each task
                     [default: 1 and all cores]
  --cores LIST       Confines each run to these cores, as `taskset -c` does
  --runtimes R,...   Any of gmp, go, tokio, may, rayon, hyper, crossbeam, async-channel, futures-lite, std
                     [default: all], or gmp-mprotect and gmp-threads
  --fallbacks        Adds those two, which are gmp with GMP_GUARDS=mprotect and with GMP_BACKEND=threads
  --against FILE     Adds `base`, which is gmp in another build of this program, and compares the two in each cell.
                     The peers then run only if --runtimes names them
  --scale F,...      Multiplies the size of each workload; several add a table of how flat the cost stays [default: 1]
  --count EVENT      Counts an event of `perf stat` over each whole process, for each operation, instead of timing:
                     raw_syscalls:sys_enter, syscalls:sys_enter_futex, page-faults, context-switches...
  --chart FILE       Draws the cells of the first score as SVG
  --timeout SECONDS  Ends a longer run [default: 15, or 5 in the set `fairness`, times the scale if that is above 1]
  --memory MIB       A larger run is killed and fails [default: half of what is available]
  -h, --help         Prints this
";

pub fn help() -> String {
    let mut help = USAGE.to_owned();
    for &group in Group::ALL {
        help += &format!("\nGroup `{}`, in the set `{}`:\n", group.spec().name, group.spec().set);
        for spec in Workload::ALL.iter().map(|workload| workload.spec()).filter(|spec| spec.group == group) {
            help += &format!("  {:<19} {}\n", spec.name, spec.about);
        }
    }
    help
}

pub struct Options {
    /// In the order of the catalogue.
    pub workloads: Vec<Workload>,
    pub runtimes: Vec<Runtime>,
    /// Ascending, without repeats.
    pub procs: Vec<usize>,
    pub runs: usize,
    /// Ascending, without repeats.
    pub scales: Vec<f64>,
    pub cores: Option<String>,
    /// The event to count.
    pub count: Option<String>,
    /// The program that runs [`Runtime::Base`].
    pub against: Option<PathBuf>,
    pub chart: Option<PathBuf>,
    pub timeout: Duration,
    /// Takes the place of `timeout` in the set `fairness`.
    pub fairness_timeout: Duration,
    /// In bytes.
    pub memory: Option<u64>,
}

impl Options {
    /// `None` if the user asks for help.
    pub fn parse(mut parser: lexopt::Parser) -> Result<Option<Options>> {
        let mut named = Vec::new();
        let (mut runtimes, mut against) = (None, None);
        let (mut fallbacks, mut cores, mut event, mut chart) = (false, None, None, None);
        let mut procs = vec![1, std::thread::available_parallelism().map_or(1, NonZero::get)];
        let mut runs = 5;
        let mut scales = vec![1.0];
        let mut timeout = None;
        let mut memory = memory::available().map(|bytes| bytes / 2);
        while let Some(argument) = parser.next()? {
            match argument {
                Value(name) => named.extend(name.parse_with(workloads_called)?),
                Long("runtimes") => runtimes = Some(parser.value()?.parse_with(|text| list(text, str::parse))?),
                Long("against") => against = Some(std::path::absolute(parser.value()?)?),
                Long("procs") => procs = parser.value()?.parse_with(|text| list(text, count))?,
                Long("runs") => runs = parser.value()?.parse_with(count)?,
                Long("scale") => scales = parser.value()?.parse_with(|text| list(text, positive))?,
                Long("fallbacks") => fallbacks = true,
                Long("chart") => chart = Some(parser.value()?.into()),
                Long("cores") => cores = Some(parser.value()?.string()?),
                Long("count") => event = Some(parser.value()?.string()?),
                Long("timeout") => timeout = Some(parser.value()?.parse_with(positive)?),
                Long("memory") => memory = Some((parser.value()?.parse_with(count)? as u64).saturating_mul(1 << 20)),
                Short('h') | Long("help") => return Ok(None),
                _ => return Err(argument.unexpected().into()),
            }
        }

        if named.is_empty() {
            named = Workload::ALL.to_vec();
            named.retain(|workload| SCORED.iter().any(|&(group, _)| group == workload.spec().group));
        }
        named.extend(named.clone().into_iter().filter_map(Workload::baseline));
        let mut workloads = Workload::ALL.to_vec();
        workloads.retain(|workload| named.contains(workload));
        if event.is_some() && workloads.iter().copied().any(crate::http::has) {
            return Err("--count cannot tell an HTTP server's events from wrk's; leave out the `http` workloads".into());
        }
        if chart.is_some() && (event.is_some() || scales.len() > 1) {
            return Err("--chart draws times at one scale, so it goes with neither --count nor several scales".into());
        }
        let mut runtimes = runtimes.unwrap_or_else(|| {
            let peers = Runtime::ALL.iter().copied().filter(|runtime| runtime.is_peer() && against.is_none());
            peers.chain([Runtime::Gmp]).collect()
        });
        if against.is_some() {
            runtimes.push(Runtime::Base);
        } else if runtimes.contains(&Runtime::Base) {
            return Err("the runtime `base` needs --against".into());
        }
        // The floor is no rival, so it stays whoever is left out.
        runtimes.push(Runtime::Bare);
        runtimes.extend(Runtime::FALLBACKS.iter().filter(|_| fallbacks));
        scales.sort_by(f64::total_cmp);
        scales.dedup();
        procs.sort_unstable();
        procs.dedup();
        let stretch = scales.iter().copied().fold(1.0, f64::max);
        let limit = |usual: f64| Duration::try_from_secs_f64(timeout.unwrap_or(usual * stretch));
        let (timeout, fairness_timeout) = (limit(15.0)?, limit(FAIRNESS_LIMIT.as_secs_f64())?);
        Ok(Some(Options {
            workloads,
            runtimes,
            procs,
            runs,
            scales,
            cores,
            count: event,
            against,
            chart,
            timeout,
            fairness_timeout,
            memory,
        }))
    }
}

type Parsed<T> = std::result::Result<T, String>;

fn list<T>(text: &str, item: fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    text.split(',').map(item).collect()
}

fn workloads_called(name: &str) -> Parsed<Vec<Workload>> {
    let found: Vec<_> = Workload::ALL.iter().copied().filter(|workload| workload.answers_to(name)).collect();
    if found.is_empty() { Err("no such workload, group or set; --help lists them".to_owned()) } else { Ok(found) }
}

fn count(text: &str) -> Parsed<usize> {
    text.parse().map(NonZero::get).map_err(|_| "expected a whole number above zero".to_owned())
}

fn positive(text: &str) -> Parsed<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or_else(|| "expected a number above zero".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Option<Options>> {
        Options::parse(lexopt::Parser::from_args(line.split_whitespace()))
    }

    #[test]
    fn names_select_exactly_those_workloads_and_the_floor_of_syscall() {
        let options = parse("syscall spawn --procs 2,1,2").unwrap().unwrap();
        assert_eq!(options.workloads, [Workload::Spawn, Workload::Syscall, Workload::SyscallBare]);
        assert_eq!(options.procs, [1, 2]);
    }

    #[test]
    fn a_group_or_a_set_selects_its_workloads() {
        let workloads = |line| parse(line).unwrap().unwrap().workloads;
        assert_eq!(workloads("idle"), [Workload::Trickle, Workload::TrickleOutside]);
        assert!(workloads("wide").contains(&Workload::Fib) && !workloads("").contains(&Workload::Fib));
        assert_eq!(workloads("all"), Workload::ALL);
    }

    #[test]
    fn another_build_replaces_the_peers_unless_they_are_named() {
        let runtimes = |line| parse(line).unwrap().unwrap().runtimes;
        assert_eq!(runtimes("--against old"), [Runtime::Gmp, Runtime::Base, Runtime::Bare]);
        assert!(runtimes("--against old --runtimes gmp,go").contains(&Runtime::Go));
        assert!(!runtimes("").contains(&Runtime::Base));
        assert!(parse("--runtimes base").is_err());
    }

    #[test]
    fn the_fairness_set_has_a_shorter_time_limit_unless_one_is_given() {
        let limits = |line| {
            let options = parse(line).unwrap().unwrap();
            [options.timeout.as_secs(), options.fairness_timeout.as_secs()]
        };
        assert_eq!(limits(""), [15, 5]);
        assert_eq!(limits("--scale 0.1,2"), [30, 10]);
        assert_eq!(limits("--scale 2 --timeout 7"), [7, 7]);
    }

    #[test]
    fn nonsense_is_refused() {
        for line in ["spwan", "--runs 0", "--procs 1,", "--runtimes gmp,java", "--scale nan", "--timeout -1", "--x"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
