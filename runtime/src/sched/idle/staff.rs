//! Changes to which Ps there are, and which Ms take them.
//!
//! **Resizing** never destroys a P. One beyond the number that serve goes to a list of its own when its holder lets it
//! go, and nobody takes it from there. Its queue and its timers stay in everyone's sight, so nothing has to be moved
//! for the sake of correctness.
//!
//! **A berthed M** serves only the goroutines that are bound to it (`berth`), and holds no P. Whoever needs it there
//! says so in the berth and then calls [`Idle::summon`]; an M on its way to bed reads the berth under the same lock.
//! So it is either found asleep, or sees that it is wanted.
//!
//! **The caller** of `run` may be an M that comes and goes. While it is away, one P fewer serves.

use super::lists::Lists;
use super::{Call, IDLE_P, Idle, SPINNER, Work};
use crate::sys::sync::{MutexGuard, Ordering::*};

impl Lists {
    pub fn enter_berth(&mut self) {
        self.threads -= 1;
        self.berthed += 1;
        self.busy_berths += 1;
        self.stirrings += 1;
    }
}

impl Idle {
    pub fn procs(&self) -> usize {
        self.lists.lock().procs
    }

    /// Whether this P is to be let go. The answer may be late.
    pub fn is_retired(&self, processor: usize) -> bool {
        processor >= self.serving.load(Relaxed)
    }

    /// Whether every P that is to be let go has been.
    pub fn has_resized(&self) -> bool {
        let lists = self.lists.lock();
        lists.workers - lists.retired.len() == lists.serving()
    }

    /// The scheduler has that many Ps already.
    pub fn resize(&self, work: &impl Work, procs: usize) {
        let mut lists = self.lists.lock();
        self.reseat(&mut lists, procs);
        self.rouse_monitor(lists, work);
        self.find_successor(work);
    }

    fn reseat(&self, lists: &mut Lists, procs: usize) {
        let before = lists.processors.len() as u64;
        lists.resize(procs);
        self.serving.store(lists.serving(), Relaxed);
        self.state.fetch_add((lists.processors.len() as u64).wrapping_sub(before).wrapping_mul(IDLE_P), AcqRel);
    }

    /// Counts an M that `wake_one` did not start. It reports next.
    pub fn enrol(&self) {
        self.lists.lock().threads += 1;
    }

    /// Gets this M up if it sleeps, now that its berth wants it.
    pub fn summon(&self, work: &impl Work, machine: usize) {
        let mut lists = self.lists.lock();
        if let Some(sleeper) = lists.strike(machine) {
            lists.enter_berth();
            let woken = lists.give(sleeper, Call::Berth);
            drop(lists);
            woken.wake(work);
        }
    }

    /// A berthed M has nothing to do and no timer, so only someone else can give it work.
    pub fn settle_berth(&self, work: &impl Work) {
        self.calm_berth(self.lists.lock(), work);
    }

    /// Someone has given work to an M that had settled.
    pub fn stir_berth(&self) {
        let mut lists = self.lists.lock();
        lists.busy_berths += 1;
        lists.stirrings += 1;
    }

    /// For a berthed M that has not settled. It reports next, or is the caller and departs.
    pub fn leave_berth(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        lists.berthed -= 1;
        lists.threads += 1;
        self.calm_berth(lists, work);
    }

    /// What remains may be a deadlock, or the end of a shutdown.
    fn calm_berth(&self, mut lists: MutexGuard<Lists>, work: &impl Work) {
        lists.busy_berths -= 1;
        self.rouse_monitor(lists, work);
    }

    /// Returns a P for the caller to spin on. It is taken in the same step, or a wake-up would start a thread for it.
    pub fn caller_arrives(&self, work: &impl Work) -> Option<usize> {
        let mut lists = self.lists.lock();
        lists.threads += 1;
        self.set_caller_absent(&mut lists, false);
        self.take_processor(&mut lists, SPINNER).inspect(|_| self.rouse_monitor(lists, work))
    }

    pub fn caller_will_depart(&self) {
        self.set_caller_absent(&mut self.lists.lock(), true);
    }

    /// It holds no P.
    pub fn caller_departs(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        lists.threads -= 1;
        self.set_caller_absent(&mut lists, true);
        self.rouse_monitor(lists, work);
        self.find_successor(work);
    }

    fn set_caller_absent(&self, lists: &mut Lists, is_absent: bool) {
        (lists.is_caller_absent, lists.is_seat_forfeit) = (is_absent, false);
        let procs = lists.procs;
        self.reseat(lists, procs);
    }

    /// Lets another thread have the only P until the caller comes. Returns whether it was being kept.
    pub fn forfeit_seat(&self, work: &impl Work) -> bool {
        let mut lists = self.lists.lock();
        let was_kept = lists.keeps_last_seat();
        lists.is_seat_forfeit = true;
        drop(lists);
        if was_kept {
            self.wake_one(work);
        }
        was_kept
    }
}
