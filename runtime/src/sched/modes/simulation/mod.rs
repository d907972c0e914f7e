//! A scheduler that decides nothing: someone else says which goroutine takes the next step, and when time passes.
//!
//! It has no monitor, and its M has no P. Every operation already asks whether its M has lost the P, and every
//! goroutine that becomes runnable without one goes to the scheduler's `Driver`. So two cold paths are all that
//! differs, and a real scheduler pays nothing for it. Operations that never wait do not ask, and have a
//! [`switch_point`] instead.
//!
//! This file is the goroutines' side, and `director` the other.

mod descriptors;
mod director;
mod groups;
mod history;

pub use descriptors::{FIRST_SIMULATED_FD, OwnCall, Surroundings, prepare_simulated_descriptor};
pub use director::{Director, Taken};
pub use groups::{GRACE, is_stopped_in_simulation};
pub use history::{Act, Step, note_lock_released, note_lock_taken};

use crate::sched::goroutine::{Reason, Runnable, UNKNOWN_SITE, WaitInfo};
use crate::sched::policy::Arrival;
use crate::sched::shared::seams::{Crossing, Driver, YieldPoint};
use crate::sched::shared::{Scheduler, TaskRef, current};
use crate::sched::worker;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::{self, clock};
use groups::Groups;
use history::History;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Whether this process has ever simulated.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whose clock the caller follows, if it follows one. This holds inside `on_os_thread` too.
    static LENDER: Cell<*const Simulation> = const { Cell::new(std::ptr::null()) };
}

pub struct Simulation {
    now: AtomicU64,
    state: Mutex<State>,
    surroundings: Box<dyn Surroundings>,
    unwind_if_killed: fn(),
}

#[derive(Default)]
struct State {
    ready: Vec<Candidate>,
    /// The [`Candidate::place`] of the goroutine which is about to queue itself.
    place: u64,
    groups: Groups,
    /// For the random choices of the step that is under way.
    seed: u64,
    history: History,
    /// See [`note_deadline`].
    deadlines: BinaryHeap<Reverse<Time>>,
    fault: Option<Fault>,
    failure_report: Option<String>,
    /// See [`Director::insist`].
    is_insisting: bool,
}

/// A goroutine that is ready for a step, or the clock.
pub struct Candidate {
    runnable: Option<Runnable>,
    /// Tells switch points apart, in the same way in every process. It is 0 for one that is new, or has been woken.
    pub place: u64,
}

impl Candidate {
    const CLOCK: Self = Self { runnable: None, place: 0 };

    /// The clock's is 0.
    pub fn id(&self) -> u64 {
        self.runnable.as_ref().map_or(0, |runnable| runnable.id())
    }

    /// Whether it is new, or has stopped where no line is known: mostly after a spawn, or in a guard's destructor.
    pub fn is_minor(&self) -> bool {
        self.runnable.as_ref().is_some_and(|runnable| !runnable.has_started()) || (1..1 << 32).contains(&self.place)
    }
}

/// What ends a run before its time. The first stays.
#[derive(Clone)]
pub enum Fault {
    Panic(String),
    /// It has used this, which is beyond control.
    Uncontrolled(String),
}

impl Simulation {
    pub fn fail(&self, fault: Fault) {
        self.state.lock().fault.get_or_insert(fault);
    }

    /// Fails, and returns the error for the call that has used `what`.
    #[cold]
    pub fn refuse(&self, what: &str) -> io::Error {
        // What is left of a crashed host is no part of the run.
        if !(clock::follows(&self.now) && self.is_caller_stopped()) {
            self.fail_for(what);
        }
        forget_last_call();
        io::Error::new(io::ErrorKind::Unsupported, format!("a simulation cannot control {what}"))
    }

    fn fail_for(&self, uncontrolled: &str) {
        self.surroundings.note_refusal();
        self.fail(Fault::Uncontrolled(uncontrolled.into()));
    }

