//! What a simulation remembers for its reports: the last steps, and who holds which lock.

use super::{IS_IN_USE, Simulation, with_simulation};
use crate::sched::goroutine::{Holder, Reason, WaitInfo};
use crate::sched::shared::current;
use crate::sys::time::Time;
use std::collections::{BTreeMap, VecDeque};
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

/// How many steps are remembered.
const LENGTH: usize = 20_000;

#[derive(Default)]
pub(super) struct History {
    steps: VecDeque<Step>,
    count: u64,
    /// By the address of the lock's `Holder`, and then in the order of taking.
    holds: BTreeMap<(usize, u64), Hold>,
    takings: u64,
}

#[derive(Clone, Copy)]
pub struct Step {
    /// It counts from zero in each run.
    pub number: u64,
    pub goroutine: u64,
    pub time: Time,
    pub act: Act,
    pub site: Option<&'static Location<'static>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Starts,
    /// An operation that may wait.
    Tries(Reason),
    Blocks(Reason),
    Does(&'static str),
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub goroutine: u64,
    pub site: Option<&'static Location<'static>>,
}

impl History {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.holds.clear();
        self.count = 0;
    }

    fn holds_of(&self, lock: usize) -> impl DoubleEndedIterator<Item = (&(usize, u64), &Hold)> {
        self.holds.range((lock, 0)..=(lock, u64::MAX))
    }
}

impl Simulation {
    pub(super) fn note(&self, goroutine: u64, act: Act, site: Option<&'static Location<'static>>) {
        let history = &mut self.state.lock().history;
        if history.steps.len() == LENGTH {
            history.steps.pop_front();
        }
        history.steps.push_back(Step { number: history.count, goroutine, time: self.now(), act, site });
        history.count += 1;
    }

    pub fn history(&self) -> Vec<Step> {
        self.state.lock().history.steps.iter().copied().collect()
    }

    /// The [`Step::number`] of the next step.
    pub fn step_number(&self) -> u64 {
        self.state.lock().history.count
    }

    pub fn holds_of(&self, lock: usize) -> Vec<Hold> {
        self.state.lock().history.holds_of(lock).map(|(_, &hold)| hold).collect()
    }
}

/// The caller has taken a lock, in the call that it has noted last.
#[inline(always)]
pub fn note_lock_taken(lock: &Holder) {
    #[cold]
    fn note(lock: &Holder) {
        with_simulation(|simulation| {
            let site = current::with_wait_info(WaitInfo::read).map(|call| call.site);
            let hold = Hold { goroutine: current::me().id(), site };
            let history = &mut simulation.state.lock().history;
            history.takings += 1;
            history.holds.insert((lock.address(), history.takings), hold);
        });
    }
    if IS_IN_USE.load(Relaxed) {
        note(lock);
    }
}

#[inline(always)]
pub fn note_lock_released(lock: &Holder) {
    #[cold]
    fn note(lock: &Holder) {
        with_simulation(|simulation| {
            let me = current::goroutine().map(|me| me.id());
            let history = &mut simulation.state.lock().history;
            // A guard may have been sent to the caller by the goroutine that took the lock.
            let own = history.holds_of(lock.address()).rfind(|(_, hold)| Some(hold.goroutine) == me);
            if let Some((&key, _)) = own.or_else(|| history.holds_of(lock.address()).next()) {
                history.holds.remove(&key);
            }
        });
    }
    if IS_IN_USE.load(Relaxed) {
        note(lock);
    }
}
