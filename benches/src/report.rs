//! The results as Markdown.

use std::fmt::{self, Formatter};

use crate::markdown::{self, cell_text};
use crate::options::Options;
use crate::results::{Rival, Row};
use crate::runtimes::Runtime::{self, Gmp};
use crate::runtimes::THREAD_BACKEND_DIVISOR;
use crate::workload::{Group, SCORED, Workload};
use crate::{flatness, stats};

pub struct Report<'a> {
    pub rows: &'a [Row],
    pub options: &'a Options,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Options { runs, scales, cores, count, runtimes, .. } = self.options;
        write!(f, "Medians of {} ± half the range; lower is better. ", counted(*runs, "run"))?;
        writeln!(f, "A ratio above 1 means that gmp is ahead.")?;
        if let Some(cores) = cores {
            writeln!(f, "Each run is confined to core {cores}.")?;
        }
        if runtimes.contains(&Runtime::GmpThreads) {
            writeln!(f, "gmp-threads runs each workload at 1/{THREAD_BACKEND_DIVISOR} of the others' size.")?;
        }
        for &scale in scales {
            if scales[..] != [1.0] {
                writeln!(f, "\nAt {scale} times the usual size:")?;
            }
            let rows = self.rows.iter().filter(|row| row.scale == scale).collect();
            Section { rows, event: count.as_deref() }.write(f)?;
        }
        if scales.len() > 1 { flatness::table(f, self.rows, scales) } else { Ok(()) }
    }
}

/// The results at one scale.
struct Section<'a> {
    rows: Vec<&'a Row>,
    /// What was counted, in place of each workload's own unit.
    event: Option<&'a str>,
}

impl Section<'_> {
    fn write(&self, f: &mut Formatter) -> fmt::Result {
        if self.event.is_none() {
            self.scores(f)?;
        }
        let both = [Rival::FastestPeer, Rival::Only(Runtime::Go)];
        let core = [Group::Scheduler, Group::Basics];
        table(f, &self.rows_in(&core), &both, self.event)?;
        self.syscall_floor(f)?;
        for &group in Group::ALL.iter().filter(|&group| !core.contains(group) && *group != Group::Floor) {
            let rivals = match *group.spec().runtimes {
                [Gmp, only] => &[Rival::Only(only)][..],
                _ => &both,
            };
            table(f, &self.rows_in(&[group]), rivals, self.event)?;
        }
        if self.event.is_some() { Ok(()) } else { self.script_figures(f) }
    }

    fn scores(&self, f: &mut Formatter) -> fmt::Result {
        for (group, noun) in SCORED {
            let scored = self.rows_in(&[group]);
            [Gmp].iter().chain(Runtime::FALLBACKS).try_for_each(|&ours| score(f, &scored, noun, ours))?;
        }
        let unscored = self
            .rows
            .iter()
            .copied()
            .filter(|row| !SCORED.iter().any(|&(group, _)| group == row.workload.spec().group));
        mean_ratio(f, &unscored.collect::<Vec<_>>(), "other cell", Rival::Only(Runtime::Base), Gmp)
    }

    fn rows_in(&self, groups: &[Group]) -> Vec<&Row> {
        self.rows.iter().copied().filter(|row| groups.contains(&row.workload.spec().group)).collect()
    }

    /// How the script scales, and what its checkpoints cost.
    fn script_figures(&self, f: &mut Formatter) -> fmt::Result {
        let median =
            |workload, procs| self.rows.iter().find(|row| (row.workload, row.procs) == (workload, procs))?.ours(Gmp);
        for row in self.rows.iter().filter(|row| row.workload == Workload::Script) {
            let Some(ours) = row.ours(Gmp) else { continue };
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
            if let (Some(ours), Some(floor)) = (row.ours(Gmp), bare.median()) {
                write!(f, " gmp's {row}: {:+.1}%.", (ours / floor - 1.0) * 100.0)?;
            }
        }
        writeln!(f)
    }
}

