//! A machine (M): a thread that runs goroutines. On the thread's own stack, the *scheduler stack*, it searches and sleeps.

use super::lease::Lease;
use super::{Processor, Scheduler};
use crate::fiber::{Carrier, Fiber};
use crate::sched::goroutine::{Alarm, Runnable};
use crate::sched::queue::pinned_queue::PinnedQueue;
use crate::sched::queue::timers::Timers;
use crate::sys::biased_lock::OwnerHandle;
use crate::sys::time::Time;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::time::Duration;

/// An M as any thread may see it. It outlives its thread and serves a later one, so references to it never dangle.
#[repr(C, align(128))]
pub struct Machine {
    /// First, so that the pointer which a switch returns is also the machine's.
    pub carrier: Carrier,
    pub lease: Lease,
    /// Its goroutine is in `blocking`.
    pub is_blocking: AtomicBool,
    /// Its P was last retaken while it waited for a lock of the OS. The M takes the flag down when it finds out.
    pub was_locked_out: AtomicBool,
    pub bias_owner: OwnerHandle,
    own: Own,
    /// Waits for a descriptor that began here, less those that ended here. Only the M writes it.
    pub descriptor_waits: AtomicIsize,
    pub pinned: PinnedQueue<Runnable>,
    /// The timers of pinned goroutines, so that no other thread has to wake up for them.
    pub pinned_timers: Timers<Alarm>,
    pub index: usize,
}

/// The part of an M that only the code running on it uses, through a [`Worker`].
pub struct Own {
    scheduler: NonNull<Scheduler>,
    /// The P that the M holds, or held last.
    pub(super) processor: Cell<NonNull<Processor>>,
    /// The goroutine that the stack which is being switched to has to run.
    pub next_task: Cell<Option<Runnable>>,
    pub role: Cell<Role>,
    /// The time that its goroutines have lost to contention since it last stole.
    pub contention: Cell<Duration>,
    /// When a slice began that is run without a P.
    pub slice_start: Cell<Time>,
    /// How many guards the goroutine that has locked the thread holds.
    pub lock_depth: Cell<usize>,
    /// A goroutine has ended with the thread locked, and may have left it in any state.
    pub is_tainted: Cell<bool>,
    /// A goroutine has put the thread in a sandbox, which that goroutine's children must inherit.
    pub is_confined: Cell<bool>,
    /// The same, by a goroutine that had locked the thread, and that must undo it before it unlocks.
    pub is_confined_while_locked: Cell<bool>,
    /// The thread is not the runtime's to end.
    pub is_borrowed: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It takes Ps.
    Pooled,
    /// It serves its pinned queue.
    Pinned,
    /// It was started beyond `max_threads`, and takes no P.
    Extra,
}

// SAFETY: only a `Worker` gives access to `Own`, and each switch orders the code that has one after the last.
unsafe impl Sync for Own {}
// SAFETY: the pointers are into the scheduler, which owns the machine.
unsafe impl Send for Own {}

impl Machine {
    pub(super) fn new(scheduler: &Scheduler, index: usize) -> Self {
        Self {
            carrier: Carrier::new(),
            lease: Lease::new(),
            is_blocking: AtomicBool::new(false),
            was_locked_out: AtomicBool::new(false),
            bias_owner: OwnerHandle::default(),
            own: Own {
                scheduler: scheduler.into(),
                processor: Cell::new(scheduler.processor(0).into()),
                next_task: Cell::new(None),
                role: Cell::new(Role::Pooled),
                contention: Cell::default(),
                slice_start: Cell::default(),
                lock_depth: Cell::new(0),
                is_tainted: Cell::new(false),
                is_confined: Cell::new(false),
                is_confined_while_locked: Cell::new(false),
                is_borrowed: Cell::new(false),
            },
            descriptor_waits: AtomicIsize::new(0),
            pinned: PinnedQueue::new(),
            pinned_timers: Timers::new(),
            index,
        }
    }
}

/// The M that the caller is running on. A goroutine may move at any switch, and must fetch its worker anew afterwards.
#[derive(Clone, Copy)]
pub struct Worker<'a>(&'a Machine, PhantomData<*const ()>);

impl<'a> Worker<'a> {
    /// # Safety
    /// The machine is running the caller, whenever the result or anything that it lends is used.
    #[inline(always)]
    pub unsafe fn new(machine: &'a Machine) -> Self {
        Self(machine, PhantomData)
    }

    #[inline(always)]
    pub fn machine(self) -> &'a Machine {
        self.0
    }

    #[inline(always)]
    pub fn own(self) -> &'a Own {
        &self.0.own
    }

    #[inline(always)]
    pub fn scheduler(self) -> &'a Scheduler {
        // SAFETY: the scheduler owns the machine.
        unsafe { self.own().scheduler.as_ref() }
    }

    #[inline(always)]
    pub fn last_processor(self) -> &'a Processor {
        // SAFETY: the scheduler owns its processors too.
        unsafe { self.own().processor.get().as_ref() }
    }

    #[inline(always)]
    pub fn scheduler_stack(self) -> &'a Fiber {
        // SAFETY: the machine is running the caller, so its carrier is attached.
        unsafe { self.0.carrier.home() }
    }

    /// For an M with a P.
    #[inline]
    pub fn must_release_processor(self) -> bool {
        self.pinned.needs_machine()
            || self.own().is_tainted.get()
            || self.scheduler().idle.is_retired(self.last_processor().index)
    }
}

impl Deref for Worker<'_> {
    type Target = Machine;

    #[inline(always)]
    fn deref(&self) -> &Machine {
        self.0
    }
}
