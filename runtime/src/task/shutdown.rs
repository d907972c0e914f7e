//! Waiting for a runtime to end, within bounds, and reporting what was left.

use super::goroutine::Goroutine;
use crate::sched::current::{self, Shield};
use crate::sched::{Scheduler, Shared, Shift, State};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait;
use std::fmt;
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
    let left = others.map(|record| Leftover { goroutine: Goroutine(record.clone()), state: record.state() });
    let left: Vec<_> = left.filter(|left| left.state != State::Dead).collect();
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
    let (_shield, is_inside, others) = (Shield::raise(), scheduler.runs_caller(), || count_others(scheduler));
    scheduler.close();
    let (mut outcome, mut count) = (Ok(()), 0);
    scheduler.with_shift(|shift| {
        wait_until(shift, clock::now() + limit, || scheduler.unfinished() <= is_inside.into());
        if scheduler.goroutines() > 0 {
            scheduler.kill_all(|live| outcome = list_others(live));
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
#[non_exhaustive]
pub struct Leftover {
    /// The goroutine. Its [`state`](Goroutine::state) is [`State::Dead`] once the kill has ended it.
    pub goroutine: Goroutine,
    /// What it was doing at the limit.
    pub state: State,
}

impl Leftovers {
    /// All of them.
    pub fn goroutines(&self) -> &[Leftover] {
        &self.0
    }
}

/// Lists the first twenty, those that the kill has not ended first.
impl fmt::Display for Leftovers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 20;
        let plural = if self.0.len() == 1 { "" } else { "s" };
        write!(f, "{} goroutine{plural} did not finish before the shutdown:", self.0.len())?;
        let (ended, stuck): (Vec<_>, Vec<_>) = self.0.iter().partition(|left| left.goroutine.state() == State::Dead);
        let stuck = stuck.into_iter().map(|left| (left, "has not stopped"));
        for (left, fate) in stuck.chain(ended.into_iter().map(|left| (left, "has been killed"))).take(SHOWN) {
            write!(f, "\n  {} was {}, and {fate}", left.goroutine, left.state)?;
        }
        if self.0.len() > SHOWN {
            write!(f, "\n  and {} more", self.0.len() - SHOWN)?;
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
