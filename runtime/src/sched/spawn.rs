//! A goroutine's first and last moments as a record.
//!
//! Every spawn makes a record, even one that is refused: at the cap, in the child of a fork, or from outside during a
//! shutdown. That goroutine ends at once, on the caller, so its handle tells why as it would of any other.

use super::claim::Claim;
use super::joiner::Joiner;
use super::life::{Ended, Life};
use super::payload::{Packed, Payload};
use super::record::{Body, Class, Label, Record, Refusal, Runnable, Sequel, Shared};
use super::{Cap, Priority, Reservation, Scheduler, Shift, Work, contain, current, records, running, simulation};
use crate::fiber::StackSize;
use crate::sys::fork;
use std::io;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

/// What a spawn decides.
pub struct Birth<'a> {
    pub site: Option<&'static Location<'static>>,
    pub body: Body,
    pub label: Label,
    pub stack_size: Option<StackSize>,
    pub priority: Priority,
    pub start: Start<'a>,
}

#[derive(Clone, Copy)]
pub enum Start<'a> {
    Queued,
    /// As a sliced task that waits to be woken.
    Resting,
    Pinned(&'a Reservation<'a>),
    /// As the first that the caller runs, when it next works.
    OnShift(&'a Shift<'a>),
}

impl Birth<'_> {
    /// An ordinary child of the caller.
    #[inline(always)]
    pub fn new(site: &'static Location<'static>, body: Body, name: Option<String>) -> Self {
        let label = Label::new(current::goroutine().map(|parent| parent.id()), name);
        Self { site: Some(site), body, label, stack_size: None, priority: Priority::Normal, start: Start::Queued }
    }
}

impl Scheduler {
    /// Returns the join handle's reference. It is an error, for a goroutine that has ended unstarted, if the
    /// scheduler has its most goroutines, or is shutting down and the caller is not one of its own.
    ///
    /// # Safety
    /// `birth.body` expects an `F`, and what `F` borrows outlives the goroutine.
    #[inline(always)]
    pub unsafe fn spawn<F: Send>(&self, birth: Birth, closure: F) -> Result<Shared, Shared> {
        let closure = Payload::pack(closure);
        let own_machine = current::machine_of(self);
        // SAFETY: the record is not in use, and `begin` counts a reference for the handle.
        let spawned = unsafe {
            match own_machine.and_then(|machine| machine.claim()).filter(|_| self.count_against_cap()) {
                Some(mut claim) => {
                    let (record, start) = (claim.local().records.take(), birth.start);
                    record.as_ref().payload.put(closure);
                    record.as_ref().begin(self, claim.new_id(), birth);
                    claim.processor.tally.spawned.add_one();
                    self.place(Runnable(record), start, Some(&mut claim));
                    Ok(Shared::from_raw(record))
                }
                None => self.spawn_slowly(birth, closure, own_machine.is_some()),
            }
        };
        running::heed_monitor();
        spawned
    }

    /// # Safety
    /// As for `spawn`.
    #[inline(never)]
    unsafe fn spawn_slowly<F>(&self, birth: Birth, closure: Packed<F>, is_own: bool) -> Result<Shared, Shared> {
        let record = records::take_one();
        // SAFETY: as in `spawn`.
        unsafe {
            record.as_ref().payload.put(closure);
            let start = birth.start;
            self.admit(record, birth, is_own, |runnable| self.place(runnable, start, None))
        }
    }

    #[inline(always)]
    fn place(&self, unstarted: Runnable, start: Start, claim: Option<&mut Claim>) {
        match (start, claim) {
            (Start::Queued, Some(claim)) => claim.make_ready(unstarted),
            (Start::Queued, None) => self.inject(unstarted),
            (Start::Resting, claim) => {
                unstarted.class.set(Class::SLICED, true);
                self.lay_to_rest(unstarted, claim);
            }
            (Start::Pinned(reservation), _) => reservation.fill(unstarted),
            // Residents have the thread to themselves.
            (Start::OnShift(shift), _) if shift.machine.berth.has_old_resident(|_| false) => self.inject(unstarted),
            (Start::OnShift(shift), _) => shift.machine.handed.set(Some(unstarted)),
        }
    }

    /// Returns `false`, and counts nothing, at the cap.
    #[inline(always)]
    fn count_against_cap(&self) -> bool {
        let add_one = |(cap, count): &Cap| count.fetch_update(Relaxed, Relaxed, |now| (now < *cap).then_some(now + 1));
        self.cap.as_ref().is_none_or(|cap| add_one(cap).is_ok())
    }

    /// Queues a goroutine behind all that are waiting.
    #[inline(always)]
    pub(super) fn requeue(&self, runnable: Runnable, claim: Option<&mut Claim>) {
        match claim {
            Some(claim) => claim.push_last(runnable),
            None => self.inject(runnable),
        }
    }

