//! A scheduler that decides nothing: someone else says which goroutine takes the next step, and when time passes.
//!
//! It has no monitor, and its M has no P. Every operation already asks whether its M has lost the P, and every
//! goroutine that becomes runnable without one is injected. So those two cold paths are all that differs, and a real
//! scheduler pays nothing for it. Operations that never wait do not ask, and have a [`switch_point`] instead.
//!
//! This file is the goroutines' side, and `stage` the director's.

mod stage;

pub use stage::Stage;

use super::machine::Machine;
use super::record::Runnable;
use super::{Reason, Scheduler, current, running};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::{self, clock};
use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How many steps are remembered.
const HISTORY: usize = 40;

/// Whether this process has ever simulated.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whose clock the caller follows, if it follows one. This holds inside `on_os_thread` too.
    static LENDER: Cell<*const Simulation> = const { Cell::new(std::ptr::null()) };
}

#[derive(Default)]
pub struct Simulation {
    now: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ready: Vec<Candidate>,
    /// The [`Candidate::place`] of the goroutine which is about to queue itself.
    place: u64,
    last_id: u64,
    /// For the random choices of the step that is under way.
    seed: u64,
    history: VecDeque<Step>,
    fault: Option<Fault>,
    epitaph: Option<String>,
    /// See [`Stage::insist`].
    unwind_if_killed: Option<fn()>,
}

/// A goroutine that is ready for a step.
pub struct Candidate {
    runnable: Runnable,
    /// Tells switch points apart, in the same way in every process. It is 0 for one that is new, or has been woken.
    pub place: u64,
}

impl Candidate {
    pub fn id(&self) -> u64 {
        self.runnable.id()
    }

    /// Whether it is new, or has stopped where no line is known: mostly after a spawn, or in a guard's destructor.
    pub fn is_minor(&self) -> bool {
        self.runnable.fiber().is_none() || (1..1 << 32).contains(&self.place)
    }
}

#[derive(Clone)]
pub struct Step {
    pub goroutine: u64,
    pub time: Time,
    pub act: Act,
    pub site: Option<&'static Location<'static>>,
}

#[derive(Clone, Copy)]
pub enum Act {
    Starts,
    /// An operation that may wait.
    Tries(Reason),
    Blocks(Reason),
    Does(&'static str),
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
    pub(super) fn refuse(&self, what: &str) -> io::Error {
        self.fail(Fault::Uncontrolled(what.into()));
        forget_news();
        io::Error::new(io::ErrorKind::Unsupported, format!("a simulation cannot control {what}"))
    }

    /// The report of a failure, for while the goroutines are killed. A destructor that panics then aborts the process.
    pub fn set_epitaph(&self, report: String) {
        self.state.lock().epitaph = Some(report);
    }

    pub fn take_epitaph(&self) -> Option<String> {
        self.state.lock().epitaph.take()
    }

    pub fn fault(&self) -> Option<Fault> {
        self.state.lock().fault.clone()
    }

    pub fn history(&self) -> Vec<Step> {
        self.state.lock().history.iter().cloned().collect()
    }

    pub fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }

    /// So that a seed gives the same ids too.
    pub(super) fn new_id(&self) -> u64 {
        forget_news();
        let mut state = self.state.lock();
        state.last_id += 1;
        state.last_id
    }

    pub(super) fn queue(&self, runnable: Runnable) {
        if !clock::follows(&self.now) {
            self.fail(Fault::Uncontrolled(format!("an outside thread, which has woken or spawned {}", *runnable)));
        }
        let mut state = self.state.lock();
        let place = std::mem::take(&mut state.place);
        state.ready.push(Candidate { runnable, place });
    }

