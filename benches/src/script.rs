//! A compute-bound script on the interpreter of the `dsl` example.

#[allow(dead_code, reason = "the example's command line uses the rest")]
#[path = "../../runtime/examples/dsl/language/mod.rs"]
mod language;

use crate::measure::Meter;
use crate::workload::Workload;
use language::{Ending, Options, Source};

const COLLATZ: &str = include_str!("../../runtime/examples/dsl/scripts/collatz.dsl");

/// Parsing the script, and starting and stopping its runtime, are inside the measurement.
pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    // One worker for each P. Any more would get threads of their own when there are no checkpoints, and so more cores.
    let arguments = [size, procs as u64, (1..=size).map(steps).sum()].map(|number| number.to_string()).into();
    let checkpoints = workload == Workload::Script;
    let options = Options { arguments, procs: Some(procs), checkpoints, ..Options::default() };

    let meter = Meter::start(workload);
    let outcome = language::run(&Source::new("collatz.dsl", COLLATZ), options).unwrap();
    assert_eq!(outcome.ending, Ending::Finished, "{}", outcome.report);
    meter.per_operation(size)
}

fn steps(start: u64) -> u64 {
    let next = |&n: &u64| (n != 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(start), next).count() as u64 - 1
}
