//! A machine (M): a thread that runs goroutines. Its own stack, its home, is for searching and sleeping.

use super::berth::Berth;
use super::claim::Claim;
use super::lease::{self, Lease};
use super::processor::{Alarm, Processor};
use super::record::{Record, Runnable};
use super::timers::Timers;
use super::trace::Log;
use super::{Hook, Scheduler, contain};
use crate::fiber::{Carrier, Fiber};
use crate::sys::biased_lock::BiasOwner;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::*};
use std::time::Duration;

/// The cells belong to whichever fiber the M is carrying.
#[repr(C, align(128))]
pub struct Machine {
    /// First, so that the pointer which a switch returns is also the machine's.
    pub carrier: Carrier,
    pub lease: Lease,
    /// Its goroutine is in `blocking`.
    pub is_blocking: AtomicBool,
    pub seat: &'static BiasOwner,
    scheduler: NonNull<Scheduler>,
    /// The P that it holds, or held last.
    processor: Cell<NonNull<Processor>>,
    /// For the fiber that is switched to: a goroutine to start, or one that home is to see to.
    pub handed: Cell<Option<Runnable>>,
    /// Started beyond `max_threads`, for one goroutine. It never takes a P.
    pub is_extra: Cell<bool>,
    /// The time that its goroutines have lost to contention since it last stole.
    pub contention: Cell<Duration>,
    /// Waits for a descriptor that began here, less those that ended here.
    pub descriptor_waits: AtomicIsize,
    pub berth: Berth<Runnable>,
    /// Those of its residents, so that nobody else has to wake up for them.
    pub berth_timers: Timers<Alarm>,
    pub berth_slice_start: Cell<Time>,
    /// It serves its berth, and may not take a P.
    pub is_berthed: Cell<bool>,
    /// How many guards the holder of its thread's lock has.
    pub lock_depth: Cell<usize>,
    pub index: usize,
    pub log: Mutex<Log>,
}

// SAFETY: other threads use only the atomics and the locks, and each switch orders the fibers that use the cells.
unsafe impl Sync for Machine {}
// SAFETY: the pointers are to the scheduler, which owns the machine.
unsafe impl Send for Machine {}

/// Those of machines that are gone.
static SEATS: Mutex<Vec<&'static BiasOwner>> = Mutex::new(Vec::new());

impl Drop for Machine {
    fn drop(&mut self) {
        SEATS.lock().push(self.seat);
    }
}

impl Machine {
    pub fn new(scheduler: &Scheduler, index: usize) -> Self {
        Self {
            carrier: Carrier::new(),
            lease: Lease::new(),
            is_blocking: AtomicBool::new(false),
            seat: SEATS.lock().pop().unwrap_or_else(|| Box::leak(Box::default())),
            scheduler: scheduler.into(),
            processor: Cell::new(NonNull::from(scheduler.processor(0))),
            handed: Cell::new(None),
            is_extra: Cell::new(false),
            contention: Cell::default(),
            descriptor_waits: AtomicIsize::new(0),
            berth: Berth::new(),
            berth_timers: Timers::new(),
            berth_slice_start: Cell::default(),
            is_berthed: Cell::new(false),
            lock_depth: Cell::new(0),
            index,
            log: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn scheduler(&self) -> &Scheduler {
        // SAFETY: the scheduler owns the machine.
        unsafe { self.scheduler.as_ref() }
    }

    #[inline(always)]
    pub fn last_processor(&self) -> &Processor {
        // SAFETY: the scheduler owns its processors too.
        unsafe { self.processor.get().as_ref() }
    }

    /// # Safety
    /// The machine is carrying the caller.
    #[inline(always)]
    pub unsafe fn home(&self) -> &Fiber {
        // SAFETY: the caller's promise, and a machine carries nothing before it is attached.
        unsafe { self.carrier.home() }
    }

    /// Makes the calling thread the M's home while `work` runs, between the runtime's hooks.
    ///
    /// # Safety
    /// The M has no other thread, and the caller is a plain one. `work` does not keep the reference.
    pub unsafe fn on_this_thread<R>(&self, work: impl FnOnce(&'static Self) -> R) -> R {
        let hooks = &self.scheduler().hooks;
        let call = |hook: &Option<Hook>| hook.iter().for_each(|hook| contain(|| hook(self.index)));
        call(&hooks.start);
        // SAFETY: the caller's promises. A goroutine fetches its machine anew after every switch.
        let result = unsafe {
            let _attached = self.carrier.attach();
            work(&*std::ptr::from_ref(self))
        };
        call(&hooks.stop);
        result
    }

    /// For an M with a P.
    #[inline]
    pub fn must_let_go(&self) -> bool {
        self.berth.is_wanted() || self.scheduler().idle.is_retired(self.last_processor().index)
    }

    /// Enters the runtime, unless the P has been taken. The caller has no other claim.
    #[inline(always)]
    pub fn claim(&'static self) -> Option<Claim> {
        // SAFETY: the lease has granted the P.
        (self.lease.enter() || self.answer()).then(|| unsafe { Claim::new(self) })
    }

    /// The same as `claim`, for one who then queues `woken`.
    #[inline(always)]
    pub fn claim_to_wake(&'static self, woken: &Record) -> Option<Claim> {
        #[cold]
        fn answer(machine: &'static Machine, woken: &Record) -> bool {
            machine.answer() && (machine.trace_wake(woken), true).1
        }
        // SAFETY: the lease has granted the P.
        (self.lease.enter() || answer(self, woken)).then(|| unsafe { Claim::new(self) })
    }

    #[cold]
    fn answer(&'static self) -> bool {
        let requests = self.lease.answer();
        self.trace_entry();
        let Some(requests) = requests else { return false };
        // SAFETY: the lease has granted the P, and the caller makes its own claim only after this one is forgotten.
        let mut claim = std::mem::ManuallyDrop::new(unsafe { Claim::new(self) });
        if requests & lease::LET_GO != 0 && self.must_let_go() {
            std::mem::ManuallyDrop::into_inner(claim).hand_off();
            return false;
        }
        if requests & (lease::LOOK_AROUND | lease::PREEMPT) != 0 {
            claim.local().until_fair_turn = 0;
        }
        if requests & lease::TRIM != 0 {
            claim.local().fibers.trim();
        }
        true
    }

    /// # Safety
    /// The P has just been taken off the idle list for this M, which has none.
    pub unsafe fn adopt(&'static self, processor: usize) -> Claim {
        let processor = self.scheduler().processor(processor);
        self.processor.set(processor.into());
        // The monitor must not count this M's time together with the last holder's.
        processor.switches.add_one();
        processor.slices.add_one();
        self.lease.begin(processor.index);
        if self.berth.is_wanted() {
            self.lease.ask_to_let_go();
        }
        processor.holder.store(std::ptr::from_ref(self).cast_mut(), Release);
        self.trace_adoption();
        // SAFETY: the lease has begun, inside.
        unsafe { Claim::new(self) }
    }
}
