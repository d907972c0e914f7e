//! Changes to which Ps there are, and to which Ms take them.
//!
//! **Resizing** never destroys a P. One beyond the number that serve is *retired*: it goes to a list of its own when its
//! holder lets it go, and nobody takes it from there. Its queue and its timers stay in everyone's sight, so nothing has
//! to be moved for the sake of correctness.
//!
//! **A pinned thread** serves only its pinned queue, and holds no P. Whoever needs an M there says so in that queue and
//! then calls [`Idle::wake_for_pinned`]; an M that goes to sleep reads the queue under the same lock. So the M is
//! either found asleep, or sees that it is needed.
//!
//! **A reservation** sets one P aside for a thread that the runtime does not own, while that thread is away.

use super::lists::{Lists, Reservation};
use super::{IDLE_P, Idle, Numbered, SPINNER, WakeReason, Work};
use crate::sys::sync::{MutexGuard, Ordering::*};

impl<P> Lists<P> {
    pub fn count_as_pinned(&mut self) {
        self.threads -= 1;
        self.pinned_threads += 1;
        self.busy_pinned_threads += 1;
        self.activity_epoch += 1;
    }
}

impl<P: Numbered> Idle<P> {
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
        lists.most_procs - lists.retired.len() == lists.serving()
    }

    /// `make` is called, in order, for each P that there has never been.
    pub fn resize(&self, work: &impl Work<P>, procs: usize, make: impl FnMut(usize) -> P) {
        let mut lists = self.lists.lock();
        let new = (lists.most_procs..procs).map(make).collect();
        self.sort_processors(&mut lists, procs, new);
        self.wake_monitor(lists, work);
        self.find_successor(work);
    }

    fn sort_processors(&self, lists: &mut Lists<P>, procs: usize, new: Vec<P>) {
        let before = lists.processors.len() as u64;
        lists.resize(procs, new);
        self.serving.store(lists.serving(), Relaxed);
        self.state.fetch_add((lists.processors.len() as u64).wrapping_sub(before).wrapping_mul(IDLE_P), AcqRel);
    }

    /// Counts an M that `wake_one` did not ask for. It calls `acquire_or_park` next.
    pub fn join(&self) {
        self.lists.lock().threads += 1;
    }

    /// For an M that holds no P, and takes none again.
    pub fn leave(&self, work: &impl Work<P>) {
        let mut lists = self.lists.lock();
        lists.threads -= 1;
        self.wake_monitor(lists, work);
        self.find_successor(work);
    }

    /// Wakes this M if it sleeps, now that its pinned queue needs it.
    pub fn wake_for_pinned(&self, work: &impl Work<P>, machine: usize) {
        let mut lists = self.lists.lock();
        if let Some(sleeper) = lists.remove(machine) {
            lists.count_as_pinned();
            let woken = lists.give(sleeper, WakeReason::ServePinned);
            drop(lists);
            woken.unpark(work);
        }
    }

    /// A pinned thread has nothing to do and no timer, so only someone else can give it work.
    pub fn pinned_thread_idles(&self, work: &impl Work<P>) {
        self.uncount_busy(self.lists.lock(), work);
    }

    /// Someone has given work to a pinned thread that was idle.
    pub fn pinned_thread_resumes(&self) {
        let mut lists = self.lists.lock();
        lists.busy_pinned_threads += 1;
        lists.activity_epoch += 1;
    }

    /// For a busy pinned thread that no longer is one. It calls `acquire_or_park` or `leave` next.
    pub fn rejoin(&self, work: &impl Work<P>) {
        let mut lists = self.lists.lock();
        lists.pinned_threads -= 1;
        lists.threads += 1;
        self.uncount_busy(lists, work);
    }

    /// Nothing may be running afterwards, which the monitor has to find out.
    fn uncount_busy(&self, mut lists: MutexGuard<Lists<P>>, work: &impl Work<P>) {
        lists.busy_pinned_threads -= 1;
        self.wake_monitor(lists, work);
    }

    pub fn reserve_processor(&self) {
        self.set_reservation(&mut self.lists.lock(), Reservation::Kept);
    }

    /// The same as `join`, for the thread that a P is reserved for. Returns a P to spin on, which is taken in the same
    /// step, or a wake-up would start another thread for it.
    pub fn join_with_reserved(&self, work: &impl Work<P>) -> Option<P> {
        let mut lists = self.lists.lock();
        lists.threads += 1;
        self.set_reservation(&mut lists, Reservation::None);
        self.take_processor(&mut lists, SPINNER).inspect(|_| self.wake_monitor(lists, work))
    }

    fn set_reservation(&self, lists: &mut Lists<P>, reservation: Reservation) {
        lists.reservation = reservation;
        let procs = lists.procs;
        self.sort_processors(lists, procs, Vec::new());
    }

    /// Lets any thread have the only P until the one that it is reserved for comes. Returns whether it was being kept.
    pub fn let_reservation_lapse(&self, work: &impl Work<P>) -> bool {
        let mut lists = self.lists.lock();
        let was_kept = lists.is_only_processor_reserved();
        if lists.reservation == Reservation::Kept {
            lists.reservation = Reservation::Lapsed;
        }
        drop(lists);
        if was_kept {
            self.wake_one(work);
        }
        was_kept
    }
}
