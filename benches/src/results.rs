//! What was measured, and the ratios that follow from it.

use std::fmt;
use std::time::Duration;

use crate::runtimes::Runtime;
use crate::stats;
use crate::workload::Workload;

/// Why a run gave no figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Hangs,
    /// A run of the set `fairness` passed this time limit.
    Over(Duration),
    Fails,
    Unsupported,
    NoGo,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Gap::Hangs => "hangs",
            Gap::Over(limit) => return write!(f, "over {} s", limit.as_secs_f64()),
            Gap::Fails => "fails",
            Gap::Unsupported => "n/a",
            Gap::NoGo => "no `go` on PATH",
        })
    }
}

/// The runs of one runtime in one row.
pub struct Cell {
    pub runtime: Runtime,
    pub samples: Vec<f64>,
    /// What ended the runs early.
    pub gap: Option<Gap>,
}

impl Cell {
    pub fn new(runtime: Runtime) -> Cell {
        Cell { runtime, samples: Vec::new(), gap: None }
    }

    pub fn record(&mut self, outcome: Result<f64, Gap>) {
        match outcome {
            Ok(figure) => self.samples.push(figure),
            Err(gap) => self.gap = Some(gap),
        }
    }

    pub fn median(&self) -> Option<f64> {
        stats::median(&self.samples)
    }
}

/// One workload at one P count and one scale.
pub struct Row {
    pub workload: Workload,
    /// `None` where no scheduler takes part.
    pub procs: Option<usize>,
    pub scale: f64,
    pub cells: Vec<Cell>,
}

/// Whom gmp is compared with.
#[derive(Clone, Copy)]
pub enum Rival {
    FastestPeer,
    Only(Runtime),
}

impl Row {
    pub fn cell(&self, runtime: Runtime) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.runtime == runtime)
    }

    pub fn broke(&self, runtime: Runtime) -> bool {
        self.cell(runtime).is_some_and(|cell| matches!(cell.gap, Some(Gap::Hangs | Gap::Over(_) | Gap::Fails)))
    }

    fn cost(&self, cell: &Cell) -> Option<f64> {
        Some(self.workload.spec().unit.cost(cell.median()?))
    }

    /// The median cost of gmp, or of a fallback of it, if every run of that succeeded.
    pub fn ours(&self, ours: Runtime) -> Option<f64> {
        self.cost(self.cell(ours).filter(|cell| cell.gap.is_none())?)
    }

    /// A peer that broke on a later run still counts with the runs it finished, since dropping it would flatter gmp.
    pub fn theirs(&self, rival: Rival) -> Option<f64> {
        self.cost(match rival {
            Rival::Only(runtime) => self.cell(runtime)?,
            Rival::FastestPeer => self.fastest_peer()?,
        })
    }

    pub fn fastest_peer(&self) -> Option<&Cell> {
        let peers = self.cells.iter().filter(|cell| cell.runtime.is_peer());
        Some(peers.filter_map(|cell| Some((cell, self.cost(cell)?))).min_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// The rival's cost over ours: above 1, gmp is ahead.
    pub fn ratio(&self, rival: Rival, ours: Runtime) -> Option<f64> {
        Some(self.theirs(rival)? / self.ours(ours)?).filter(|ratio| ratio.is_finite())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.workload.name())?;
        self.procs.map_or(Ok(()), |procs| write!(f, " at {procs} P"))
    }
}
