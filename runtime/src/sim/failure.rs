//! The report of a run that has failed.

use super::network::log::Log;
use super::places::place_in;
use super::steps::{LastSteps, Place};
use super::trace::TraceFile;
use super::world::World;
use crate::inspect::cycles::Holding;
use crate::inspect::stacks::Stacks;
use crate::inspect::{Dump, Entry};
use crate::sched::snapshot::{Listing, Member, TaskSnapshot};
use crate::sched::{Scheduler, Step};
use crate::sys::time::Time;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::io::{self, BufWriter, Write};

/// How much of the traffic a report shows, and how many partitions, crashes and the like.
const NETWORK_EVENTS: usize = 20;

/// A run that has failed. Its text has the cause, the seed, what every goroutine was doing, who holds the
/// locks that they wait for, the network's last events, and the last steps.
#[derive(Clone)]
pub struct Failure(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: FailureKind,
    message: String,
    seed: u64,
    goroutines: String,
    locks: String,
    network: Log,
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
    /// It has used something that a simulation cannot control, which the message names: a socket that was made outside
    /// it, epoll, a child process, another runtime, a pinned goroutine, an outside thread, a wait inside `on_os_thread`
    /// or under a C lock that records its thread, `Handle::stop`, a call that keeps the thread blocked for two seconds, or
    /// a loop that runs for twenty without a step.
    Uncontrolled,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: String, seed: u64, start: Time, scheduler: &Scheduler) -> Self {
        let simulation = scheduler.simulation().expect("it is simulated");
        let dump = simulation.on_its_clock(|| Dump::of(scheduler));
        let (goroutines, locks) = (describe_goroutines(&dump), describe_locks(&dump));
        let network = World::of(simulation).look(|state| state.network.log.clone());
        Self(Box::new(Report { kind, message, seed, goroutines, locks, network, start, steps: simulation.history() }))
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
        let Report { message, seed, start, steps, network, .. } = &*self.0;
        let mut out = BufWriter::new(out);
        TraceFile { seed: *seed, message, start: *start, steps, network: &network.last(usize::MAX) }.write(&mut out)?;
        out.flush()
    }
}

/// A goroutine, and where its stack says that it waits, if the wait itself cannot say.
struct Placed<'a>(&'a Entry, Option<String>);

impl Member for Placed<'_> {
    fn seen(&self) -> &TaskSnapshot {
        self.0.seen()
    }

    fn distinction(&self) -> impl Hash + Eq {
        (self.0.distinction(), &self.1)
    }

    fn write_line(&self, f: &mut fmt::Formatter, alike: &[&Self]) -> fmt::Result {
        self.0.write_line(f, &Vec::from_iter(alike.iter().map(|placed| placed.0)))
    }

    fn write_footer(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |place| write!(f, "\n      {place}"))
    }
}

/// It leaves out the dump's own heading, since the runtime's name differs each time.
fn describe_goroutines(dump: &Dump) -> String {
    let mut stacks = Stacks::new();
    let mut place_of = |entry: &Entry| {
        entry.seen.wait.filter(|wait| wait.known_site().is_none())?;
        place_in(&stacks.take(&entry.seen.task)?.0)
    };
    match &Vec::from_iter(dump.goroutines().iter().map(|entry| Placed(entry, place_of(entry))))[..] {
        [] => " none is left".into(),
        members => Listing { members, most_groups: 100, lines: 100 }.to_string(),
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
        let Report { message, seed, goroutines, locks, network, start, steps, .. } = &*self.0;
        // A panic's message is the user's text, and must not pass for lines of the report.
        writeln!(f, "{}", message.replace('\n', "\n  | "))?;
        writeln!(f, "seed {seed}: gmp::sim::replay({seed}, ..) runs it again\n")?;
        write!(f, "the goroutines:{goroutines}")?;
        if !locks.is_empty() {
            write!(f, "\n\nthe locks:{locks}")?;
        }
        for (index, record) in network.last(NETWORK_EVENTS).iter().enumerate() {
            f.write_str(if index == 0 { "\n\nthe network's last events:" } else { "" })?;
            write!(f, "\n  at {:?}: {}", record.time - *start, record.happening)?;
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
