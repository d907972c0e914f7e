//! The report of a run that has failed.

use super::steps::{LastSteps, Place};
use super::trace::TraceFile;
use crate::inspect::Dump;
use crate::inspect::cycles::Holding;
use crate::sched::snapshot::Listing;
use crate::sched::{Scheduler, Step};
use crate::sys::time::Time;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufWriter, Write};

/// A run that has failed. Its text has the cause, the seed, what every goroutine was doing, who holds the
/// locks that they wait for, and the last steps.
#[derive(Clone)]
pub struct Failure(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: FailureKind,
    message: String,
    seed: u64,
    goroutines: String,
    locks: String,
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
    /// The same after main has returned. The others may have been abandoned, or be in a deadlock of their own. So is a
    /// goroutine that timers keep waking until the step limit, such as one that reads a ticker which nobody stops.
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
        let dump = simulation.on_its_clock(|| Dump::of(scheduler));
        // Without the dump's own heading, since the runtime's name differs each time.
        let goroutines = match dump.goroutines() {
            [] => " none is left".into(),
            members => Listing { members, most_groups: 100, lines: 100 }.to_string(),
        };
        Self(Box::new(Report {
            kind,
            message,
            seed,
            goroutines,
            locks: describe_locks(&dump),
            start,
            steps: simulation.history(),
        }))
    }

    /// For [`replay`](super::replay).
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// Why it has failed.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// Writes the run's last 20,000 steps as JSON, for <https://ui.perfetto.dev>. Each goroutine has a track, and each
    /// step is shown as one microsecond.
    ///
    /// ```
    /// let failure = gmp::sim::explore(1, gmp::park).unwrap_err();
    /// let mut json = Vec::new(); // or a `File`
    /// failure.write_trace(&mut json)?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn write_trace(&self, out: impl Write) -> io::Result<()> {
        let Report { message, seed, start, steps, .. } = &*self.0;
        let mut out = BufWriter::new(out);
        TraceFile { seed: *seed, message, start: *start, steps }.write(&mut out)?;
        out.flush()
    }
}

/// Says who holds each lock that is waited for. Each line begins with a line break.
fn describe_locks(dump: &Dump) -> String {
    const MOST_LINES: usize = 20;
    let mut waiters = BTreeMap::<_, Vec<u64>>::new();
    for (&waiter, holders) in &dump.lock_waits.holders {
        holders.iter().for_each(|&holding| waiters.entry(holding).or_default().push(waiter));
    }
    let mut text = String::new();
    for (Holding { goroutine, site }, waiters) in waiters.iter().take(MOST_LINES) {
        let verb = if waiters.len() > 1 { "wait" } else { "waits" };
        let has_ended = dump.goroutines().iter().all(|entry| entry.id() != *goroutine);
        let ending = if has_ended { ", and has ended without releasing" } else { "" };
        let (waiters, place) = (name_goroutines(waiters), Place(*site));
        text += &format!("\n  {waiters} {verb} for a lock that goroutine {goroutine} took{place}{ending}");
    }
    if waiters.len() > MOST_LINES {
        text += &format!("\n  and {} more", waiters.len() - MOST_LINES);
    }
    _ = dump.write_cycles(&mut text);
    text
}

/// "goroutine 1", or "goroutines 1, 2".
pub(super) fn name_goroutines(ids: &[u64]) -> String {
    const MOST_NAMED: usize = 8;
    let named = Vec::from_iter(ids.iter().take(MOST_NAMED).map(u64::to_string)).join(", ");
    let plural = if ids.len() > 1 { "s" } else { "" };
    let more = if ids.len() > MOST_NAMED { " and more" } else { "" };
    format!("goroutine{plural} {named}{more}")
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Report { message, seed, goroutines, locks, start, steps, .. } = &*self.0;
        // A panic's message is the user's text, and must not pass for lines of the report.
        writeln!(f, "{}", message.replace('\n', "\n  | "))?;
        writeln!(f, "seed {seed}: gmp::sim::replay({seed}, ..) runs it again\n")?;
        write!(f, "the goroutines:{goroutines}")?;
        if !locks.is_empty() {
            write!(f, "\n\nthe locks:{locks}")?;
        }
        write!(f, "\n\nthe last steps:{}", LastSteps { steps, start: *start })
    }
}

/// The same as `Display`, so that `unwrap` prints the report.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
