//! The guard through which an M uses its P, and the only ways in which a P changes hands.
//!
//! A P's [`OwnedProcessor`] is on the idle lists, on its way to an M, or replaced by that M's lease. The lease lends the
//! P to one [`ProcessorGuard`] at a time, and turns back into the owned value when it ends.

use super::lease::{PREEMPT, RELEASE, REVIEW, TRIM};
use super::processor::Local;
use super::seams::Event;
use super::{Machine, OwnedProcessor, Processor, Scheduler, Worker};
use crate::sched::goroutine::Runnable;
use crate::sched::queue::run_queue::Owner;
use crate::sys::parking::{NoPark, PROCESSOR};
use crate::sys::sync::Ordering::{Acquire, Release};
use std::mem::ManuallyDrop;
use std::ptr;

/// The proof that an M holds its P and cannot lose it. No user code may run while one exists, and the caller cannot
/// make a second.
pub struct ProcessorGuard<'a> {
    worker: Worker<'a>,
    processor: &'a Processor,
    no_park: NoPark<PROCESSOR>,
}

impl Drop for ProcessorGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.worker.lease.leave();
    }
}

impl<'a> Worker<'a> {
    /// Returns `None` if the M has no P.
    ///
    /// # Panics
    /// If the caller has a guard already.
    #[inline(always)]
    pub fn enter(self) -> Option<ProcessorGuard<'a>> {
        let no_park = NoPark::new();
        if !self.lease.enter() && !self.answer_requests() {
            return None;
        }
        Some(ProcessorGuard { worker: self, processor: self.last_processor(), no_park })
    }

    /// Returns whether the M keeps its P. If not, it has left its lease.
    #[cold]
    fn answer_requests(self) -> bool {
        let requests = self.lease.answer();
        self.emit(Event::Entered);
        let Some(requests) = requests else {
            self.lease.leave();
            return false;
        };
        if requests & RELEASE != 0 && self.must_release_processor() {
            // SAFETY: the M is inside its lease, which holds a P.
            unsafe { self.hand_off() };
            return false;
        }
        // SAFETY: the M is inside its lease, and the caller makes its guard only after this has returned.
        let local = self.last_processor().local.with_mut(|local| unsafe { &mut *local });
        if requests & (REVIEW | PREEMPT) != 0 {
            local.pick.ask_for_review();
        }
        if requests & TRIM != 0 {
            local.fibers.trim();
            local.tasks.flush();
        }
        true
    }

    /// Begins a lease of one of this scheduler's Ps. The M holds no other.
    pub fn adopt(self, mut owned: OwnedProcessor) -> ProcessorGuard<'a> {
        let (no_park, scheduler) = (NoPark::new(), self.scheduler());
        let processor = scheduler.processor(owned.processor().index);
        assert!(ptr::eq(processor, &**owned.processor()), "a P stays with its scheduler");
        // Timers may have come due, and other work arrived, since the P last picked.
        owned.local().pick.ask_for_review();
        // The monitor may have been asleep.
        scheduler.update_clock();
        self.own().processor.set(processor.into());
        // The monitor must not count this M's time together with the last holder's.
        processor.switches.add_one();
        self.lease.begin(processor.index);
        if self.pinned.needs_machine() {
            self.lease.ask_to_release();
        }
        processor.holder.store(self.index, Release);
        self.emit(Event::Acquired { processor: processor.index });
        ProcessorGuard { worker: self, processor, no_park }
    }

    /// # Safety
    /// The M is inside its lease, which holds a P, and no guard is used afterwards.
    unsafe fn end_lease(self) -> OwnedProcessor {
        self.lease.end();
        self.lease.leave();
        // SAFETY: the lease has just ended.
        unsafe { self.scheduler().owned_after_lease(self.last_processor().index) }
    }

    /// # Safety
    /// As for `end_lease`.
    unsafe fn hand_off(self) {
        // SAFETY: the caller's promise is the same.
        let owned = unsafe { self.end_lease() };
        self.scheduler().hand_off(&self, owned);
    }
}

