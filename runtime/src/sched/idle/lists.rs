//! What the idle protocol keeps under its lock: who sleeps, and which Ps nobody holds.

use super::{Call, Work};
use crate::sys::sync::{Arc, AtomicUsize, Ordering::*, Thread, current_thread};
use crate::sys::time::Time;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Lists {
    /// The Ps that nobody holds: those that serve, and those that do not.
    pub processors: Vec<usize>,
    pub retired: Vec<usize>,
    /// How many Ps are asked for, and the most that ever were. Ms numbered below the latter are *workers*, which keep
    /// their threads for good.
    pub procs: usize,
    pub workers: usize,
    pub is_caller_absent: bool,
    /// Nobody has come for the P that is kept for the caller.
    pub is_seat_forfeit: bool,
    /// The last is woken first: workers come after spare threads, and among each the latest, so that spares time out.
    sleepers: VecDeque<Arc<Sleeper>>,
    /// The M that sleeps until the earliest timer, and its alarm. It is not among the sleepers.
    pub sentry: Option<(Arc<Sleeper>, Time)>,
    /// Its holder is also among the sleepers or the sentry, until it is given a gift.
    pub post: Option<Arc<Sleeper>>,
    /// Ms that take Ps; those that serve their berths instead; and how many of the latter have or will have work.
    pub threads: usize,
    pub berthed: usize,
    pub busy_berths: usize,
    /// How often a P has been taken, or a berth has become busy.
    pub stirrings: u64,
    pub is_monitor_dormant: bool,
    pub is_closed: bool,
}

/// An M's bed.
pub struct Sleeper {
    thread: Thread,
    pub(super) machine: usize,
    /// A P's index or one of the constants below. Filled under the lock, by whoever takes the sleeper off its list.
    gift: AtomicUsize,
}

const NOTHING: usize = usize::MAX;
const END: usize = usize::MAX - 1;
const BERTH: usize = usize::MAX - 2;

/// A sleeper that has its gift.
#[must_use]
pub struct Woken {
    sleeper: Arc<Sleeper>,
    has_post: bool,
}

impl Woken {
    pub fn wake(self, work: &impl Work) {
        if self.has_post { work.interrupt_poll() } else { self.sleeper.thread.unpark() }
    }
}

impl Sleeper {
    pub fn for_this_thread(machine: usize) -> Arc<Self> {
        Arc::new(Self { thread: current_thread(), machine, gift: AtomicUsize::new(NOTHING) })
    }

    pub(super) fn has_gift(&self) -> bool {
        self.gift.load(Relaxed) != NOTHING
    }

    /// Once it has one.
    pub(super) fn take_gift(&self) -> Call {
        match self.gift.swap(NOTHING, Acquire) {
            END => Call::End,
            BERTH => Call::Berth,
            processor => Call::Spin(processor),
        }
    }
}

impl Lists {
    pub fn new(procs: usize, is_caller_absent: bool) -> Self {
        let mut lists = Self { is_caller_absent, ..Self::default() };
        lists.resize(procs);
        lists
    }

    /// How many Ps, from the first, may be taken. An absent caller's share stays out, unless it is the only one.
    pub fn serving(&self) -> usize {
        (self.procs - usize::from(self.is_caller_absent)).max(1)
    }

    /// Whether that only one is waiting for the caller.
    pub fn keeps_last_seat(&self) -> bool {
        self.is_caller_absent && self.procs == 1 && !self.is_seat_forfeit
    }

    /// Sorts the Ps that nobody holds anew.
    pub fn resize(&mut self, procs: usize) {
        self.retired.extend(self.processors.drain(..).chain(self.workers..procs));
        (self.procs, self.workers) = (procs, self.workers.max(procs));
        self.retired.sort_unstable_by(|left, right| right.cmp(left));
        let serving = self.serving();
        self.processors = self.retired.split_off(self.retired.partition_point(|&index| index >= serving));
    }

    pub fn asleep(&self) -> usize {
        self.sleepers.len() + usize::from(self.sentry.is_some())
    }

    pub fn alarm(&self) -> Time {
        self.sentry.as_ref().map_or(Time::NEVER, |(_, alarm)| *alarm)
    }

    pub fn is_spare(&self, sleeper: &Sleeper) -> bool {
        sleeper.machine >= self.workers
    }

    pub fn is_sentry(&self, machine: usize) -> bool {
        self.sentry.as_ref().is_some_and(|(sentry, _)| sentry.machine == machine)
    }

    pub fn has_post(&self, sleeper: &Arc<Sleeper>) -> bool {
        self.post.as_ref().is_some_and(|holder| Arc::ptr_eq(holder, sleeper))
    }

    /// The post's holder is woken last.
    pub fn list(&mut self, sleeper: Arc<Sleeper>) {
        let place = match self.has_post(&sleeper) {
            true => None,
            false => self.sleepers.iter().rposition(|other| self.is_spare(other) || !self.is_spare(&sleeper)),
        };
        self.sleepers.insert(place.map_or(0, |place| place + 1), sleeper);
    }

    /// If that is the sentry, whoever spins next takes over its duty.
    pub fn take_sleeper(&mut self) -> Option<Arc<Sleeper>> {
        self.sleepers.pop_back().or_else(|| self.sentry.take().map(|(sentry, _)| sentry))
    }

    /// Takes this M off the lists, if it is on them.
    pub fn strike(&mut self, machine: usize) -> Option<Arc<Sleeper>> {
        if self.is_sentry(machine) {
            return self.sentry.take().map(|(sentry, _)| sentry);
        }
        // Spares that time out are near the front, and there may be thousands.
        let mut machines = self.sleepers.iter().map(|sleeper| sleeper.machine);
        self.sleepers.remove(machines.position(|listed| listed == machine)?)
    }

    /// For one that is off the lists.
    pub fn give(&self, sleeper: Arc<Sleeper>, call: Call) -> Woken {
        let gift = match call {
            Call::Spin(processor) => processor,
            Call::Berth => BERTH,
            Call::End => END,
        };
        sleeper.gift.store(gift, Release);
        Woken { has_post: self.has_post(&sleeper), sleeper }
    }
}
