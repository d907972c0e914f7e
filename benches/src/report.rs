//! The results as Markdown.

use std::fmt::{self, Formatter};

use crate::results::{Cell, Rival, Row};
use crate::runtimes::Runtime;
use crate::stats;
use crate::workload::{Group, Workload};

pub struct Report<'a> {
    pub rows: &'a [Row],
    pub runs: usize,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Medians of {} ± half the range; lower is better. ", counted(self.runs, "run"))?;
        writeln!(f, "A ratio above 1 means that gmp is ahead.")?;
        let in_tasks = self.rows_in(&[Group::Scheduler, Group::Other, Group::SingleProc]);
        table(f, &in_tasks, &[Rival::FastestPeer, Rival::Only(Runtime::Go)])?;
        self.syscall_floor(f)?;
        table(f, &self.rows_in(&[Group::Threads]), &[Rival::Only(Runtime::Crossbeam)])?;
        table(f, &self.rows_in(&[Group::Script]), &[])?;
        self.script_figures(f)?;
        score(f, &self.rows_in(&[Group::Scheduler]))
    }
}

impl Report<'_> {
    fn rows_in(&self, groups: &[Group]) -> Vec<&Row> {
        self.rows.iter().filter(|row| groups.contains(&row.workload.spec().group)).collect()
    }

    /// How the script scales, and what its checkpoints cost.
    fn script_figures(&self, f: &mut Formatter) -> fmt::Result {
        let median =
            |workload, procs| self.rows.iter().find(|row| (row.workload, row.procs) == (workload, procs))?.ours();
        for row in self.rows.iter().filter(|row| row.workload == Workload::Script) {
            let Some(ours) = row.ours() else { continue };
            let alone = median(Workload::Script, Some(1)).filter(|_| row.procs != Some(1));
            let unchecked = median(Workload::ScriptUnchecked, row.procs);
            let speed = alone.map(|alone| format!("{:.2} times as fast as at 1 P", alone / ours));
            let cost = unchecked.map(|unchecked| format!("checkpoints cost {:+.1}%", (ours / unchecked - 1.0) * 100.0));
            let figures: Vec<String> = speed.into_iter().chain(cost).collect();
            if !figures.is_empty() {
                writeln!(f, "\nThe {row}: {}.", figures.join("; "))?;
            }
        }
        Ok(())
    }

    fn syscall_floor(&self, f: &mut Formatter) -> fmt::Result {
        let Some(bare) = self.rows.iter().find_map(|row| row.cell(Runtime::Bare)) else { return Ok(()) };
        write!(f, "\nA bare `getppid`, in ns: {}.", cell_text(bare))?;
        for row in self.rows.iter().filter(|row| row.workload == Workload::Syscall) {
            if let (Some(ours), Some(floor)) = (row.ours(), bare.median()) {
                write!(f, " gmp's {row}: {:+.1}%.", (ours / floor - 1.0) * 100.0)?;
            }
        }
        writeln!(f)
    }
}

/// All of `rows` have the same runtimes, and either all have a P count or none has.
fn table(f: &mut Formatter, rows: &[&Row], rivals: &[Rival]) -> fmt::Result {
    let Some(first) = rows.first() else { return Ok(()) };
    let mut rivals = rivals.to_vec();
    rivals.retain(|&rival| rows.iter().any(|row| row.ratio(rival).is_some()));

    let mut header = vec!["Workload".to_owned()];
    header.extend(first.procs.map(|_| "Ps".to_owned()));
    header.push("Unit".to_owned());
    header.extend(first.cells.iter().map(|cell| cell.runtime.name().to_owned()));
    header.extend(rivals.iter().map(|&rival| ratio_name(rival)));

    let mut lines = vec![header];
    for row in rows {
        let mut line = vec![row.workload.name().to_owned()];
        line.extend(row.procs.map(|procs| procs.to_string()));
        line.push(row.workload.spec().unit.symbol().to_owned());
        line.extend(row.cells.iter().map(cell_text));
        line.extend(rivals.iter().map(|&rival| row.ratio(rival).map_or(String::new(), |ratio| format!("{ratio:.2}"))));
        lines.push(line);
    }
    writeln!(f)?;
    markdown(f, &lines)
}