/// All of `rows` have the same runtimes.
fn table(f: &mut Formatter, rows: &[&Row], rivals: &[Rival], event: Option<&str>) -> fmt::Result {
    let Some(first) = rows.first() else { return Ok(()) };
    let mut rivals = rivals.to_vec();
    rivals.push(Rival::Only(Runtime::Base));
    rivals.retain(|&rival| rows.iter().any(|row| row.ratio(rival, Gmp).is_some()));

    let mut header = vec!["Workload".to_owned()];
    let has_procs = rows.iter().any(|row| row.procs.is_some());
    header.extend(has_procs.then(|| "Ps".to_owned()));
    header.push("Unit".to_owned());
    header.extend(first.cells.iter().map(|cell| cell.runtime.name().to_owned()));
    header.extend(rivals.iter().map(|&rival| ratio_name(rival, Gmp)));

    let mut lines = vec![header];
    for row in rows {
        let mut line = vec![row.workload.name().to_owned()];
        line.extend(has_procs.then(|| row.procs.map_or(String::new(), |procs| procs.to_string())));
        line.push(event.unwrap_or(row.workload.spec().unit.symbol()).to_owned());
        line.extend(row.cells.iter().map(cell_text));
        line.extend(rivals.iter().map(|&rival| row.ratio(rival, Gmp).map_or(String::new(), markdown::ratio)));
        lines.push(line);
    }
    markdown::table(f, &lines)
}

fn score(f: &mut Formatter, rows: &[&Row], noun: &str, ours: Runtime) -> fmt::Result {
    for rival in [Rival::FastestPeer, Rival::Only(Runtime::Go), Rival::Only(Runtime::Base)] {
        mean_ratio(f, rows, noun, rival, ours)?;
    }
    let broken: Vec<String> = rows.iter().filter(|row| row.broke(ours)).map(|row| row.to_string()).collect();
    if !broken.is_empty() {
        writeln!(f, "\n**Left out of the score because {} hung or failed:** {}.", ours.name(), broken.join(", "))?;
    }
    Ok(())
}

/// Writes the geometric mean and the worst of the ratios, if there are any.
fn mean_ratio(f: &mut Formatter, rows: &[&Row], noun: &str, rival: Rival, ours: Runtime) -> fmt::Result {
    let compared: Vec<(&Row, f64)> = rows.iter().filter_map(|&row| Some((row, row.ratio(rival, ours)?))).collect();
    let ratios: Vec<f64> = compared.iter().map(|&(_, ratio)| ratio).collect();
    let worst = compared.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    let (Some(mean), Some((worst_row, worst_ratio))) = (stats::geometric_mean(&ratios), worst) else { return Ok(()) };
    let (name, cells) = (ratio_name(rival, ours), counted(ratios.len(), noun));
    write!(f, "\nScore, {name}: **{}** (geometric mean of {cells}). ", markdown::ratio(mean))?;
    writeln!(f, "Worst: {worst_row}, {}.", markdown::ratio(*worst_ratio))
}

