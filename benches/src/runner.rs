//! Decides what to measure, and in which order.

use crate::go::GoProgram;
use crate::options::Options;
use crate::results::{Cell, Gap, Row};
use crate::runtimes::Runtime;
use crate::workload::Group;
use crate::{Result, child, report, supervisor};

pub fn run(options: &Options) -> Result<Vec<Row>> {
    let mut rows = plan(options);
    if rows.is_empty() {
        return Err("none of these runtimes runs any of these workloads".into());
    }
    let runner = std::env::current_exe()?;
    let needs_go = rows.iter().any(|row| row.cell(Runtime::Go).is_some());
    let go = if needs_go { GoProgram::build(&runner)? } else { None };

    for row in &mut rows {
        let (label, workload, procs) = (row.to_string(), row.workload, row.procs.unwrap_or(1));
        let size = workload.size(options.scale);
        // The runtimes take turns, so that a slow spell of the machine falls on all of them.
        for run in 1..=options.runs {
            for cell in row.cells.iter_mut().filter(|cell| cell.gap.is_none()) {
                let command = match cell.runtime {
                    Runtime::Go => go.as_ref().map(|go| go.command(workload, procs, size)),
                    runtime => Some(child::command(&runner, runtime, workload, procs, size)),
                };
                let outcome = match command {
                    Some(command) => supervisor::measure(command, options)?,
                    None => Err(Gap::NoGo),
                };
                let shown = outcome.map_or_else(|gap| gap.to_string(), report::figure);
                eprintln!("{label}, run {run}/{}, {}: {shown}", options.runs, cell.runtime.name());
                cell.record(outcome);
            }
        }
    }
    Ok(rows)
}

/// The rows to fill in.
fn plan(options: &Options) -> Vec<Row> {
    let mut rows = Vec::new();
    for &workload in &options.workloads {
        let group = workload.spec().group;
        let proc_counts = match group {
            Group::Scheduler | Group::Other | Group::Script => options.procs.iter().copied().map(Some).collect(),
            Group::SingleProc => vec![Some(1)],
            Group::Threads | Group::Floor => vec![None],
        };
        for procs in proc_counts {
            let runtimes = Runtime::entered_in(group).iter().filter(|runtime| options.runtimes.contains(runtime));
            rows.push(Row { workload, procs, cells: runtimes.copied().map(Cell::new).collect() });
        }
    }
    rows.retain(|row| !row.cells.is_empty());
    rows
}