/// Pads the columns so that the table also reads well in a terminal: the first to the left, the rest to the right.
fn markdown(f: &mut Formatter, lines: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    for (index, line) in lines.iter().enumerate() {
        write!(f, "| {:<1$} |", line[0], widths[0])?;
        for (text, width) in line.iter().zip(&widths).skip(1) {
            write!(f, " {text:>width$} |")?;
        }
        if index == 0 {
            write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
            widths[1..].iter().try_for_each(|&width| write!(f, "-{}:|", "-".repeat(width)))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

fn score(f: &mut Formatter, rows: &[&Row]) -> fmt::Result {
    for rival in [Rival::FastestPeer, Rival::Only(Runtime::Go)] {
        let compared: Vec<(&Row, f64)> = rows.iter().filter_map(|&row| Some((row, row.ratio(rival)?))).collect();
        let ratios: Vec<f64> = compared.iter().map(|&(_, ratio)| ratio).collect();
        let worst = compared.iter().min_by(|a, b| a.1.total_cmp(&b.1));
        if let (Some(mean), Some((worst_row, worst_ratio))) = (stats::geometric_mean(&ratios), worst) {
            let (name, cells) = (ratio_name(rival), counted(ratios.len(), "scheduler cell"));
            write!(f, "\nScore, {name}: **{mean:.2}** (geometric mean of {cells}). ")?;
            writeln!(f, "Worst: {worst_row}, {worst_ratio:.2}.")?;
        }
    }
    let broken: Vec<String> = rows.iter().filter(|row| row.ours_broke()).map(|row| row.to_string()).collect();
    if !broken.is_empty() {
        writeln!(f, "\n**Left out of the score because gmp hung or failed:** {}.", broken.join(", "))?;
    }
    Ok(())
}

fn ratio_name(rival: Rival) -> String {
    match rival {
        Rival::FastestPeer => "fastest peer / gmp".to_owned(),
        Rival::Only(runtime) => format!("{} / gmp", runtime.name()),
    }
}

fn cell_text(cell: &Cell) -> String {
    let spread = stats::spread(&cell.samples).map_or(String::new(), |spread| format!(" ±{:.0}%", spread * 100.0));
    let measured = cell.median().map(|median| figure(median) + &spread);
    let parts: Vec<String> = measured.into_iter().chain(cell.gap.map(|gap| gap.to_string())).collect();
    parts.join(", then ")
}

/// A figure with no more digits than the noise allows.
pub fn figure(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 99.95))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Gap::{self, Fails, Hangs, NoGo};
    use Runtime::{Bare, Crossbeam, Gmp, Go, May};

    fn row(workload: Workload, procs: Option<usize>, runs: &[(Runtime, &[Result<f64, Gap>])]) -> Row {
        let cells = runs.iter().map(|&(runtime, outcomes)| {
            let mut cell = Cell::new(runtime);
            outcomes.iter().for_each(|&outcome| cell.record(outcome));
            cell
        });
        Row { workload, procs, cells: cells.collect() }
    }

    fn render(rows: &[Row]) -> String {
        Report { rows, runs: 2 }.to_string()
    }

    #[test]
    fn a_report_has_both_tables_the_floor_and_a_score_of_the_scheduler_cells_only() {
        let rows = [
            row(Workload::Spawn, Some(1), &[(Gmp, &[Ok(45.0), Ok(55.0)]), (Go, &[Ok(400.0)]), (May, &[Err(Fails)])]),
            row(Workload::Ring, Some(2), &[(Gmp, &[Ok(200.0)]), (Go, &[Ok(400.0)]), (May, &[Ok(100.0), Err(Hangs)])]),
            row(Workload::Syscall, Some(1), &[(Gmp, &[Ok(210.0)]), (Go, &[Ok(21.0)]), (May, &[Err(Gap::Unsupported)])]),
            row(Workload::SyscallBare, None, &[(Bare, &[Ok(200.0)])]),
            row(Workload::ThreadsStream, None, &[(Gmp, &[Ok(10.0)]), (Crossbeam, &[Ok(15.0)])]),
        ];
        let expected = "\
Medians of 2 runs ± half the range; lower is better. A ratio above 1 means that gmp is ahead.

| Workload | Ps | Unit |       gmp |   go |             may | fastest peer / gmp | go / gmp |
|----------|---:|-----:|----------:|-----:|----------------:|-------------------:|---------:|
| spawn    |  1 |   ns | 50.0 ±10% |  400 |           fails |               8.00 |     8.00 |
| ring     |  2 |   ns |       200 |  400 | 100, then hangs |               0.50 |     2.00 |
| syscall  |  1 |   ns |       210 | 21.0 |             n/a |               0.10 |     0.10 |

A bare `getppid`, in ns: 200. gmp's syscall at 1 P: +5.0%.

| Workload       | Unit |  gmp | crossbeam | crossbeam / gmp |
|----------------|-----:|-----:|----------:|----------------:|
| threads_stream |   ns | 10.0 |      15.0 |            1.50 |

Score, fastest peer / gmp: **2.00** (geometric mean of 2 scheduler cells). Worst: ring at 2 P, 0.50.

Score, go / gmp: **4.00** (geometric mean of 2 scheduler cells). Worst: ring at 2 P, 2.00.
";
        assert_eq!(render(&rows), expected);
    }

    #[test]
    fn a_cell_where_gmp_broke_is_named_and_not_scored() {
        let report = render(&[row(Workload::Ring, Some(2), &[(Gmp, &[Ok(1.0), Err(Hangs)]), (Go, &[Ok(9.0)])])]);
        assert!(!report.contains("Score,"), "{report}");
        assert!(report.contains("gmp hung or failed:** ring at 2 P."), "{report}");
    }

    #[test]
    fn the_script_is_compared_with_itself_at_one_p_and_without_checkpoints() {
        let report = render(&[
            row(Workload::Script, Some(1), &[(Gmp, &[Ok(204.0)])]),
            row(Workload::Script, Some(2), &[(Gmp, &[Ok(120.0)])]),
            row(Workload::ScriptUnchecked, Some(1), &[(Gmp, &[Ok(200.0)])]),
        ]);
        assert!(report.contains("The script at 1 P: checkpoints cost +2.0%."), "{report}");
        assert!(report.contains("The script at 2 P: 1.70 times as fast as at 1 P."), "{report}");
    }

    #[test]
    fn a_missing_go_is_said_and_not_compared() {
        let report = render(&[row(Workload::Ring, Some(1), &[(Gmp, &[Ok(1.0)]), (Go, &[Err(NoGo)])])]);
        assert!(report.contains("no `go` on PATH") && !report.contains("go / gmp"), "{report}");
    }
}
