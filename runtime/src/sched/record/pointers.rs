//! The three kinds of pointer to a record.

use super::Record;
use crate::sched::bell::Bell;
use crate::sched::claim::Claim;
use crate::sched::payload::Payload;
use crate::sched::run_queue::Item;
use crate::sched::{Priority, Scheduler, current, records, refuse_in_simulation, simulation};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{NonNull, null};
use std::sync::Arc;

/// A counted reference.
pub struct Shared(NonNull<Record>);

// SAFETY: a record is `Sync`, and any thread may free it.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    /// The caller owns a reference, and gives it up.
    #[inline(always)]
    pub unsafe fn from_raw(record: NonNull<Record>) -> Self {
        Self(record)
    }

    /// # Safety
    /// Someone holds a reference meanwhile.
    #[inline]
    pub unsafe fn acquire(record: &Record) -> Self {
        record.life.acquire();
        Self(record.into())
    }

    #[inline(always)]
    pub fn into_raw(self) -> NonNull<Record> {
        ManuallyDrop::new(self).0
    }

    pub(in crate::sched) fn for_this_thread() -> Self {
        let shared = Self(records::take_one());
        // SAFETY: the record is not in use.
        unsafe { shared.payload.put(Payload::pack(Bell::for_this_thread())) };
        shared.site.set(None);
        shared.class.reset(Priority::Normal);
        shared.identify(null(), records::new_ids(1));
        shared.life.begin_done();
        shared
    }
}

impl Deref for Shared {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: the reference keeps it.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        // SAFETY: `self` is a reference.
        unsafe { Self::acquire(self) }
    }
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        if self.life.release() {
            // SAFETY: the goroutine and its handle each held a reference until they were done with the payload.
            unsafe { Record::free(self.0) }
        }
    }
}

/// The right to run a goroutine next. There is at most one, so a goroutine cannot be queued twice.
#[must_use]
pub struct Runnable(pub(in crate::sched) NonNull<Record>);

// SAFETY: the closure is `Send`, and a started goroutine has its own stack and thread-locals.
unsafe impl Send for Runnable {}

impl Deref for Runnable {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: a goroutine holds a reference until it ends, which it cannot do without running.
        unsafe { self.0.as_ref() }
    }
}

impl Item for Runnable {
    #[inline(always)]
    fn into_raw(self) -> NonNull<()> {
        self.0.cast()
    }

    #[inline(always)]
    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }
}

/// The debt of one who has claimed a wait. The waiter, and so its stack, stays put until it is paid.
#[must_use]
pub struct Wakeup(pub(super) NonNull<Record>);

// SAFETY: any thread may pay it.
unsafe impl Send for Wakeup {}

impl Wakeup {
    /// An ordinary goroutine of the caller's own runtime becomes its P's `runnext`. Never switches.
    #[inline]
    pub fn send(self) {
        self.send_counting(|_, _| ());
    }

    /// `count` is called for a goroutine, before it is queued.
    #[inline(always)]
    pub(super) fn send_counting(self, count: impl FnOnce(&Scheduler, Option<&Claim>)) {
        // SAFETY: the waiter is still there, and a goroutine's scheduler with it.
        let (record, scheduler) = unsafe { (self.0.as_ref(), self.0.as_ref().scheduler.get().as_ref()) };
        if let Some(machine) = current::machine()
            && scheduler.is_some_and(|scheduler| std::ptr::eq(scheduler, machine.scheduler()))
            && let Some(mut claim) = machine.claim_to_wake(record)
        {
            count(machine.scheduler(), Some(&claim));
            claim.make_ready(self.into_runnable());
        } else {
            scheduler.inspect(|scheduler| count(scheduler, None));
            self.send_from_outside();
        }
    }

    /// Returns the goroutine if it is an ordinary one of `scheduler`, and otherwise wakes the waiter.
    #[inline]
    pub(in crate::sched) fn keep_for(self, scheduler: &Scheduler) -> Option<Runnable> {
        // SAFETY: the waiter is still there.
        let record = unsafe { self.0.as_ref() };
        if record.belongs_to(scheduler) && record.class.is_ordinary() {
            return Some(self.into_runnable());
        }
        self.send_from_outside();
        None
    }

    #[inline(always)]
    pub(in crate::sched) fn into_runnable(self) -> Runnable {
        Runnable(self.0)
    }

    #[inline(never)]
    pub(in crate::sched) fn send_from_outside(self) {
        // SAFETY: the waiter is still there, and a goroutine's scheduler with it.
        unsafe {
            let scheduler = self.0.as_ref().scheduler.get().as_ref();
            scheduler.inspect(|scheduler| scheduler.trace_wake(self.0.as_ref()));
            match scheduler {
                Some(scheduler) if scheduler.runs_caller() => scheduler.inject(self.into_runnable()),
                // Once queued, the goroutine may end, and be the scheduler's last.
                Some(scheduler) => {
                    simulation::refuse_if_foreign(scheduler);
                    let owner = scheduler.share();
                    owner.inject(self.into_runnable());
                    drop_elsewhere(owner)
                }
                None if self.0.as_ref().is_relay() => self.0.as_ref().retire_relay().wake(),
                None => {
                    _ = refuse_in_simulation("an outside thread");
                    Bell::ring(self.0.as_ref().bell())
                }
            }
        }
    }
}

/// The last owner drops the hooks, which is user code, and a waker may be inside a wait or hold a claim. Without a
/// thread for that, they leak.
#[inline(never)]
fn drop_elsewhere(owner: Arc<Scheduler>) {
    if let Some(last) = Arc::into_inner(owner).map(ManuallyDrop::new) {
        _ = std::thread::Builder::new().spawn(move || drop(ManuallyDrop::into_inner(last)));
    }
}