    /// For each fiber, and each M's home.
    ///
    /// # Safety
    /// The scheduler outlives the caller's thread-locals, or their last use of the clock.
    pub(super) unsafe fn lend_clock(&self) {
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

    fn note(&self, goroutine: u64, act: Act, site: Option<&'static Location<'static>>) {
        let history = &mut self.state.lock().history;
        if history.len() == HISTORY {
            history.pop_front();
        }
        history.push_back(Step { goroutine, time: self.now(), act, site });
    }

    /// For the running goroutine: lets any go first, and then notes what it does, if that is worth telling.
    pub(super) fn pause(&self, machine: &'static Machine, act: Option<(Act, Option<&'static Location<'static>>)>) {
        let me = current::me();
        // These two note their waits without pausing, so this is old news at some later call.
        let act = act.filter(|(act, _)| !matches!(act, Act::Tries(Reason::Sleep | Reason::Scope)));
        self.state.lock().place = match act {
            Some((_, Some(site))) => u64::from(site.line()) << 32 | u64::from(site.column()),
            Some((Act::Does("yields"), None)) => 1 << 32,
            Some((Act::Does(what), None)) => what.len() as u64,
            _ => 1,
        };
        // SAFETY: a caller with a machine is a goroutine, and no switch point is inside a wait.
        unsafe { running::go_home(machine, &me) };
        let State { seed, unwind_if_killed, .. } = *self.state.lock();
        sys::seed_random(seed);
        let Some((act, site)) = act else { return };
        self.note(me.id(), act, site);
        // A join may be for a goroutine that borrows from this one.
        if matches!(act, Act::Tries(reason) if reason != Reason::Join) {
            unwind_if_killed.into_iter().for_each(|unwind| unwind());
        }
    }
}

/// Before a spawn's pause, which must not pass for that of an earlier call and unwind: the child may be borrowing.
fn forget_news() {
    current::with_notes(|notes| notes.take_news());
}

/// Before an operation that others could notice, and that never waits. The caller holds no lock of the runtime's.
#[inline(always)]
pub fn switch_point(what: &'static str, site: Option<&'static Location<'static>>) {
    #[cold]
    fn pause(what: &'static str, site: Option<&'static Location<'static>>) {
        if let Some(machine) = current::machine()
            && let Some(simulation) = &machine.scheduler().simulation
            && !std::thread::panicking()
        {
            simulation.pause(machine, Some((Act::Does(what), site)));
        }
    }
    if IS_IN_USE.load(Relaxed) {
        pause(what, site);
    }
}

/// Fails the caller's simulation, if it is in one.
#[inline]
pub fn fail_simulation(fault: impl FnOnce() -> Fault) -> bool {
    IS_IN_USE.load(Relaxed)
        && current::with_scheduler(|own| own?.simulation.as_ref().map(|simulation| simulation.fail(fault()))).is_some()
}

/// Gives `access` the simulation whose clock the caller follows: that of a goroutine, even inside `on_os_thread`, or of
/// a director.
#[inline]
fn with_lender<R>(access: impl FnOnce(&Simulation) -> R) -> Option<R> {
    // SAFETY: only `lend_clock` has the caller follow a clock, and that clock is still there.
    clock::virtual_now().map(|_| access(unsafe { &*LENDER.get() }))
}

/// For what a simulation cannot control.
#[inline]
pub fn refuse_in_simulation(what: &str) -> io::Result<()> {
    if IS_IN_USE.load(Relaxed) {
        with_lender(|simulation| Err(simulation.refuse(what))).unwrap_or(Ok(()))
    } else {
        Ok(())
    }
}

/// For a spawn or a wake-up in `scheduler` by one who is not its goroutine, but may be inside its `on_os_thread`.
#[inline]
pub(super) fn refuse_if_foreign(scheduler: &Scheduler) {
    if !scheduler.simulation.as_ref().is_some_and(|own| clock::follows(&own.now)) {
        _ = refuse_in_simulation("a goroutine of another runtime");
    }
}

/// For a plain thread's wait. In a simulation nobody could run meanwhile, nor move the clock; so that fails, and the
/// deadline comes at once.
pub(super) fn refuse_to_block_thread(deadline: Time) {
    with_lender(|simulation| {
        simulation.fail(Fault::Uncontrolled("a wait that blocks the thread, as one inside on_os_thread does".into()));
        if deadline != Time::NEVER {
            simulation.now.fetch_max(deadline.0, Relaxed);
        }
    });
}
