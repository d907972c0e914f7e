//! Waiting for a runtime to end, within bounds, and reporting what was left.

use super::goroutine::Goroutine;
use crate::sched::current::{self, Shield};
use crate::sched::roll::{Listing, Member, Seen};
use crate::sched::{Scheduler, Shared, Shift, State};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait;
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

/// How long the killed are waited for after the last one has ended.
const GRACE: Duration = Duration::from_millis(250);

/// A goroutine may end its own runtime. It is killed with the rest, but cannot wait for itself.
fn count_others(scheduler: &Scheduler) -> usize {
    scheduler.goroutines().saturating_sub(scheduler.runs_caller().into())
}

/// Waits for `is_done`, which must hold once all goroutines have finished, and works meanwhile if it has a shift.
fn wait_until(shift: Option<&Shift>, deadline: Time, is_done: impl Fn() -> bool) -> bool {
    shift.filter(|_| !is_done() && clock::now() < deadline).into_iter().for_each(|shift| shift.work_until(deadline));
    poll_until(deadline, is_done)
}

/// A sliced task that is idle has no work to lose.
fn list_others(live: &[Shared]) -> Result<(), Leftovers> {
    let caller = current::goroutine().map(|me| me.id());
    let others = live.iter().filter(|record| Some(record.id()) != caller && !record.is_resting());
    let leftover = |seen: Seen| Leftover { goroutine: Goroutine(seen.record.clone()), state: seen.state, seen };
    let left = Vec::from_iter(others.cloned().filter_map(Seen::of).map(leftover));
    if left.is_empty() { Ok(()) } else { Err(Leftovers(left)) }
}

fn merge(first: Result<(), Leftovers>, second: Result<(), Leftovers>) -> Result<(), Leftovers> {
    let mut seen = HashSet::new();
    let both = [first, second].into_iter().filter_map(Result::err).flat_map(|left| left.0);
    let left: Vec<_> = both.filter(|left| seen.insert(left.goroutine.id())).collect();
    if left.is_empty() { Ok(()) } else { Err(Leftovers(left)) }
}

pub fn stop(scheduler: &Scheduler, limit: Duration) -> Result<(), Leftovers> {
    let (_shield, deadline) = (Shield::raise(), clock::now() + limit);
    scheduler.kill_all(|_| ());
    scheduler.close();
    let has_stopped = scheduler.with_shift(|shift| wait_until(shift, deadline, || count_others(scheduler) == 0));
    if has_stopped { Ok(()) } else { list_others(&scheduler.live()) }
}

pub fn shut_down(scheduler: &Scheduler, limit: Duration) -> Result<(), Leftovers> {
    if crate::sys::fork::is_child() {
        // Its goroutines and threads are the parent's.
        return Ok(());
    }
    let (_shield, is_inside, others) = (Shield::raise(), scheduler.runs_caller(), || count_others(scheduler));
    scheduler.close();
    let (mut outcome, mut count) = (Ok(()), 0);
    scheduler.with_shift(|shift| {
        wait_until(shift, clock::now() + limit, || scheduler.unfinished() <= is_inside.into());
        if scheduler.goroutines() > 0 {
            // Once the killing has begun, a queued goroutine may be refused and gone before it can be listed.
            let before = list_others(&scheduler.live());
            scheduler.kill_all(|live| outcome = merge(before, list_others(live)));
        }
        count = others();
        while count > 0 && wait_until(shift, clock::now() + GRACE, || others() < count) {
            count = others();
        }
    });
    if count == 0 && !is_inside {
        // What remains is the fibers' thread-locals, whose destructors could block too.
        let mut fibers = usize::MAX;
        while !poll_until(clock::now() + GRACE, || scheduler.is_dismantled()) && scheduler.fibers_left() < fibers {
            fibers = scheduler.fibers_left();
        }
    }
    outcome
}

/// Polling keeps any signalling out of the path by which every goroutine ends.
pub fn poll_until(deadline: Time, is_done: impl Fn() -> bool) -> bool {
    let mut pause = Duration::from_micros(20);
    while !is_done() {
        let now = clock::now();
        if now >= deadline {
            return false;
        }
        wait::sleep_until(deadline.min(now + pause));
        pause = (pause + pause / 2).min(Duration::from_millis(5));
    }
    true
}

/// The goroutines that had not finished at a [shutdown](crate::Runtime::shutdown)'s limit, and were killed; or that a
/// [`stop`](crate::Handle::stop) has not ended.
#[derive(Clone)]
pub struct Leftovers(Vec<Leftover>);

/// One of the [`Leftovers`].
#[derive(Clone, Debug)]
pub struct Leftover {
    /// The goroutine. Its [`state`](Goroutine::state) is [`State::Dead`] once the kill has ended it.
    pub goroutine: Goroutine,
    /// What it was doing at the limit.
    pub state: State,
    seen: Seen,
}

impl UnwindSafe for Leftover {}
impl RefUnwindSafe for Leftover {}

impl Leftovers {
    /// All of them.
    pub fn goroutines(&self) -> &[Leftover] {
        &self.0
    }
}

/// A leftover, and whether it has ended since.
struct Fate<'a>(&'a Seen, bool);

impl Member for Fate<'_> {
    fn seen(&self) -> &Seen {
        self.0
    }

    fn distinction(&self) -> impl Hash + Eq {
        self.1
    }

    fn write_line(&self, f: &mut fmt::Formatter, _: &[&Self]) -> fmt::Result {
        let fate = if self.1 { "has been killed" } else { "has not stopped" };
        write!(f, "{} was {}, and {fate}", *self.0.record, self.0.state)?;
        self.0.call().map_or(Ok(()), |(reason, site)| write!(f, "; it waited {reason} at {site}"))
    }
}

/// They are grouped as in a [`Dump`](crate::Dump). Twenty groups are shown, those that the kill has not ended first.
impl fmt::Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fates = Vec::from_iter(self.0.iter().map(|left| Fate(&left.seen, left.seen.record.life.is_done())));
        fates.sort_by_key(|fate| fate.1);
        let plural = if fates.len() == 1 { "" } else { "s" };
        write!(f, "{} goroutine{plural} did not finish before the shutdown:{}", fates.len(), Listing::short(&fates))
    }
}

impl fmt::Debug for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Leftovers {}
