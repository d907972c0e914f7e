//! The places at which features that are built on the scheduler reach into it. The core knows only these traits.

use super::{Machine, Scheduler, TaskRef, Worker};
use crate::sched::goroutine::{Runnable, Task};
use crate::sys::time::Time;
use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

/// Decides what runs, in place of the queues and the monitor. Its scheduler's Ms have no P, so every operation takes
/// a slow path that exists anyway, and other schedulers pay nothing for it.
pub trait Driver: Any + Send + Sync {
    fn enqueue(&self, task: Runnable);
    /// The calling goroutine yields, or begins a call that may wait. The driver may switch away from it.
    fn yield_point(&self, point: YieldPoint);
    fn new_id(&self) -> u64;
    /// Called for each new goroutine, before it can run.
    fn note_spawn(&self, task: &TaskRef);
    /// Called on each new fiber.
    ///
    /// # Safety
    /// The scheduler outlives the fiber.
    unsafe fn start_fiber(&self);
}

#[derive(Clone, Copy, PartialEq)]
pub enum YieldPoint {
    Yield,
    Call,
}

/// Something that the monitor does besides its own work.
pub trait Chore: Any + Send + Sync {
    /// Called at each of the monitor's rounds.
    fn round(&self, _: &Scheduler, _now: Time) {}
    /// Called when nothing has run since `idle_since`, and the monitor is going to sleep. Returns when it must wake.
    fn before_sleep(&self, scheduler: &Scheduler, now: Time, idle_since: Time) -> Time;
    /// Called before a deadlock is reported. It wakes the goroutines that it would have woken at a later round.
    fn catch_up(&self) {}
    /// Called once every M has been told to end.
    fn finish(&self) {}
}

/// Is told what a scheduler does, while it is [switched on](Scheduler::set_observed). It must not drop a `TaskRef`.
pub trait Observer: Any + Send + Sync {
    /// `machine` is the M that the event is about. It is missing for a wake-up from outside the runtime.
    fn observe(&self, machine: Option<&Machine>, event: Event);
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The running goroutine has called into the runtime, and found a request or no P.
    Entered,
    /// The task is about to be queued.
    Woke(&'a Task),
    /// The running goroutine stops, and this one is to run next.
    Picked(Option<&'a Task>),
    /// The M switches from its scheduler stack to this goroutine.
    Resuming(&'a Task),
    /// The M is back on its scheduler stack. The goroutine that was picked last may not have run.
    Returned {
        has_run: bool,
    },
    Acquired {
        processor: usize,
    },
    HandedOff {
        processor: usize,
    },
    Stole {
        victim: usize,
    },
}

/// What the caller is about to do beyond its own scheduler.
pub enum Crossing<'a> {
    /// It spawns or wakes a goroutine there.
    Into(&'a Scheduler),
    WakeThread,
    /// It begins a wait or ends, though it is tied to its thread.
    WaitWhileTied,
    BlockThread {
        deadline: Time,
    },
}

/// Is told of every crossing in the process, once it is set.
pub static CROSSING_HOOK: OnceLock<fn(Crossing)> = OnceLock::new();

#[inline]
pub fn note_crossing(crossing: Crossing) {
    if let Some(hook) = CROSSING_HOOK.get() {
        hook(crossing);
    }
}

impl Scheduler {
    pub fn driver_as<D: Driver>(&self) -> Option<&D> {
        (self.driver.as_deref()? as &dyn Any).downcast_ref()
    }

    pub fn chore_as<C: Chore>(&self) -> Option<&C> {
        self.chores.iter().find_map(|chore| (&**chore as &dyn Any).downcast_ref())
    }

    /// A scheduler has one observer, which is made when it is first asked for.
    pub fn observer_as<O: Observer + Default>(&self) -> &O {
        let observer: &dyn Any = &**self.observer.get_or_init(|| Box::new(O::default()));
        observer.downcast_ref().expect("there is one kind of observer")
    }

    /// Calls must take turns, and must each change the setting.
    pub fn set_observed(&self, is_observed: bool) {
        self.is_observed.store(is_observed, Relaxed);
        if !is_observed {
            return self.queues.remove_slow_path_reason();
        }
        self.queues.add_slow_path_reason();
        // Goroutines that are running now show themselves at their next call.
        self.request_of_all(super::lease::REVIEW);
    }

    #[inline(always)]
    pub fn is_observed(&self) -> bool {
        self.is_observed.load(Relaxed)
    }

    #[inline(always)]
    pub fn emit(&self, machine: Option<&Machine>, event: Event) {
        if self.is_observed() {
            self.tell_observer(machine, event);
        }
    }

    #[cold]
    fn tell_observer(&self, machine: Option<&Machine>, event: Event) {
        if let Some(observer) = self.observer.get() {
            observer.observe(machine, event);
        }
    }
}

impl Worker<'_> {
    #[inline(always)]
    pub fn emit(self, event: Event) {
        self.scheduler().emit(Some(self.machine()), event);
    }
}
