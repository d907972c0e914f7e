//! The command line.

use std::num::NonZero;
use std::time::Duration;

use lexopt::prelude::*;

use crate::runtimes::Runtime;
use crate::workload::Workload;
use crate::{Result, memory};

const USAGE: &str = "\
Usage: cargo run --release -p benches -- [OPTIONS] [WORKLOAD]...

Prints progress on stderr and a Markdown report on stdout. Fails if gmp hangs or fails.

Options:
  --runs N           Runs of each cell [default: 5]
  --procs N,...      P counts [default: 1 and all cores]
  --runtimes R,...   Any of gmp, go, tokio, may, crossbeam [default: all]
  --scale F          Multiplies the size of each workload [default: 1]
  --timeout SECONDS  A longer run counts as a hang [default: 15, times the scale if that is above 1]
  --memory MIB       A larger run is killed and fails [default: half of what is available]
  -h, --help         Prints this

Workloads [default: all]:
";

pub fn help() -> String {
    let lines = Workload::ALL.iter().map(|workload| format!("  {:<18} {}\n", workload.name(), workload.spec().about));
    USAGE.to_owned() + &lines.collect::<String>()
}

pub struct Options {
    /// In the order of the catalogue.
    pub workloads: Vec<Workload>,
    pub runtimes: Vec<Runtime>,
    /// Ascending, without repeats.
    pub procs: Vec<usize>,
    pub runs: usize,
    pub scale: f64,
    pub timeout: Duration,
    /// In bytes.
    pub memory: Option<u64>,
}

impl Options {
    /// `None` if the user asks for help.
    pub fn parse(mut parser: lexopt::Parser) -> Result<Option<Options>> {
        let mut named = Vec::new();
        let mut runtimes = Runtime::ALL.to_vec();
        let mut procs = vec![1, std::thread::available_parallelism().map_or(1, NonZero::get)];
        let mut runs = 5;
        let mut scale = 1.0;
        let mut timeout = None;
        let mut memory = memory::available().map(|bytes| bytes / 2);
        while let Some(argument) = parser.next()? {
            match argument {
                Value(name) => named.push(name.parse()?),
                Long("runtimes") => runtimes = parser.value()?.parse_with(|text| list(text, str::parse))?,
                Long("procs") => procs = parser.value()?.parse_with(|text| list(text, count))?,
                Long("runs") => runs = parser.value()?.parse_with(count)?,
                Long("scale") => scale = parser.value()?.parse_with(positive)?,
                Long("timeout") => timeout = Some(parser.value()?.parse_with(positive)?),
                Long("memory") => memory = Some((parser.value()?.parse_with(count)? as u64).saturating_mul(1 << 20)),
                Short('h') | Long("help") => return Ok(None),
                _ => return Err(argument.unexpected().into()),
            }
        }

        if named.contains(&Workload::Syscall) {
            named.push(Workload::SyscallBare);
        }
        if named.contains(&Workload::Script) {
            named.push(Workload::ScriptUnchecked);
        }
        let mut workloads = Workload::ALL.to_vec();
        workloads.retain(|workload| named.is_empty() || named.contains(workload));
        // The floor is no rival, so it stays whoever is left out.
        runtimes.push(Runtime::Bare);
        procs.sort_unstable();
        procs.dedup();
        let timeout = Duration::try_from_secs_f64(timeout.unwrap_or(15.0 * f64::max(scale, 1.0)))?;
        Ok(Some(Options { workloads, runtimes, procs, runs, scale, timeout, memory }))
    }
}

type Parsed<T> = std::result::Result<T, String>;

fn list<T>(text: &str, item: fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    text.split(',').map(item).collect()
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
    fn nonsense_is_refused() {
        for line in ["spwan", "--runs 0", "--procs 1,", "--runtimes gmp,java", "--scale nan", "--timeout -1", "--x"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
