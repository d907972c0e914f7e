//! A scheduler that decides nothing: someone else says which goroutine takes the next step, and when time passes.
//!
//! It has no monitor, and its M has no P. Every operation already asks whether its M has lost the P, and every
//! goroutine that becomes runnable without one is injected. So those two cold paths are all that differs, and a real
//! scheduler pays nothing for it. Operations that never wait do not ask, and have a [`switch_point`] instead.

use super::machine::Machine;
use super::record::{Runnable, Shared};
use super::{DEFAULT_STACK_LIMIT, Reason, Scheduler, Settings, current, machines, running, search};
use crate::fiber::StackSize;
use crate::sys::os_thread::{self, OsThread};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::{self, clock};
use std::collections::VecDeque;
use std::io;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

/// How many steps are remembered.
const HISTORY: usize = 40;

/// Whether this process has ever simulated.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Simulation {
    now: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ready: Vec<Runnable>,
    last_id: u64,
    /// For the random choices of the step that is under way.
    seed: u64,
    history: VecDeque<Step>,
    fault: Option<Fault>,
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
        let mut state = self.state.lock();
        state.last_id += 1;
        state.last_id
    }

    pub(super) fn queue(&self, runnable: Runnable) {
        if !clock::follows(&self.now) {
            self.fail(Fault::Uncontrolled(format!("an outside thread, which has woken or spawned {}", *runnable)));
        }
        self.state.lock().ready.push(runnable);
    }

    /// For each fiber, and each M's home.
    ///
    /// # Safety
    /// The scheduler outlives the caller's thread-locals, or their last use of the clock.
    pub(super) unsafe fn lend_clock(&self) {
        // SAFETY: the caller's promise.
        unsafe { clock::follow(Some(&self.now)) }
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
        // SAFETY: a caller with a machine is a goroutine, and no switch point is inside a wait.
        unsafe { running::go_home(machine, &me) };
        sys::seed_random(self.state.lock().seed);
        act.into_iter().for_each(|(act, site)| self.note(me.id(), act, site));
    }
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

/// For what a simulation cannot control.
#[inline]
pub fn refuse_in_simulation(what: &str) -> io::Result<()> {
    match fail_simulation(|| Fault::Uncontrolled(what.into())) {
        true => Err(io::Error::new(io::ErrorKind::Unsupported, format!("a simulation cannot control {what}"))),
        false => Ok(()),
    }
}

impl Scheduler {
    pub fn simulated(stack_size: StackSize) -> io::Result<Arc<Self>> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        IS_IN_USE.store(true, Relaxed);
        let settings = Settings {
            // The kernel keeps 15 bytes of a thread's name.
            name: format!("sim{:x}", COUNT.fetch_add(1, Relaxed)),
            procs: 1,
            max_threads: 1,
            max_goroutines: None,
            stack_size,
            stack_limit: DEFAULT_STACK_LIMIT,
            is_sealed: true,
            uses_caller: false,
            hooks: Default::default(),
        };
        let scheduler = Self::new(settings, Some(Simulation::default()))?;
        // With no P idle, nobody tries to wake an M; and none is ever started.
        scheduler.idle.acquire(&*scheduler);
        scheduler.idle.close(&*scheduler);
        Ok(scheduler)
    }

    /// Runs `director` on a new thread.
    pub fn direct(&self, director: impl FnOnce(Stage) + Send + 'static) -> io::Result<()> {
        let has_started = machines::start(self, |machine| {
            let simulation = machine.scheduler().simulation.as_ref().expect("only a simulation is directed");
            // SAFETY: the thread owns the scheduler until it has stopped following.
            unsafe {
                simulation.lend_clock();
                director(Stage { machine, scheduler: machine.scheduler(), simulation });
                clock::follow(None);
            }
        });
        if has_started { Ok(()) } else { Err(sys::no_thread(io::ErrorKind::WouldBlock.into())) }
    }

    /// The thread that runs the first director's goroutines now.
    pub fn directed_thread(&self) -> OsThread {
        self.machines.lock().get(self, 0).carrier.os_thread()
    }
}

/// A director's hold on a simulation.
pub struct Stage<'a> {
    machine: &'static Machine,
    pub scheduler: &'a Scheduler,
    pub simulation: &'a Simulation,
}

impl Stage<'_> {
    /// For a new run, when no goroutine is left. Returns the time.
    pub fn reset(&self) -> Time {
        let mut state = self.simulation.state.lock();
        state.history.clear();
        state.last_id = 0;
        self.set_time(clock::real_now())
    }

    fn set_time(&self, time: Time) -> Time {
        self.simulation.now.store(time.0, Relaxed);
        self.scheduler.coarse_clock.store(time.0, Relaxed);
        time
    }

    /// Runs one goroutine up to its next operation, unless none is ready. `pick` is given how many are, and their ids
    /// by position; it returns a position, and the seed of the step's own random choices.
    pub fn step(&self, pick: impl FnOnce(usize, &dyn Fn(usize) -> u64) -> (usize, u64)) -> bool {
        let mut state = self.simulation.state.lock();
        if state.ready.is_empty() {
            return false;
        }
        let (position, seed) = pick(state.ready.len(), &|position| state.ready[position].id());
        let runnable = state.ready.swap_remove(position);
        state.seed = seed;
        drop(state);
        // SAFETY: a runnable goroutine holds a reference.
        let record = unsafe { Shared::acquire(&runnable) };
        if runnable.fiber().is_none() {
            self.simulation.note(record.id(), Act::Starts, record.site());
        }
        search::execute(self.machine, None, runnable);
        if record.life.is_done() {
            self.simulation.note(record.id(), Act::Does("ends"), None);
        } else if let Some(wait) = record.waiter.is_armed().then(|| record.last_wait()).flatten() {
            self.simulation.note(record.id(), Act::Blocks(wait.reason), Some(wait.site));
        }
        true
    }

    /// Moves the clock to the next timer, if there is one, and fires all that are then due.
    pub fn pass_time(&self) -> bool {
        let timers = &self.scheduler.processor(0).timers;
        let next = timers.earliest();
        if next != Time::NEVER {
            let now = self.set_time(next.max(self.simulation.now()));
            timers.time_out(now).for_each(|wakeup| self.simulation.queue(wakeup.into_runnable()));
        }
        next != Time::NEVER
    }

    /// Whether a goroutine has started a thread, which is still there. It cannot tell of one that has a name.
    pub fn has_outside_thread(&self) -> bool {
        let own_name = format!("{}-{}", self.scheduler.name, self.machine.index);
        os_thread::count_named(&own_name) > 1 + self.scheduler.fibers.threads()
    }

    /// When no goroutine is left, for good. Destructors of thread-locals then see the real clock.
    pub fn strike(&self) {
        self.scheduler.close();
        self.simulation.now.store(0, Relaxed);
        self.scheduler.fibers.retire(self.scheduler.fibers.take_all());
    }
}
