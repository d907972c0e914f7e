//! The report of what a shutdown had to kill.

use super::goroutine::Goroutine;
use crate::sched::snapshot::{Listing, Member, TaskSnapshot};
use crate::sched::{State, TaskRef, current};
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// The error of a [`shutdown`](crate::Runtime::shutdown) or a [`stop`](crate::Handle::stop). For a shutdown, it lists
/// the goroutines that had not finished at the limit, and were killed. For a stop, it lists those that the kill did not
/// end in time. A shutdown also returns it if it gave up waiting for a destructor.
#[derive(Clone)]
pub struct Leftovers {
    goroutines: Vec<Leftover>,
    has_unfinished_destructors: bool,
}

/// One of the [`Leftovers`].
#[derive(Clone, Debug)]
pub struct Leftover {
    /// The goroutine. Its [`state`](Goroutine::state) is [`State::Dead`] once the kill has ended it.
    pub goroutine: Goroutine,
    /// What it was doing at the limit.
    pub state: State,
    seen: TaskSnapshot,
}

impl UnwindSafe for Leftover {}
impl RefUnwindSafe for Leftover {}

impl Leftovers {
    /// All of them.
    pub fn goroutines(&self) -> &[Leftover] {
        &self.goroutines
    }

    /// Whether the shutdown returned before every destructor had run: those of goroutines that have not stopped, of
    /// thread-locals, or a [worker's last hook](crate::RuntimeBuilder::on_worker_stop). They go on in the background.
    pub fn has_unfinished_destructors(&self) -> bool {
        self.has_unfinished_destructors
    }

    fn of(goroutines: Vec<Leftover>) -> Result<(), Self> {
        if goroutines.is_empty() { Ok(()) } else { Err(Self { goroutines, has_unfinished_destructors: false }) }
    }
}

/// A leftover, and whether it has ended since.
struct Fate<'a>(&'a TaskSnapshot, bool);

impl Member for Fate<'_> {
    fn seen(&self) -> &TaskSnapshot {
        self.0
    }

    fn distinction(&self) -> impl Hash + Eq {
        self.1
    }

    fn write_line(&self, f: &mut fmt::Formatter, _: &[&Self]) -> fmt::Result {
        let fate = if self.1 { "has been killed" } else { "has not stopped" };
        write!(f, "{} was {}, and {fate}", *self.0.task, self.0.state)?;
        let Some((reason, site)) = self.0.call() else { return Ok(()) };
        write!(f, "; it waited {reason}")?;
        site.map_or(Ok(()), |site| write!(f, " at {site}"))
    }
}

/// They are grouped as in a [`Dump`](crate::Dump). Twenty groups are shown, those that the kill has not ended first.
impl fmt::Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.goroutines.is_empty() {
            return f.write_str("the shutdown gave up waiting for a thread-local's destructor or a worker's hook");
        }
        let mut fates = Vec::from_iter(self.goroutines.iter().map(|left| Fate(&left.seen, left.seen.task.has_ended())));
        fates.sort_by_key(|fate| fate.1);
        let has_all_ended = fates.iter().all(|fate| fate.1);
        let plural = if fates.len() == 1 { "" } else { "s" };
        write!(f, "{} goroutine{plural} did not finish before the shutdown:{}", fates.len(), Listing::short(&fates))?;
        if self.has_unfinished_destructors && has_all_ended {
            f.write_str("\nit also gave up waiting for a destructor or a worker's hook")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Leftovers {}

/// A sliced task that is idle has no work to lose.
pub(super) fn list_others(live: &[TaskRef]) -> Result<(), Leftovers> {
    let caller = current::goroutine().map(|me| me.id());
    let others = live.iter().filter(|task| Some(task.id()) != caller && !task.is_resting());
    let leftover = |seen: TaskSnapshot| Leftover { goroutine: Goroutine(seen.task.clone()), state: seen.state, seen };
    let left = Vec::from_iter(others.cloned().filter_map(TaskSnapshot::of).map(leftover));
    Leftovers::of(left)
}

pub(super) fn merge(first: Result<(), Leftovers>, second: Result<(), Leftovers>) -> Result<(), Leftovers> {
    let mut seen = HashSet::new();
    let both = [first, second].into_iter().filter_map(Result::err).flat_map(|left| left.goroutines);
    let left: Vec<_> = both.filter(|left| seen.insert(left.goroutine.id())).collect();
    Leftovers::of(left)
}

pub(super) fn with_unfinished_destructors(outcome: Result<(), Leftovers>) -> Result<(), Leftovers> {
    let goroutines = outcome.err().map_or_else(Vec::new, |left| left.goroutines);
    Err(Leftovers { goroutines, has_unfinished_destructors: true })
}
