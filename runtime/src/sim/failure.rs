//! The report of a run that has failed.

use crate::inspect::Dump;
use crate::sched::snapshot::Listing;
use crate::sched::{Act, Scheduler, Step};
use crate::sys::time::Time;
use std::fmt;
use std::panic::Location;
use std::path::Path;

/// A run that has failed. Its text has the cause, the seed, what every goroutine was doing, and the last steps.
#[derive(Clone)]
pub struct Failure(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: FailureKind,
    message: String,
    seed: u64,
    dump: String,
    start: Time,
    steps: Vec<Step>,
}

/// Why a run has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// A panic has ended a goroutine, whether anyone joins that or not.
    Panic,
    /// All goroutines wait, main among them, and no timer is set.
    Deadlock,
    /// The same after main has returned. The others may have been abandoned, or be in a deadlock of their own.
    Leak,
    /// It has not ended within the [step limit](super::Explorer::step_limit). The message names the goroutines that
    /// have long been waiting meanwhile, as those in a deadlock beside a ticker do.
    StepLimit,
    /// It has used something that a simulation cannot control, which the message names: a socket, another runtime, a
    /// pinned goroutine, an outside thread, a wait inside `on_os_thread`, `Handle::stop`, a call that keeps the thread
    /// blocked for two seconds, or a loop that runs for twenty without calling into gmp.
    Uncontrolled,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: String, seed: u64, start: Time, scheduler: &Scheduler) -> Self {
        let simulation = scheduler.simulation().expect("it is simulated");
        // Without the dump's own heading, since the runtime's name differs each time.
        let dump = match simulation.on_its_clock(|| Dump::of(scheduler)).goroutines() {
            [] => " none is left".into(),
            members => Listing { members, most_groups: 100, lines: 100 }.to_string(),
        };
        Self(Box::new(Report { kind, message, seed, dump, start, steps: simulation.history() }))
    }

    /// For [`replay`](super::replay).
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// Why it has failed.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Report { message, seed, dump, start, steps, .. } = &*self.0;
        // A panic's message is the user's text, and must not pass for lines of the report.
        writeln!(f, "{}", message.replace('\n', "\n  | "))?;
        writeln!(f, "seed {seed}: gmp::sim::replay({seed}, ..) runs it again\n")?;
        write!(f, "the goroutines:{dump}\n\nthe last steps:")?;
        let mut time = *start;
        for step in steps {
            if std::mem::replace(&mut time, step.time) != time {
                write!(f, "\n  at {:?}:", time - *start)?;
            }
            write!(f, "\n  goroutine {} ", step.goroutine)?;
            let site = step.site.filter(|site| !is_ours(site));
            match step.act {
                Act::Starts if site.is_some() => f.write_str("starts, spawned"),
                Act::Starts => f.write_str("starts"),
                Act::Tries(reason) => write!(f, "may wait {reason}"),
                Act::Blocks(reason) => write!(f, "waits {reason}"),
                Act::Does(what) => f.write_str(what),
            }?;
            match site {
                Some(site) => write!(f, " at {site}")?,
                None if step.site.is_some() => f.write_str(", inside gmp")?,
                None => {}
            }
        }
        Ok(())
    }
}

/// Scopes and wait groups use locks and channels themselves, at lines that would tell a user nothing.
fn is_ours(site: &Location) -> bool {
    Path::new(file!()).ancestors().nth(2).is_some_and(|source| Path::new(site.file()).starts_with(source))
}

/// The same as `Display`, so that `unwrap` prints the report.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
