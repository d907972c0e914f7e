//! A machine (M): a thread that runs goroutines. Its own stack, its home, is for searching and sleeping.

use super::Scheduler;
use super::claim::Claim;
use super::lease::{self, Lease};
use super::processor::Processor;
use super::record::Runnable;
use crate::fiber::{Carrier, Fiber};
use crate::sys::biased_lock::Seat;
use crate::sys::os_thread;
use crate::sys::sync::Mutex;
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::*};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The cells belong to whichever fiber the M is carrying.
#[repr(C, align(128))]
pub struct Machine {
    /// First, so that the pointer which a switch returns is also the machine's.
    pub carrier: Carrier,
    pub lease: Lease,
    /// Its goroutine is in `blocking`.
    pub is_blocking: AtomicBool,
    pub seat: &'static Seat,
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
    index: usize,
    thread: Mutex<Option<JoinHandle<()>>>,
}

// SAFETY: other threads use only the atomics and the mutex, and each switch orders the fibers that use the cells.
unsafe impl Sync for Machine {}
// SAFETY: the pointers are to the scheduler, which owns the machine.
unsafe impl Send for Machine {}

/// A machine outlives its thread and serves a later one, so that the monitor's pointers never dangle.
#[derive(Default)]
pub struct Machines {
    all: Vec<Arc<Machine>>,
    unused: Vec<usize>,
}

impl Machines {
    pub fn iter(&self) -> impl Iterator<Item = &Machine> {
        self.all.iter().map(|machine| &**machine)
    }
}

/// Runs `work` on a new thread, as the home of an M.
pub fn start(scheduler: &Scheduler, work: impl FnOnce(&'static Machine) + Send + 'static) -> bool {
    let machine = {
        let mut machines = scheduler.machines.lock();
        let index = machines.unused.pop().unwrap_or(machines.all.len());
        if index == machines.all.len() {
            machines.all.push(Arc::new(Machine::new(scheduler, index)));
        }
        machines.all[index].clone()
    };
    let (owner, own) = (scheduler.share(), machine.clone());
    let mut thread = machine.thread.lock();
    let builder = thread::Builder::new().name(format!("{}-{}", scheduler.name, machine.index));
    let started = builder.spawn(move || {
        os_thread::sharpen_timers();
        // SAFETY: the machine was unused. This thread owns the scheduler and so the machine, and nothing keeps the
        // reference once `work` has returned: a goroutine fetches its machine anew after every switch.
        unsafe {
            let _attached = own.carrier.attach();
            work(&*Arc::as_ptr(&own));
        }
        if !owner.phase.is_closing() {
            // Nobody will join this thread, and its stack should not wait for that.
            drop(own.thread.lock().take());
            owner.machines.lock().unused.push(own.index);
        }
    });
    *thread = started.ok();
    let has_started = thread.is_some();
    drop(thread);
    if !has_started {
        scheduler.machines.lock().unused.push(machine.index);
    }
    has_started
}

/// Once they have all been told to end.
pub fn join_all(scheduler: &Scheduler) {
    let machines = scheduler.machines.lock().all.clone();
    for machine in machines {
        let thread = machine.thread.lock().take();
        thread.into_iter().for_each(|thread| thread.join().expect("the scheduler does not panic"));
    }
}

/// Those of machines that are gone.
static SEATS: Mutex<Vec<&'static Seat>> = Mutex::new(Vec::new());

impl Drop for Machine {
    fn drop(&mut self) {
        SEATS.lock().push(self.seat);
    }
}

impl Machine {
    fn new(scheduler: &Scheduler, index: usize) -> Self {
        Self {
            carrier: Carrier::new(),
            lease: Lease::new(),
            is_blocking: AtomicBool::new(false),
            seat: SEATS.lock().pop().unwrap_or_else(|| Box::leak(Box::default())),
            scheduler: scheduler.into(),
            processor: Cell::new(NonNull::from(&scheduler.processors[0])),
            handed: Cell::new(None),
            is_extra: Cell::new(false),
            contention: Cell::default(),
            descriptor_waits: AtomicIsize::new(0),
            index,
            thread: Mutex::default(),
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

    #[inline(always)]
    pub fn home(&self) -> &Fiber {
        // SAFETY: only what the machine carries calls this.
        unsafe { self.carrier.home() }
    }

    /// Enters the runtime, unless the P has been taken. The caller has no other claim.
    #[inline(always)]
    pub fn claim(&'static self) -> Option<Claim> {
        // SAFETY: the lease has granted the P.
        (self.lease.enter() || self.answer()).then(|| unsafe { Claim::new(self) })
    }

    #[cold]
    fn answer(&'static self) -> bool {
        let Some(requests) = self.lease.answer() else { return false };
        // SAFETY: the lease has granted the P, and the caller makes its own claim only after this one is forgotten.
        let mut claim = std::mem::ManuallyDrop::new(unsafe { Claim::new(self) });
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
        let processor = &self.scheduler().processors[processor];
        self.processor.set(processor.into());
        // The monitor must not count this M's time together with the last holder's.
        processor.switches.add_one();
        processor.slices.add_one();
        self.lease.begin(processor.index);
        processor.holder.store(std::ptr::from_ref(self).cast_mut(), Release);
        // SAFETY: the lease has begun, inside.
        unsafe { Claim::new(self) }
    }
}