fn ratio_name(rival: Rival, ours: Runtime) -> String {
    match rival {
        Rival::FastestPeer => format!("fastest peer / {}", ours.name()),
        Rival::Only(runtime) => format!("{} / {}", runtime.name(), ours.name()),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Cell;
    use crate::results::Gap::{self, Fails, Hangs, NoGo};
    use Runtime::{Bare, Crossbeam, Gmp, GmpThreads, Go, May};

    fn row(workload: Workload, procs: Option<usize>, runs: &[(Runtime, &[Result<f64, Gap>])]) -> Row {
        let cells = runs.iter().map(|&(runtime, outcomes)| {
            let mut cell = Cell::new(runtime);
            outcomes.iter().for_each(|&outcome| cell.record(outcome));
            cell
        });
        Row { workload, procs, scale: 1.0, cells: cells.collect() }
    }

    fn render(rows: &[Row]) -> String {
        render_with(rows, "1")
    }

    fn render_with(rows: &[Row], scales: &str) -> String {
        let options = Options::parse(lexopt::Parser::from_args(["--runs", "2", "--scale", scales])).unwrap().unwrap();
        Report { rows, options: &options }.to_string()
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

Score, fastest peer / gmp: **2.00** (geometric mean of 2 scheduler cells). Worst: ring at 2 P, 0.50.

Score, go / gmp: **4.00** (geometric mean of 2 scheduler cells). Worst: ring at 2 P, 2.00.

| Workload | Ps | Unit |       gmp |   go |             may | fastest peer / gmp | go / gmp |
|----------|---:|-----:|----------:|-----:|----------------:|-------------------:|---------:|
| spawn    |  1 |   ns | 50.0 ±10% |  400 |           fails |               8.00 |     8.00 |
| ring     |  2 |   ns |       200 |  400 | 100, then hangs |               0.50 |     2.00 |
| syscall  |  1 |   ns |       210 | 21.0 |             n/a |               0.10 |     0.10 |

A bare `getppid`, in ns: 200. gmp's syscall at 1 P: +5.0%.

| Workload       | Unit |  gmp | crossbeam | crossbeam / gmp |
|----------------|-----:|-----:|----------:|----------------:|
| threads_stream |   ns | 10.0 |      15.0 |            1.50 |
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
    fn a_run_that_passed_its_time_limit_says_so_and_has_no_ratio() {
        let over = Err(Gap::Over(std::time::Duration::from_secs(3)));
        let report = render(&[row(Workload::Spinners, Some(1), &[(Gmp, &[over]), (Go, &[Ok(9.0)])])]);
        assert!(report.contains("| over 3 s |") && !report.contains("go / gmp"), "{report}");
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
    fn a_fallback_has_a_score_of_its_own_and_is_no_peer() {
        let cells: [(_, &[_]); 3] = [(Gmp, &[Ok(100.0)]), (GmpThreads, &[Ok(50.0)]), (May, &[Ok(200.0)])];
        let report = render(&[row(Workload::Ring, Some(1), &cells)]);
        assert!(report.contains("fastest peer / gmp: **2.00**"), "{report}");
        assert!(report.contains("fastest peer / gmp-threads: **4.00**"), "{report}");
    }

    #[test]
    fn the_programs_have_a_score_of_their_own_which_comes_first() {
        let report = render(&[
            row(Workload::Ring, Some(1), &[(Gmp, &[Ok(1.0)]), (Go, &[Ok(9.0)])]),
            row(Workload::Pool, Some(1), &[(Gmp, &[Ok(1.0)]), (Go, &[Ok(8.0)]), (Runtime::Tokio, &[Ok(2.0)])]),
            row(Workload::Sieve, Some(1), &[(Gmp, &[Ok(1.0)]), (Go, &[Ok(2.0)]), (Runtime::Tokio, &[Ok(3.0)])]),
        ]);
        assert!(report.contains("fastest peer / gmp: **2.00** (geometric mean of 2 program cells)"), "{report}");
        assert!(report.contains("go / gmp: **4.00** (geometric mean of 2 program cells)"), "{report}");
        assert!(report.lines().nth(2).unwrap().contains("2 program cells"), "{report}");
    }

    #[test]
    fn another_build_is_compared_in_every_group_and_is_no_peer() {
        let cells: [(_, &[_]); 3] = [(Gmp, &[Ok(10.0)]), (Runtime::Base, &[Ok(5.0)]), (Go, &[Ok(30.0)])];
        let report = render(&[row(Workload::Ring, Some(1), &cells), row(Workload::Fib, Some(1), &cells)]);
        assert!(report.contains("fastest peer / gmp: **3.00**"), "{report}");
        assert!(report.contains("base / gmp: **0.50** (geometric mean of 1 scheduler cell)"), "{report}");
        assert!(report.contains("base / gmp: **0.50** (geometric mean of 1 other cell)"), "{report}");
    }

    #[test]
    fn several_scales_show_the_growth_of_each_side() {
        let at = |scale, ours| Row { scale, ..row(Workload::Fib, Some(1), &[(Gmp, &[Ok(ours)]), (Go, &[Ok(9.0)])]) };
        let report = render_with(&[at(0.1, 10.0), at(10.0, 30.0)], "10,0.1");
        assert!(report.replace(' ', "").ends_with("|fibat1P|10.0|30.0|3.00|1.00|\n"), "{report}");
    }

    #[test]
    fn of_two_rates_the_higher_is_ahead() {
        let cells: [(_, &[_]); 3] = [(Gmp, &[Ok(300.0)]), (Go, &[Ok(100.0)]), (Runtime::Hyper, &[Ok(200.0)])];
        assert_eq!(row(Workload::HttpRate, Some(1), &cells).ratio(Rival::FastestPeer, Gmp), Some(1.5));
    }

    #[test]
    fn a_missing_go_is_said_and_not_compared() {
        let report = render(&[row(Workload::Ring, Some(1), &[(Gmp, &[Ok(1.0)]), (Go, &[Err(NoGo)])])]);
        assert!(report.contains("no `go` on PATH") && !report.contains("go / gmp"), "{report}");
    }
}