    /// The report of a failure, for while the goroutines are killed. A destructor that panics then aborts the process.
    pub fn set_failure_report(&self, report: String) {
        self.state.lock().failure_report = Some(report);
    }

    pub fn take_failure_report(&self) -> Option<String> {
        self.state.lock().failure_report.take()
    }

    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().fault.clone()
    }

    pub fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }

    /// Moves the clock within a step. Timers fire after that.
    #[cfg_attr(not(intercept), allow(dead_code))]
    pub fn spend(&self, time: Duration) {
        self.now.store((self.now() + time).0, Relaxed);
    }

    /// For each fiber, and each director.
    ///
    /// # Safety
    /// The scheduler outlives the caller's thread-locals, or their last use of the clock.
    unsafe fn lend_clock(&self) {
        LENDER.set(self);
        // SAFETY: the caller's promise.
        unsafe { clock::follow(Some(&self.now)) }
    }

    /// Calls `look`, which must not switch, with this as the caller's clock.
    pub fn on_its_clock<R>(&self, look: impl FnOnce() -> R) -> R {
        struct Loan;

        impl Drop for Loan {
            fn drop(&mut self) {
                // SAFETY: there is no clock to outlive anything.
                unsafe { clock::follow(None) }
            }
        }

        // SAFETY: the loan ends within this call.
        let _loan = (!clock::follows(&self.now)).then(|| unsafe { self.lend_clock() }).map(|()| Loan);
        look()
    }

    /// For the running goroutine: lets any go first, and then notes what it does, if that is worth telling.
    fn pause(&self, act: Option<(Act, Option<&'static Location<'static>>)>) {
        if worker::ties::is_tied() {
            // A recursive mutex of C's would let in any other goroutine, since they all have the same thread.
            return forget_last_call();
        }
        let me = current::me();
        // These two note their waits without pausing, so at a later call the note is out of date.
        let act = act.filter(|(act, _)| !matches!(act, Act::Tries(Reason::Sleep | Reason::Scope)));
        self.state.lock().place = match act {
            Some((Act::Does(what), Some(site))) if site == UNKNOWN_SITE => 1 << 32 | what.len() as u64,
            Some((_, Some(site))) => u64::from(site.line()) << 32 | u64::from(site.column()),
            Some((Act::Does("yields"), None)) => 1 << 32,
            Some((Act::Does(what), None)) => what.len() as u64,
            _ => 1,
        };
        worker::requeue_and_switch(Arrival::Yielded);
        let (seed, must_unwind) = {
            let state = self.state.lock();
            (state.seed, state.is_insisting || state.groups.is_member_stopped(me.id()))
        };
        sys::seed_random(seed);
        let Some((act, site)) = act else { return };
        self.note(me.id(), act, site);
        // A join may be for a goroutine that borrows from this one.
        if must_unwind && matches!(act, Act::Tries(reason) if reason != Reason::Join) {
            (self.unwind_if_killed)();
        }
    }
}

impl Driver for Simulation {
    fn enqueue(&self, runnable: Runnable) {
        if self.state.lock().groups.is_abandoned(&runnable) {
            return;
        } else if !clock::follows(&self.now) {
            self.fail(Fault::Uncontrolled(format!("an outside thread, which has woken or spawned {}", *runnable)));
        }
        let mut state = self.state.lock();
        let place = std::mem::take(&mut state.place);
        let admitted = state.groups.admit(Candidate { runnable: Some(runnable), place });
        state.ready.extend(admitted);
    }

    fn yield_point(&self, point: YieldPoint) {
        self.pause(match point {
            YieldPoint::Yield => Some((Act::Does("yields"), None)),
            YieldPoint::Call => {
                current::with_wait_info(WaitInfo::take_new).map(|call| (Act::Tries(call.reason), Some(call.site)))
            }
        });
    }

    /// So that a seed gives the same ids too.
    fn new_id(&self) -> u64 {
        forget_last_call();
        self.state.lock().groups.add_member()
    }

    fn note_spawn(&self, task: &TaskRef) {
        let ended = self.state.lock().groups.add_task(task.clone());
        drop(ended);
    }

