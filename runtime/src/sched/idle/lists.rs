//! What the idle protocol keeps under its lock: which Ms sleep, and which Ps nobody holds.

use super::{Numbered, Work};
use crate::sys::parker::Parker;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::Arc;
use crate::sys::time::Time;
use std::cmp::Reverse;
use std::collections::VecDeque;

pub struct Lists<P> {
    /// The Ps that nobody holds: those that may be taken, and those that may not.
    pub processors: Vec<P>,
    pub retired: Vec<P>,
    /// How many Ps are asked for, and the most that ever were. Ms numbered below the latter keep their threads for
    /// good. The others are *spares*.
    pub procs: usize,
    pub most_procs: usize,
    pub reservation: Reservation,
    /// The last is woken first. Spares come before the others, and the latest to sleep comes last, so that spares
    /// which are not needed time out.
    sleepers: VecDeque<Arc<Sleeper<P>>>,
    /// The M that sleeps until the earliest timer, and that time. It is not among the sleepers.
    pub timer_waiter: Option<(Arc<Sleeper<P>>, Time)>,
    /// The number of the M that sleeps in the poller. Until it is woken it is also a sleeper, or the timer waiter.
    pub poll_waiter: Option<usize>,
    /// Ms that take Ps; those that serve their pinned queues instead; and how many of the latter have or will have work.
    pub threads: usize,
    pub pinned_threads: usize,
    pub busy_pinned_threads: usize,
    /// How often a P has been taken, or a pinned thread has become busy.
    pub activity_epoch: u64,
    pub is_monitor_asleep: bool,
    pub is_closed: bool,
}

/// Whether one P is set aside for a thread that the runtime does not own.
#[derive(Clone, Copy, PartialEq)]
pub enum Reservation {
    None,
    Kept,
    /// The thread has not come, so another may use the P if it is the only one.
    Lapsed,
}

/// What an M that has been woken is to do.
pub enum WakeReason<P> {
    /// It has this P, and counts as a spinner.
    Search(P),
    /// It counts as a busy pinned thread, until `Idle::rejoin`.
    ServePinned,
    /// It no longer counts.
    Exit,
}

/// An M, as those who wake it see it.
pub struct Sleeper<P> {
    pub parker: Parker,
    pub(super) machine: usize,
    /// Filled under the lock of the lists, by whoever takes the sleeper off them.
    reason: SpinLock<Option<WakeReason<P>>>,
}

/// A sleeper that has been given its reason to wake.
#[must_use]
pub struct Woken<P> {
    sleeper: Arc<Sleeper<P>>,
    is_poll_waiter: bool,
}

impl<P> Woken<P> {
    pub fn unpark(self, work: &impl Work<P>) {
        if self.is_poll_waiter { work.interrupt_poll() } else { self.sleeper.parker.unpark() }
    }
}

impl<P> Sleeper<P> {
    pub fn new(machine: usize) -> Arc<Self> {
        Arc::new(Self { parker: Parker::default(), machine, reason: SpinLock::new(None) })
    }

    pub(super) fn is_woken(&self) -> bool {
        self.reason.lock().is_some()
    }

    pub(super) fn take_reason(&self) -> Option<WakeReason<P>> {
        self.reason.lock().take()
    }
}

impl<P: Numbered> Lists<P> {
    pub fn new() -> Self {
        Self {
            processors: Vec::new(),
            retired: Vec::new(),
            procs: 0,
            most_procs: 0,
            reservation: Reservation::None,
            sleepers: VecDeque::new(),
            timer_waiter: None,
            poll_waiter: None,
            threads: 0,
            pinned_threads: 0,
            busy_pinned_threads: 0,
            activity_epoch: 0,
            is_monitor_asleep: false,
            is_closed: false,
        }
    }

    /// How many Ps, from the first, may be taken. A reserved P stays out, unless it is the only one.
    pub fn serving(&self) -> usize {
        (self.procs - usize::from(self.reservation != Reservation::None)).max(1)
    }

    pub fn is_only_processor_reserved(&self) -> bool {
        self.reservation == Reservation::Kept && self.procs == 1
    }

    /// Sorts the Ps that nobody holds anew, together with those that have just been made.
    pub fn resize(&mut self, procs: usize, new: Vec<P>) {
        self.retired.extend(self.processors.drain(..).chain(new));
        (self.procs, self.most_procs) = (procs, self.most_procs.max(procs));
        self.retired.sort_unstable_by_key(|processor| Reverse(processor.index()));
        let serving = self.serving();
        let first_serving = self.retired.partition_point(|processor| processor.index() >= serving);
        self.processors = self.retired.split_off(first_serving);
    }

    pub fn asleep(&self) -> usize {
        self.sleepers.len() + usize::from(self.timer_waiter.is_some())
    }

    /// When the timer waiter will wake.
    pub fn alarm(&self) -> Time {
        self.timer_waiter.as_ref().map_or(Time::NEVER, |(_, alarm)| *alarm)
    }

    pub fn is_spare(&self, sleeper: &Sleeper<P>) -> bool {
        sleeper.machine >= self.most_procs
    }

    pub fn is_timer_waiter(&self, machine: usize) -> bool {
        self.timer_waiter.as_ref().is_some_and(|(waiter, _)| waiter.machine == machine)
    }

    pub fn is_poll_waiter(&self, sleeper: &Sleeper<P>) -> bool {
        self.poll_waiter == Some(sleeper.machine)
    }

    /// The poll waiter is woken last.
    pub fn add(&mut self, sleeper: Arc<Sleeper<P>>) {
        let place = match self.is_poll_waiter(&sleeper) {
            true => None,
            false => self.sleepers.iter().rposition(|other| self.is_spare(other) || !self.is_spare(&sleeper)),
        };
        self.sleepers.insert(place.map_or(0, |place| place + 1), sleeper);
    }

    /// If this takes the timer waiter, whoever spins next takes over that duty.
    pub fn take_sleeper(&mut self) -> Option<Arc<Sleeper<P>>> {
        self.sleepers.pop_back().or_else(|| self.timer_waiter.take().map(|(waiter, _)| waiter))
    }

    /// Takes this M off the lists, if it is on them.
    pub fn remove(&mut self, machine: usize) -> Option<Arc<Sleeper<P>>> {
        if self.is_timer_waiter(machine) {
            return self.timer_waiter.take().map(|(waiter, _)| waiter);
        }
        // Spares that time out are near the front, and there may be thousands.
        let mut machines = self.sleepers.iter().map(|sleeper| sleeper.machine);
        self.sleepers.remove(machines.position(|listed| listed == machine)?)
    }

    /// For a sleeper that has been taken off the lists.
    pub fn give(&self, sleeper: Arc<Sleeper<P>>, reason: WakeReason<P>) -> Woken<P> {
        *sleeper.reason.lock() = Some(reason);
        Woken { is_poll_waiter: self.is_poll_waiter(&sleeper), sleeper }
    }
}