    /// For a sliced task without a fiber.
    pub(super) fn lay_to_rest(&self, task: Runnable, claim: Option<&mut Claim>) {
        // SAFETY: the task holds a reference. Its handles may all go while it runs elsewhere, so this may be the last.
        unsafe {
            let own = Shared::acquire(&task).into_raw();
            // A shutdown that has passed it by would leave it at rest for ever.
            if !self.phase.is_killing() && task.slicing.rest(&task.waiter) {
                self.count(claim.as_deref(), |tally| &tally.rested);
                if own.as_ref().life.release() {
                    Record::free_to(own, claim);
                }
            } else {
                own.as_ref().life.release();
                self.requeue(task, claim);
            }
        }
    }

    /// Gives the goroutine to `place`, unless it is refused.
    ///
    /// # Safety
    /// As for `spawn`. The record is the caller's, is not in use, and holds the closure.
    pub(super) unsafe fn admit(
        &self,
        record: NonNull<Record>,
        birth: Birth,
        is_own: bool,
        place: impl FnOnce(Runnable),
    ) -> Result<Shared, Shared> {
        if !is_own {
            simulation::refuse_if_foreign(self);
        }
        // Counted before the phase is read. A shutdown does the reverse, so it waits for this one or this one sees it.
        self.count(None, |tally| &tally.spawned);
        // SAFETY: as in `spawn`. A refused goroutine is in no queue, so the caller has its only `Runnable`.
        unsafe {
            record.as_ref().begin(
                self,
                self.simulation.as_ref().map_or_else(|| records::new_ids(1), |own| own.new_id()),
                birth,
            );
            let refusal = match &self.cap {
                Some((cap, _)) if !self.count_against_cap() => {
                    record.as_ref().class.set(Class::UNCOUNTED, true);
                    let message = format!("the runtime has its limit of {cap} goroutines (max_goroutines)");
                    Refusal::Failed(Box::new(io::Error::new(io::ErrorKind::QuotaExceeded, message)))
                }
                _ if fork::is_child() => Refusal::Failed(Box::new(fork::error("start a goroutine"))),
                _ if !is_own && self.phase.is_closing() => Refusal::Killed,
                _ => {
                    place(Runnable(record));
                    return Ok(Shared::from_raw(record));
                }
            };
            self.refuse(Runnable(record), refusal);
            Err(Shared::from_raw(record))
        }
    }

    /// Ends a goroutine that has not started. Its closure is dropped by the caller, who holds no claim.
    ///
    /// # Safety
    /// It has not started, and is this scheduler's.
    pub(super) unsafe fn refuse(&self, unstarted: Runnable, refusal: Refusal) {
        // SAFETY: the caller's promise.
        unsafe { self.run_refused(&unstarted, refusal) };
        if let Some(joiner) = self.end(unstarted, &mut None, || ()) {
            self.inject(joiner);
        }
        // It may have been the last goroutine, or have had the last timer that stood against a deadlock report.
        if self.phase.is_closing() || !self.runs_caller() && !self.idle.is_monitor_wanted() {
            self.wake_monitor();
        }
    }

    /// # Safety
    /// As for [`Record::run`].
    #[cold]
    pub(super) unsafe fn run_refused(&self, unstarted: &Runnable, refusal: Refusal) -> Sequel {
        if unstarted.slicing.refuse(&unstarted.waiter) {
            self.count(None, |tally| &tally.roused);
        }
        // SAFETY: the caller's promise.
        unsafe { unstarted.run(Some(refusal)) }
    }

    /// Ends a goroutine whose body has run. Returns its joiner, if that is a goroutine of this scheduler.
    /// `tidy` follows a future's waker.
    #[inline(always)]
    pub(super) fn end(&self, ended: Runnable, claim: &mut Option<Claim>, tidy: fn()) -> Option<Runnable> {
        // Counted first, so that whoever has joined it does not find it in the metrics.
        self.count(claim.as_ref(), |tally| &tally.ended);
        if let Some((_, count)) = self.cap.as_ref().filter(|_| !ended.class.is(Class::UNCOUNTED)) {
            count.fetch_sub(1, Relaxed);
        }
        let record = ended.0;
        // SAFETY: the address is the one that `Life::end` shows, and the last reference's holder may free this one.
        unsafe {
            match Life::end(&raw const (*record.as_ptr()).life, |address| Joiner::claim(address)) {
                Ended::Joined(Joiner::Waiter(wakeup)) => return wakeup?.keep_for(self),
                Ended::Joined(Joiner::Future(waker)) => wake_unclaimed(*waker, claim, tidy),
                Ended::Alone { is_last: true } => Record::free_to(record, claim.as_mut()),
                Ended::Alone { is_last: false } => {}
            }
        }
        None
    }
}

/// A waker is user code, so the monitor must be able to take the P from it. An M has a claim here only between two
/// goroutines, where its fiber counts as a plain thread; so nothing switches, and it is the same M afterwards.
#[cold]
fn wake_unclaimed(waker: Waker, claim: &mut Option<Claim>, tidy: fn()) {
    let machine = claim.take().map(|claim| claim.machine);
    contain(|| waker.wake());
    tidy();
    *claim = machine.and_then(|machine| machine.claim());
}
