//! Decides what to measure, and in which order.

use crate::go::GoProgram;
use crate::options::Options;
use crate::results::{Cell, Gap, Row};
use crate::runtimes::Runtime;
use crate::workload::Procs;
use crate::{Result, child, http, markdown, supervisor};

pub fn run(options: &Options) -> Result<Vec<Row>> {
    let mut rows = plan(options);
    if rows.is_empty() {
        return Err("none of these runtimes runs any of these workloads".into());
    }
    let runner = std::env::current_exe()?;
    let needs_go = rows.iter().any(|row| row.cell(Runtime::Go).is_some());
    let go = if needs_go { GoProgram::build(&runner)? } else { None };
    if rows.iter().any(|row| http::has(row.workload)) {
        http::build(&runner)?;
    }

    for row in &mut rows {
        let (label, workload, procs) = (row.to_string(), row.workload, row.procs.unwrap_or(1));
        let label = if options.scales.len() > 1 { format!("{label} × {}", row.scale) } else { label };
        // The runtimes take turns, so that a slow spell of the machine falls on all of them.
        for run in 1..=options.runs {
            for cell in row.cells.iter_mut().filter(|cell| cell.gap.is_none()) {
                let size = cell.runtime.size(workload, procs, row.scale);
                let command = match cell.runtime {
                    Runtime::Base => {
                        options.against.as_ref().map(|base| child::command(base, Runtime::Gmp, workload, procs, size))
                    }
                    Runtime::Go if go.is_none() || !http::has(workload) => {
                        go.as_ref().map(|go| go.command(workload, procs, size))
                    }
                    runtime => Some(child::command(&runner, runtime, workload, procs, size)),
                };
                let outcome = match command {
                    Some(command) => supervisor::measure(command, workload, size, options)?,
                    None => Err(Gap::NoGo),
                };
                let shown = outcome.map_or_else(|gap| gap.to_string(), markdown::figure);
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
        let spec = workload.spec();
        let proc_counts = match spec.procs {
            Procs::Each => options.procs.iter().copied().map(Some).collect(),
            Procs::One => vec![Some(1)],
            Procs::Unused => vec![None],
        };
        let entered = |runtime: &Runtime| {
            let entrant = if runtime.is_peer() { *runtime } else { Runtime::Gmp };
            options.runtimes.contains(runtime) && spec.group.spec().runtimes.contains(&entrant)
        };
        for procs in proc_counts {
            for &scale in &options.scales {
                let cells = Runtime::ALL.iter().copied().filter(entered).map(Cell::new).collect();
                rows.push(Row { workload, procs, scale, cells });
            }
        }
    }
    rows.retain(|row| !row.cells.is_empty());
    rows
}