impl<'a> ProcessorGuard<'a> {
    #[inline(always)]
    pub fn worker(&self) -> Worker<'a> {
        self.worker
    }

    #[inline(always)]
    pub fn scheduler(&self) -> &'a Scheduler {
        self.worker.scheduler()
    }

    #[inline(always)]
    pub fn processor(&self) -> &'a Processor {
        self.processor
    }

    #[inline(always)]
    pub fn local(&mut self) -> &mut Local {
        // SAFETY: the guard is the only one for this P, and is borrowed exclusively.
        self.processor.local.with_mut(|local| unsafe { &mut *local })
    }

    #[inline(always)]
    pub fn queue(&mut self) -> Owner<'_, Runnable> {
        // SAFETY: the guard is the only one for this P, and is borrowed exclusively.
        unsafe { self.processor.queue.owner() }
    }

    /// Gives up the guard while the M stays inside its lease. The stack that the M switches to leaves the lease.
    #[inline(always)]
    pub fn stay_inside(self) -> Worker<'a> {
        let this = ManuallyDrop::new(self);
        // SAFETY: the field is read once, and the guard is never dropped.
        drop(unsafe { ptr::read(&this.no_park) });
        this.worker
    }

    /// Ends the lease.
    pub fn release(self) -> OwnedProcessor {
        // SAFETY: a guard exists only inside a lease that holds a P, and this one is gone.
        unsafe { self.stay_inside().end_lease() }
    }

    /// Leaves the P to another M, for a goroutine that goes on without one.
    pub fn hand_off(self) {
        // SAFETY: a guard exists only inside a lease that holds a P, and this one is gone.
        unsafe { self.stay_inside().hand_off() }
    }
}

impl Scheduler {
    /// The M that holds this P, as far as anyone else can tell.
    pub fn holder(&self, processor: &Processor) -> Option<&Machine> {
        let machine = self.machines.get(processor.holder.load(Acquire))?;
        (machine.lease.processor() == Some(processor.index)).then_some(machine)
    }

    /// Takes a P from the M that holds it, if that M is in user code.
    pub fn retake(&self, machine: usize, processor: usize) -> Option<OwnedProcessor> {
        let _alone = self.retaking.lock();
        // SAFETY: a retake that succeeds has ended the lease, and has acquired the P's state from its M.
        self.machines[machine].lease.retake(processor).then(|| unsafe { self.owned_after_lease(processor) })
    }

    /// Undoes a retake, unless the M has learnt of it.
    pub fn give_back(&self, machine: usize, owned: OwnedProcessor) -> Result<(), OwnedProcessor> {
        let (machine, processor) = (&*self.machines[machine], self.processor(owned.processor().index));
        assert!(ptr::eq(processor, &**owned.processor()), "a P stays with its scheduler");
        processor.holder.store(machine.index, Release);
        if !machine.lease.give_back(processor.index) {
            return Err(owned);
        }
        self.emit(Some(machine), Event::Acquired { processor: processor.index });
        Ok(())
    }

    /// Finds another M for a P that `from` has lost.
    pub fn hand_off(&self, from: &Machine, owned: OwnedProcessor) {
        self.emit(Some(from), Event::HandedOff { processor: owned.processor().index });
        self.idle.hand_off(self, owned);
    }

    /// # Safety
    /// The caller has just ended the lease that held this P.
    unsafe fn owned_after_lease(&self, processor: usize) -> OwnedProcessor {
        // SAFETY: the caller's promise is the same.
        let mut owned = unsafe { OwnedProcessor::from_lease(&self.processors[processor]) };
        // The P may stay idle for good, and only the pool's fibers are ever trimmed or retired.
        owned.local().fibers.flush(&self.fibers);
        owned
    }
}
