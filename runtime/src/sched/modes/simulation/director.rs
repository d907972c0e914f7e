//! The director's side of a simulation: making its scheduler, taking steps, and moving the clock.

use super::{Act, Candidate, IS_IN_USE, Simulation, Surroundings, check_crossing, refuse_in_simulation};
use crate::fiber::StackSize;
use crate::sched::shared::seams::{CROSSING_HOOK, Driver};
use crate::sched::shared::{DEFAULT_STACK_LIMIT, Scheduler, Settings, TaskRef, Worker};
use crate::sched::worker::threads;
use crate::sys::clock;
use crate::sys::os_thread::{self, OsThread};
use crate::sys::time::Time;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

impl Scheduler {
    pub fn simulated(
        stack_size: StackSize,
        surroundings: impl Surroundings,
        unwind_if_killed: fn(),
    ) -> io::Result<Arc<Self>> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        IS_IN_USE.store(true, Relaxed);
        CROSSING_HOOK.get_or_init(|| check_crossing);
        refuse_in_simulation("another runtime")?;
        let settings = Settings {
            // The kernel keeps 15 bytes of a thread's name.
            name: format!("sim{:x}", COUNT.fetch_add(1, Relaxed)),
            procs: 1,
            max_threads: 1,
            max_goroutines: None,
            stack_size,
            stack_limit: DEFAULT_STACK_LIMIT,
            hooks: Default::default(),
        };
        let simulation = Simulation {
            now: 0.into(),
            state: Default::default(),
            surroundings: Box::new(surroundings),
            unwind_if_killed,
        };
        let scheduler = Self::new(settings, Waker::noop().clone(), Some(Box::new(simulation)), Vec::new())?;
        // With no P idle, nobody tries to wake an M; and none is ever started.
        drop(scheduler.idle.acquire(&*scheduler));
        scheduler.idle.close(&*scheduler);
        Ok(scheduler)
    }

    /// Runs `director` on a new thread.
    pub fn direct(&self, director: impl FnOnce(Director) + Send + 'static) -> io::Result<()> {
        threads::start(self, |worker| {
            let simulation = worker.scheduler().simulation().expect("only a simulation is directed");
            // SAFETY: the thread owns the scheduler until it has stopped following the clock.
            unsafe { simulation.lend_clock() };
            director(Director { worker, scheduler: worker.scheduler(), simulation });
            // SAFETY: there is no clock to outlive anything.
            unsafe { clock::follow(None) };
        })
    }

    /// The thread that runs the first director's goroutines now.
    pub fn directed_thread(&self) -> OsThread {
        self.machine(0).carrier.os_thread()
    }
}

/// A director's hold on a simulation.
pub struct Director<'a> {
    worker: Worker<'a>,
    pub scheduler: &'a Scheduler,
    pub simulation: &'a Simulation,
}

/// Who has got a step.
pub enum Taken {
    /// No goroutine is ready.
    Nothing,
    Goroutine,
    /// The caller is to move the clock to this time.
    Clock(Time),
}

impl Director<'_> {
    /// For a new run, when no goroutine is left. Returns the time.
    pub fn reset(&self) -> Time {
        let mut state = self.simulation.state.lock();
        state.history.clear();
        state.deadlines.clear();
        let old_groups = state.groups.reset();
        drop((state, old_groups));
        self.set_time(clock::real_now())
    }

    fn set_time(&self, time: Time) -> Time {
        self.simulation.now.store(time.0, Relaxed);
        self.scheduler.set_coarse_clock(time);
        time
    }

    /// Runs one goroutine up to its next operation, unless none is ready. `pick` returns its position, and the seed of
    /// the step's own random choices. The clock is a candidate too if there is a `near` time for it to move to.
    pub fn step(&self, near: Option<Time>, pick: impl FnOnce(&[Candidate]) -> (usize, u64)) -> Taken {
        let mut state = self.simulation.state.lock();
        if state.ready.is_empty() {
            return Taken::Nothing;
        }
        let super::State { ready, groups, .. } = &mut *state;
        let (position, seed) = if let Some(first) = groups.first_in_line(ready) {
            (first, pick(&ready[first..=first]).1)
        } else if let Some(near) = near {
            ready.push(Candidate::CLOCK);
            let picked = pick(ready);
            ready.pop();
            if picked.0 == ready.len() {
                return Taken::Clock(near);
            }
            picked
        } else {
            pick(ready)
        };
        let runnable = ready.swap_remove(position).runnable.expect("the clock has been taken out");
        groups.set_running(runnable.id());
        state.seed = seed;
        drop(state);
        // SAFETY: a runnable goroutine holds a reference.
        let task = unsafe { TaskRef::acquire(&runnable) };
        if !runnable.has_started() {
            if self.simulation.is_stopped(&task) {
                task.kill();
            }
            self.simulation.note(task.id(), Act::Starts, task.site());
        }
        self.worker.run(None, runnable);
        self.simulation.state.lock().groups.set_running(0);
        if task.has_ended() {
            self.simulation.note(task.id(), Act::Does("ends"), None);
        } else if let Some(wait) = task.wait_state.is_waiting().then(|| task.last_wait()).flatten() {
            self.simulation.note(task.id(), Act::Blocks(wait.reason), Some(wait.site));
        }
        Taken::Goroutine
    }

    /// When the next timer is due that a goroutine waits for.
    pub fn next_timer(&self) -> Time {
        self.scheduler.processor(0).timers.earliest()
    }

    /// The same, counting also the timers and contexts that goroutines may only look at.
    pub fn next_deadline(&self) -> Time {
        let (deadlines, now) = (&mut self.simulation.state.lock().deadlines, self.simulation.now());
        while deadlines.peek().is_some_and(|next| next.0 <= now) {
            deadlines.pop();
        }
        deadlines.peek().map_or(Time::NEVER, |next| next.0).min(self.next_timer())
    }

    /// Moves the clock, and fires all timers that are then due.
    pub fn pass_time_until(&self, time: Time) {
        let (now, timers) = (self.set_time(time.max(self.simulation.now())), &self.scheduler.processor(0).timers);
        timers.time_out(now).filter_map(|wakeup| wakeup.into_runnable()).for_each(|task| self.simulation.enqueue(task));
    }

    /// From now on a kill takes effect at the start of each call that may wait, so that it reaches one who only polls.
    pub fn insist(&self) {
        self.simulation.state.lock().is_insisting = true;
    }

    /// Whether a goroutine has started a thread, which is still there. It cannot tell of one that has a name.
    pub fn has_outside_thread(&self) -> bool {
        let own_name = format!("{}-{}", self.scheduler.name, self.worker.index);
        os_thread::count_named(&own_name) > 1 + self.scheduler.fibers.threads()
    }

    /// How many goroutines of this run have not ended.
    pub fn goroutines(&self) -> usize {
        self.scheduler.goroutines() - self.simulation.abandoned()
    }

    /// The same, less the sliced tasks that rest.
    pub fn unfinished(&self) -> usize {
        self.scheduler.unfinished().saturating_sub(self.simulation.abandoned())
    }

    /// After a run. The next has new fibers, so that it finds nothing of this one in a thread-local, such as the keys of
    /// hash maps. The destructors see the real clock, and so does the director until the next run.
    pub fn clean_up(&self) {
        self.simulation.now.store(0, Relaxed);
        self.scheduler.fibers.retire(self.scheduler.fibers.take_all());
    }

    /// When no goroutine will ever run again.
    pub fn dismantle(&self) {
        self.scheduler.close();
        self.clean_up();
    }
}
