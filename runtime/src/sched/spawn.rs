//! A goroutine's first and last moments as a record.

use super::claim::Claim;
use super::joiner::Joiner;
use super::life::{Ended, Life};
use super::payload::{Packed, Payload};
use super::record::{Birth, Record, Refusal, Runnable, Shared};
use super::{Scheduler, Work, contain, current, records, running};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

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
            match own_machine.filter(|_| self.cap.is_none()).and_then(|machine| machine.claim()) {
                Some(mut claim) => {
                    let record = claim.local().records.take();
                    record.as_ref().payload.put(closure);
                    record.as_ref().begin(self, claim.new_id(), birth);
                    claim.processor.spawned.add_one();
                    claim.push_next(Runnable(record));
                    Ok(Shared::from_raw(record))
                }
                None => self.spawn_slowly(birth, closure, own_machine.is_some()),
            }
        };
        running::heed_monitor();
        spawned
    }

    #[inline(never)]
    unsafe fn spawn_slowly<F>(&self, birth: Birth, closure: Packed<F>, is_own: bool) -> Result<Shared, Shared> {
        let record = records::take_one();
        // SAFETY: as in `spawn`.
        unsafe {
            record.as_ref().payload.put(closure);
            self.admit(record, birth, is_own, |runnable| match is_own.then(current::claim).flatten() {
                Some(mut claim) => claim.push_next(runnable),
                None => self.inject(runnable),
            })
        }
    }

    /// Gives the goroutine to `place`, unless it is refused.
    pub(super) unsafe fn admit(
        &self,
        record: NonNull<Record>,
        birth: Birth,
        is_own: bool,
        place: impl FnOnce(Runnable),
    ) -> Result<Shared, Shared> {
        // Counted before the phase is read. A shutdown does the reverse, so it waits for this one or this one sees it.
        self.counts.spawned.fetch_add(1, SeqCst);
        // SAFETY: as in `spawn`. A refused goroutine is in no queue, so the caller has its only `Runnable`.
        unsafe {
            record.as_ref().begin(self, records::new_ids(1), birth);
            let refusal = match &self.cap {
                Some((cap, count)) if count.fetch_add(1, Relaxed) >= *cap => {
                    let message = format!("the runtime has its limit of {cap} goroutines (max_goroutines)");
                    Refusal::Failed(Box::new(io::Error::new(io::ErrorKind::QuotaExceeded, message)))
                }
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
        unsafe { unstarted.run(Some(refusal)) };
        if let Some(joiner) = self.end(unstarted, &mut None) {
            self.inject(joiner);
        }
        // It may have been the last goroutine, or have had the last timer that stood against a deadlock report.
        if self.phase.is_closing() || !self.runs_caller() && !self.idle.is_monitor_wanted() {
            self.wake_monitor();
        }
    }

    /// Ends a goroutine whose body has run. Returns its joiner, if that is a goroutine of this scheduler.
    #[inline(always)]
    pub(super) fn end(&self, ended: Runnable, claim: &mut Option<Claim>) -> Option<Runnable> {
        // Counted first, so that whoever has joined it does not find it in the metrics.
        match claim {
            Some(claim) => claim.processor.ended.add_one(),
            None => _ = self.counts.ended.fetch_add(1, SeqCst),
        }
        if let Some((_, count)) = &self.cap {
            count.fetch_sub(1, Relaxed);
        }
        let record = ended.0;
        // SAFETY: the address is the one that `Life::end` shows, and the last reference's holder may free this one.
        unsafe {
            match Life::end(&raw const (*record.as_ptr()).life, |address| Joiner::claim(address)) {
                Ended::Joined(Joiner::Waiter(wakeup)) => return wakeup?.keep_for(self),
                Ended::Joined(Joiner::Future(waker)) => wake_unclaimed(*waker, claim),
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
fn wake_unclaimed(waker: Waker, claim: &mut Option<Claim>) {
    let machine = claim.take().map(|claim| claim.machine);
    contain(|| waker.wake());
    *claim = machine.and_then(|machine| machine.claim());
}