    unsafe fn start_fiber(&self) {
        // SAFETY: the scheduler outlives the fiber, and so its thread-locals.
        unsafe { self.lend_clock() }
    }
}

impl Scheduler {
    pub fn simulation(&self) -> Option<&Simulation> {
        self.driver_as()
    }

    /// For what a simulation cannot control, whether the caller is in one or has only its handle.
    pub fn refuse_if_simulated(&self, what: &str) -> io::Result<()> {
        refuse_in_simulation(what)?;
        self.simulation().map_or(Ok(()), |simulation| Err(simulation.refuse(what)))
    }
}

/// A spawn pauses too. If that pause were taken for one of an earlier call, it might unwind the caller while the new
/// goroutine borrows from it.
fn forget_last_call() {
    current::with_wait_info(WaitInfo::take_new);
}

/// Before an operation that others could notice, and that never waits. The caller holds no lock of the runtime's.
#[inline(always)]
pub fn switch_point(what: &'static str, site: Option<&'static Location<'static>>) {
    #[cold]
    fn pause(what: &'static str, site: Option<&'static Location<'static>>) {
        current::with_scheduler(|own| {
            if let Some(simulation) = own.and_then(Scheduler::simulation).filter(|_| !std::thread::panicking()) {
                simulation.pause(Some((Act::Does(what), site)));
            }
        });
    }
    if IS_IN_USE.load(Relaxed) {
        pause(what, site);
    }
}

/// For a timer or a context, which is in no heap of timers while nobody waits for it. The clock may stop there too.
#[inline]
pub fn note_deadline(deadline: Option<Instant>) {
    if IS_IN_USE.load(Relaxed)
        && let Some(deadline) = deadline
    {
        with_simulation(|simulation| simulation.state.lock().deadlines.push(Reverse(clock::from_instant(deadline))));
    }
}

/// Fails the caller's simulation, if it is in one.
#[inline]
pub fn fail_simulation(fault: impl FnOnce() -> Fault) -> bool {
    IS_IN_USE.load(Relaxed)
        && current::with_scheduler(|own| own?.simulation().map(|simulation| simulation.fail(fault()))).is_some()
}

/// Gives `access` the simulation whose clock the caller follows: that of a goroutine, even inside `on_os_thread`, or of
/// a director.
#[inline]
pub fn with_simulation<R>(access: impl FnOnce(&Simulation) -> R) -> Option<R> {
    // SAFETY: only `lend_clock` has the caller follow a clock, and that clock is still there.
    clock::virtual_now().map(|_| access(unsafe { &*LENDER.get() }))
}

/// For what a simulation cannot control.
#[inline]
pub fn refuse_in_simulation(what: &str) -> io::Result<()> {
    if IS_IN_USE.load(Relaxed) {
        with_simulation(|simulation| Err(simulation.refuse(what))).unwrap_or(Ok(()))
    } else {
        Ok(())
    }
}

/// Fails the caller's simulation, if it is in one and reaches beyond it.
fn check_crossing(crossing: Crossing) {
    with_simulation(|simulation| match crossing {
        // The caller may be inside its own simulation's `on_os_thread`.
        Crossing::Into(other) if other.simulation().is_some_and(|other| std::ptr::eq(other, simulation)) => {}
        Crossing::Into(_) => _ = simulation.refuse("a goroutine of another runtime"),
        Crossing::WakeThread => _ = simulation.refuse("an outside thread"),
        // Even on a crashed host, since others could take the lock meanwhile.
        Crossing::WaitWhileTied => {
            simulation.fail_for("a wait under a changed signal mask, or a lock that records the thread")
        }
        // Nobody could run meanwhile, nor move the clock. So the deadline comes at once.
        Crossing::BlockThread { deadline } => {
            simulation.refuse("a wait that blocks the thread, as one inside on_os_thread does");
            if deadline != Time::NEVER {
                simulation.now.fetch_max(deadline.0, Relaxed);
            }
        }
    });
}
