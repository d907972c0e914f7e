//! A thread from outside as worker 0, for as long as it waits for the runtime anyway.
//!
//! Machine 0 then never gets a thread of its own. A thread in `run` or `shutdown` takes the *seat*, which one has at a
//! time, and with it a [`Shift`]: it becomes that machine's home and works as any M does. While it is away, one P fewer
//! serves (`idle::staff`).
//!
//! A shift ends by a *recall*, which comes from the main goroutine's end, as to a future that joins it, or from the
//! monitor during a shutdown. A recall summons the M to its berth as a pinned goroutine would, and the berth sends it
//! back to its caller. So it takes effect only once no goroutine is keeping the thread.
//!
//! A goroutine that has run pinned to machine 0 is tied to that very thread. While there is one, no other thread gets
//! the seat.

use super::joiner::Enlistment;
use super::machine::Machine;
use super::record::Record;
use super::{Scheduler, Work, current, search};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::task::{Wake, Waker};
use std::thread::{self, ThreadId};

#[derive(Default)]
pub struct CallersSeat {
    /// Held throughout a shift. Who had the last one.
    occupant: Mutex<Option<ThreadId>>,
    /// A copy of whether that is held, for the monitor.
    is_occupied: AtomicBool,
    /// Held while the occupant counts as an M.
    at_work: Mutex<()>,
    /// Set only while it does.
    is_at_work: AtomicBool,
    /// During a shutdown, when the monitor is to recall it at the latest.
    limit: Mutex<Option<Time>>,
}

/// The calling thread's right to be worker 0.
pub struct Shift<'a> {
    scheduler: &'a Scheduler,
    seat: &'a CallersSeat,
    pub(super) machine: &'static Machine,
}

struct Recall(Arc<Scheduler>);

impl Wake for Recall {
    fn wake(self: Arc<Self>) {
        self.0.recall();
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.seat.is_occupied.store(false, SeqCst);
        // As an M it may have taken a token that was meant for its own code, which must bear with a spare one.
        thread::current().unpark();
    }
}

impl Machine {
    /// Whether any thread could take over from this M's last one.
    fn is_transferable(&self) -> bool {
        !self.berth.has_old_resident(|queued| queued.fiber().is_none())
    }
}

impl Scheduler {
    pub fn uses_caller(&self) -> bool {
        self.seat.is_some()
    }

    /// Gives `work` a shift, unless the runtime takes none, the caller is a goroutine, another thread has one, or
    /// goroutines are bound to another thread that had one.
    pub fn with_shift<R>(&self, work: impl FnOnce(Option<&Shift>) -> R) -> R {
        let Some(seat) = &self.seat else { return work(None) };
        if current::goroutine().is_some() {
            self.idle.forfeit_seat(self);
            return work(None);
        }
        let (machine, me) = (self.machines.lock().get(self, 0), thread::current().id());
        let is_free = |last: &Option<ThreadId>| last.is_none_or(|last| last == me) || machine.is_transferable();
        let Some(mut occupant) = seat.occupant.try_lock().filter(|last| is_free(last)) else { return work(None) };
        *occupant = Some(me);
        seat.is_occupied.store(true, SeqCst);
        // SAFETY: the lock makes this the machine's only thread, and the shift does not outlive the call.
        unsafe { machine.on_this_thread(|machine| work(Some(&Shift { scheduler: self, seat, machine }))) }
    }

    /// The caller is marked absent first, or the P that it lets go would call up another thread.
    fn recall(&self) {
        self.idle.caller_will_depart();
        let machine = self.machines.lock().get(self, 0);
        if machine.berth.recall(self) {
            machine.summon();
        }
    }

    /// For the monitor. Returns when to call again at the latest.
    pub(super) fn recall_if_due(&self, now: Time) -> Time {
        let Some(seat) = &self.seat else { return Time::NEVER };
        let mut limit = seat.limit.lock();
        if limit.take_if(|limit| now >= *limit || !self.phase.is_killing() && self.unfinished() == 0).is_some() {
            self.recall();
        }
        limit.unwrap_or(Time::NEVER)
    }

    pub(super) fn is_caller_at_work(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.is_at_work.load(SeqCst))
    }

    /// Whether a thread that waits in `run` is about to work. What is kept for it is in no queue that others look at.
    pub(super) fn is_caller_due(&self) -> bool {
        let may_come =
            |seat: &CallersSeat| seat.is_occupied.load(SeqCst) || self.machines.lock().get(self, 0).is_transferable();
        self.seat.as_ref().is_some_and(|seat| !self.is_caller_at_work() && may_come(seat))
    }

    /// Once every M has been told to end.
    pub(super) fn wait_for_caller(&self) {
        drop(self.seat.as_ref().map(|seat| seat.at_work.lock()));
    }
}

impl Shift<'_> {
    /// Runs goroutines until this one has ended.
    ///
    /// # Safety
    /// The caller has its join handle, exclusively.
    pub unsafe fn work_for(&self, goroutine: &Record) {
        let (waker, mut enlistment) = (Waker::from(Arc::new(Recall(self.scheduler.share()))), Enlistment::default());
        // SAFETY: the caller's promise, and nothing is enlisted once the goroutine has ended.
        while unsafe { enlistment.renew(&goroutine.life, &waker) } {
            self.work();
        }
    }

    /// For a shutdown: runs goroutines until all have finished, or `limit`.
    pub fn work_until(&self, limit: Time) {
        *self.seat.limit.lock() = Some(limit);
        self.scheduler.wake_monitor();
        self.work();
        *self.seat.limit.lock() = None;
    }

    fn work(&self) {
        let (idle, _at_work) = (&self.scheduler.idle, self.seat.at_work.lock());
        let processor = idle.caller_arrives(self.scheduler);
        self.seat.is_at_work.store(true, SeqCst);
        let exit = search::work(self.machine, processor);
        self.seat.is_at_work.store(false, SeqCst);
        if exit == search::Exit::Recalled {
            idle.caller_departs(self.scheduler);
        }
    }
}
