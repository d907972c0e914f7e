//! A runtime in numbers.

use super::dump::with_kernels_view;
use crate::sched::shared::Processor;
use crate::sched::{Scheduler, State};
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// See [`Handle::metrics`](crate::Handle::metrics). Its text is one line of `name=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Goroutines that have been spawned and have not ended. [`Handle::states`](crate::Handle::states) counts them by
    /// state.
    pub goroutines: usize,
    /// Worker threads, whether running, blocked or asleep. It includes those that goroutines are pinned or locked to,
    /// which [`max_threads`](crate::RuntimeBuilder::max_threads) does not count, but not those that are lent beyond
    /// that limit.
    pub threads: usize,
    /// Ps that no thread holds.
    pub idle_procs: usize,
    /// How many goroutines are in each P's own queue.
    pub queues: Vec<usize>,
    /// How many are in the queues that all Ps share.
    pub global_queue: usize,
    /// Goroutines spawned so far.
    pub spawned: u64,
    /// Times that a P has taken work from another.
    pub steals: u64,
    /// Times that a P has been taken from a goroutine that blocked or would not yield.
    pub handoffs: u64,
    /// The hand-offs in which the goroutine was not inside [`blocking`](crate::blocking).
    pub retakes: u64,
    /// Times that a thread has given up its P to sleep, for want of work.
    pub parks: u64,
    /// Stacks, in use or kept for reuse.
    pub stacks: usize,
    /// Their sizes added up, without what [`stack::grow`](crate::stack::grow) has added. It is address space: only
    /// the pages that have been touched take memory.
    pub stack_bytes: usize,
}

impl Metrics {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let queued_on = |processor: &Processor| processor.queue.len() + usize::from(processor.queue.has_next());
        // Read first, and counted last, so that it is never the greater.
        let retakes = scheduler.stats.retakes.load(Acquire);
        Self {
            goroutines: scheduler.goroutines(),
            threads: scheduler.idle.threads(),
            idle_procs: scheduler.idle.state().idle_processors(),
            queues: scheduler.processors().take(scheduler.procs()).map(queued_on).collect(),
            global_queue: scheduler.queues.len(),
            spawned: scheduler.spawned(),
            steals: scheduler.sum(|processor| processor.steals.get()),
            handoffs: scheduler.stats.handoffs.load(Relaxed),
            retakes,
            parks: scheduler.sum(|processor| processor.parks.get()),
            stacks: scheduler.fibers.count(),
            stack_bytes: scheduler.fibers.bytes(),
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { goroutines, threads, idle_procs, queues, global_queue, spawned, .. } = self;
        write!(f, "goroutines={goroutines} threads={threads} idle_procs={idle_procs} queues={queues:?} ")?;
        let Self { steals, handoffs, retakes, parks, stacks, stack_bytes, .. } = self;
        write!(f, "global_queue={global_queue} spawned={spawned} steals={steals} handoffs={handoffs} ")?;
        write!(f, "retakes={retakes} parks={parks} stacks={stacks} stack_bytes={stack_bytes}")
    }
}

/// How many goroutines were in each [`State`]. See [`Handle::states`](crate::Handle::states).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct States {
    /// [`State::Idle`].
    pub idle: usize,
    /// [`State::Runnable`].
    pub runnable: usize,
    /// [`State::Running`].
    pub running: usize,
    /// [`State::Syscall`].
    pub syscall: usize,
    /// [`State::Waiting`].
    pub waiting: usize,
}

impl States {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let mut states = Self::default();
        for task in scheduler.live() {
            match with_kernels_view(&task, task.state()) {
                State::Idle => states.idle += 1,
                State::Runnable => states.runnable += 1,
                State::Running => states.running += 1,
                State::Syscall => states.syscall += 1,
                State::Waiting => states.waiting += 1,
                State::Dead => {}
            }
        }
        states
    }
}

impl fmt::Display for States {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { idle, runnable, running, syscall, waiting } = self;
        write!(f, "idle={idle} runnable={runnable} running={running} syscall={syscall} waiting={waiting}")
    }
}
