//! The cells of the first group that has a score, as an SVG: a bar for each, as long as gmp is faster than the fastest peer there.

use std::fmt::{self, Formatter};

use crate::results::{Rival, Row};
use crate::runtimes::Runtime;
use crate::stats;
use crate::workload::SCORED;

const WIDTH: f64 = 720.0;
/// The left and right ends of the axis, and the top of the first bar.
const LEFT: f64 = 100.0;
const RIGHT: f64 = 600.0;
const TOP: f64 = 64.0;
/// From one bar to the next, and the further gap between workloads.
const STEP: f64 = 15.0;
const GAP: f64 = 9.0;
/// An image cannot know the colour of the page, so all are mid-tones, which show on white and on black.
const INK: &str = "#77808b";
const BARS: [&str; 4] = ["#3d8bd9", "#d9822b", "#3aa675", "#a371d6"];

pub struct Chart<'a> {
    rows: Vec<&'a Row>,
    procs: Vec<usize>,
    score: f64,
    /// The ratio at the right end of the axis.
    reach: f64,
}

impl<'a> Chart<'a> {
    /// `None` if there is no bar to draw.
    pub fn of(rows: &'a [Row]) -> Option<Self> {
        let cells_of = |group| rows.iter().filter(|row| row.workload.spec().group == group).collect::<Vec<_>>();
        let rows = SCORED.iter().map(|&(group, _)| cells_of(group)).find(|cells| !cells.is_empty())?;
        let ratios: Vec<_> = rows.iter().filter_map(|row| ratio(row)).collect();
        let score = stats::geometric_mean(&ratios)?;
        let procs = rows.iter().filter(|row| row.workload == rows[0].workload).filter_map(|row| row.procs).collect();
        Some(Chart { rows, procs, score, reach: ratios.into_iter().fold(1.0, f64::max).ceil() })
    }

    fn x(&self, ratio: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * ratio / self.reach
    }

    /// The top of the bar with this index.
    fn y(&self, index: usize) -> f64 {
        TOP + index as f64 * STEP + (index / self.procs.len()) as f64 * GAP
    }

    fn heading(&self, f: &mut Formatter) -> fmt::Result {
        let title = format!("Times as fast as the fastest peer in each cell: {:.2} on geometric average", self.score);
        writeln!(f, r#"<text x="{LEFT}" y="20" font-size="14" font-weight="bold">{title}</text>"#)?;
        for (index, procs) in self.procs.iter().enumerate() {
            let x = LEFT + index as f64 * 64.0;
            bar(f, x, 32.0, 12.0, index)?;
            text(f, x + 17.0, 43.0, "start", format_args!("{procs} P"))?;
        }
        Ok(())
    }

    fn axis(&self, f: &mut Formatter, bottom: f64) -> fmt::Result {
        let ticks = (0..=self.reach as usize).step_by((self.reach / 10.0).ceil() as usize);
        for tick in ticks.filter(|&tick| tick != 1).chain([1]) {
            let (x, top) = (self.x(tick as f64), TOP - GAP);
            let style = if tick == 1 { r#"stroke-dasharray="4 3""# } else { r#"opacity="0.25""# };
            writeln!(f, r#"<path d="M{x:.1} {top}V{bottom}" stroke="{INK}" {style}/>"#)?;
            text(f, x, bottom + 15.0, "middle", format_args!("{tick}×"))?;
        }
        Ok(())
    }

    fn cell(&self, f: &mut Formatter, index: usize, row: &Row) -> fmt::Result {
        let (y, series) = (self.y(index), index % self.procs.len());
        if series == 0 {
            text(f, LEFT - 8.0, y + STEP * self.procs.len() as f64 / 2.0 + 3.0, "end", row.workload.name())?;
        }
        let (Some(ratio), Some(peer)) = (ratio(row), row.fastest_peer()) else {
            return text(f, LEFT + 5.0, y + 11.0, "start", "no figure");
        };
        bar(f, LEFT, y, self.x(ratio) - LEFT, series)?;
        text(f, self.x(ratio.max(1.0)) + 5.0, y + 11.0, "start", format_args!("{ratio:.2}× {}", peer.runtime.name()))
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let bottom = self.y(self.rows.len());
        let height = bottom + 24.0;
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" "#)?;
        writeln!(f, r#"viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="{INK}">"#)?;
        self.heading(f)?;
        self.axis(f, bottom)?;
        self.rows.iter().enumerate().try_for_each(|(index, row)| self.cell(f, index, row))?;
        writeln!(f, "</svg>")
    }
}

fn ratio(row: &Row) -> Option<f64> {
    row.ratio(Rival::FastestPeer, Runtime::Gmp)
}

fn bar(f: &mut Formatter, x: f64, y: f64, width: f64, series: usize) -> fmt::Result {
    let colour = BARS[series % BARS.len()];
    writeln!(f, r#"<rect x="{x}" y="{y}" width="{width:.1}" height="13" fill="{colour}"/>"#)
}

fn text(f: &mut Formatter, x: f64, y: f64, anchor: &str, text: impl fmt::Display) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{text}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Cell;
    use crate::workload::Workload;

    #[test]
    fn a_bar_is_as_long_as_its_ratio_and_names_the_fastest_peer() {
        let row = |workload, ours| {
            let medians = [(Runtime::Gmp, ours), (Runtime::Go, 90.0), (Runtime::May, 40.0)];
            let cells = medians.map(|(runtime, median)| Cell { runtime, samples: vec![median], gap: None });
            Row { workload, procs: Some(1), scale: 1.0, cells: cells.into() }
        };
        let rows = [row(Workload::Spawn, 10.0), row(Workload::Ring, 40.0), row(Workload::Park, 1.0)];
        let svg = Chart::of(&rows).unwrap().to_string();
        for part in [r#"width="500.0""#, r#"width="125.0""#, ">4.00× may<", "2.00 on geometric average"] {
            assert!(svg.contains(part), "{part} in {svg}");
        }
        assert!(Chart::of(&rows[2..]).is_none());
    }
}
