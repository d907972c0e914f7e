//! The director's side of a simulation: making its scheduler, taking steps, and moving the clock.

use super::{Act, Candidate, IS_IN_USE, Simulation};
use crate::fiber::StackSize;
use crate::sched::machine::Machine;
use crate::sched::{DEFAULT_STACK_LIMIT, Scheduler, Settings, Shared, machines, search};
use crate::sys::os_thread::{self, OsThread};
use crate::sys::time::Time;
use crate::sys::{self, clock};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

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

    /// Runs one goroutine up to its next operation, unless none is ready. `pick` returns its position, and the seed of
    /// the step's own random choices.
    pub fn step(&self, pick: impl FnOnce(&[Candidate]) -> (usize, u64)) -> bool {
        let mut state = self.simulation.state.lock();
        if state.ready.is_empty() {
            return false;
        }
        let (position, seed) = pick(&state.ready);
        let runnable = state.ready.swap_remove(position).runnable;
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
        let next = self.scheduler.processor(0).timers.earliest();
        if next != Time::NEVER {
            self.pass_time_until(next);
        }
        next != Time::NEVER
    }

    pub fn pass_time_until(&self, time: Time) {
        let (now, timers) = (self.set_time(time.max(self.simulation.now())), &self.scheduler.processor(0).timers);
        timers.time_out(now).for_each(|wakeup| self.simulation.queue(wakeup.into_runnable()));
    }

    /// From now on a kill takes effect at the start of each call that may wait, so that it reaches one who only polls.
    pub fn insist(&self, unwind_if_killed: fn()) {
        self.simulation.state.lock().unwind_if_killed = Some(unwind_if_killed);
    }

    /// Whether a goroutine has started a thread, which is still there. It cannot tell of one that has a name.
    pub fn has_outside_thread(&self) -> bool {
        let own_name = format!("{}-{}", self.scheduler.name, self.machine.index);
        os_thread::count_named(&own_name) > 1 + self.scheduler.fibers.threads()
    }

    /// When no goroutine will ever run again. Destructors of thread-locals then see the real clock.
    pub fn strike(&self) {
        self.scheduler.close();
        self.simulation.now.store(0, Relaxed);
        self.scheduler.fibers.retire(self.scheduler.fibers.take_all());
    }
}
