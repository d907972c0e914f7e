//! The way out when every permitted thread is stuck.
//!
//! At `max_threads`, work queues. But the goroutine that all those threads wait for may be in a queue too. So once
//! nothing has moved for a second, the monitor adds *extra* threads, one at a time and only while those that it has added
//! are stuck as well. It adds `max_threads` of them at most. An extra thread takes no P: it runs queued goroutines, each
//! until it waits, and ends when there are none. Goroutines that have started go first, since only they can hold a lock,
//! and the last extra thread is kept for them.
//!
//! While some threads do move, they may never run dry and steal. So the work of Ps that have no thread goes to the shared
//! queues, which every thread looks at. So does that of Ps which have been retired.

use crate::sched::goroutine::Runnable;
use crate::sched::idle::Work;
use crate::sched::policy::Arrival;
use crate::sched::policy::pick::SLICE;
use crate::sched::queue::global_queue::Batch;
use crate::sched::queue::run_queue::RunQueue;
use crate::sched::queue::shared_queues::Queue;
use crate::sched::shared::{Processor, Role, Scheduler, Worker};
use crate::sched::worker::{run_loop, threads};
use crate::sys::{self, clock, kernel, time::Time};
use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const STANDSTILL: Duration = Duration::from_secs(1);
/// How long the extra threads must have been stuck before another is added.
const STUCK: Duration = Duration::from_micros(500);
const STARTED: [Queue; 4] = [Queue::High, Queue::Woken, Queue::Preempted, Queue::Low];

#[derive(Default)]
pub struct Rescue {
    /// While threads have run out: all Ps' switches, and since when both have stood.
    standstill: Option<(u64, Time)>,
    has_sorted: bool,
    /// How many goroutines extra threads have taken, and how many they are to have taken by when.
    taken: Arc<AtomicU64>,
    expected: (u64, Time),
    has_reported: bool,
}

impl Rescue {
    /// `thread_error` is why a thread could not be started in this round.
    pub fn round(&mut self, scheduler: &Scheduler, now: Time, thread_error: Option<io::Error>) {
        let is_starved = scheduler.idle.state().is_starved();
        for processor in scheduler.processors() {
            if (is_starved || scheduler.idle.is_retired(processor.index)) && scheduler.holder(processor).is_none() {
                share_work(scheduler, processor, now);
            }
        }
        let switches = scheduler.sum(|processor| processor.switches.get());
        let Some((_, since)) = self.standstill.filter(|&(seen, _)| is_starved && seen == switches) else {
            (self.standstill, self.has_sorted) = (is_starved.then_some((switches, now)), false);
            return;
        };
        if now - since < STANDSTILL || scheduler.idle.let_reservation_lapse(scheduler) || scheduler.queues.is_empty() {
            return;
        }
        if !std::mem::replace(&mut self.has_reported, true) {
            report(scheduler, thread_error);
        }
        if !std::mem::replace(&mut self.has_sorted, true) {
            put_started_first(scheduler);
        }
        self.add_thread_if_stuck(scheduler, now);
    }

    fn add_thread_if_stuck(&mut self, scheduler: &Scheduler, now: Time) {
        let (extras, taken) = (&scheduler.stats.extra_threads, self.taken.load(Relaxed));
        let (count, most) = (extras.load(SeqCst), scheduler.idle.max_threads);
        if taken > self.expected.0 {
            self.expected = (taken, now + STUCK);
        }
        let may_start_goroutines = count + 1 < most || most == 1;
        let is_stuck = count == 0 || taken == self.expected.0 && now >= self.expected.1;
        let has_work = may_start_goroutines || STARTED.into_iter().any(|queue| scheduler.queues.has(queue));
        if !is_stuck || count == most || !has_work {
            return;
        }
        extras.fetch_add(1, SeqCst);
        let counter = self.taken.clone();
        match threads::start(scheduler, move |worker| run_extra(worker, may_start_goroutines, &counter)) {
            Ok(()) => self.expected = (taken + 1, now + STUCK),
            Err(_) => _ = extras.fetch_sub(1, SeqCst),
        }
    }
}

fn run_extra(worker: Worker, may_start_goroutines: bool, taken: &AtomicU64) {
    let (scheduler, queues) = (worker.scheduler(), &worker.scheduler().queues);
    let take_unstarted = || may_start_goroutines.then(|| take_from_global(scheduler))?;
    worker.own().role.set(Role::Extra);
    loop {
        let task = STARTED.into_iter().find_map(|queue| queues.pop(queue)).or_else(take_unstarted);
        taken.fetch_add(1, Relaxed);
        let Some(task) = task else { break };
        worker.run(None, task);
        if !scheduler.idle.state().is_starved() || worker.pinned.needs_machine() || worker.own().is_tainted.get() {
            break;
        }
    }
    worker.own().role.set(Role::Pooled);
    // A goroutine may have left a timer that no timer waiter knows of, or have been the last.
    scheduler.idle.wake_one(scheduler);
    // A goroutine may have locked this very thread. The deadlock check must then never find the thread in neither count.
    let stays = worker.pinned.needs_machine();
    if stays {
        scheduler.idle.join();
    }
    scheduler.stats.extra_threads.fetch_sub(1, SeqCst);
    scheduler.wake_monitor();
    if stays {
        run_loop::run(worker, None, None);
    }
}

/// Starts up to `most` threads within the limit, which each run a queued goroutine without waiting for a P. Returns how
/// many.
pub fn start_on_threads(scheduler: &Scheduler, most: usize, now: Time) -> usize {
    scheduler.processors().for_each(|processor| share_work(scheduler, processor, now));
    let room = scheduler.idle.max_threads.saturating_sub(scheduler.idle.threads());
    let tasks = Vec::from_iter(std::iter::from_fn(|| take_from_global(scheduler)).take(most.min(room)));
    // The goroutines wait until all have threads and stacks, or the first would leave no time to make the rest.
    scheduler.stock_fibers(tasks.len());
    let (gate, mut started) = (Arc::new((AtomicUsize::new(0), OnceLock::new())), 0);
    for task in tasks {
        let gate = gate.clone();
        scheduler.idle.join();
        let run = move |worker: Worker, task| {
            gate.0.fetch_add(1, Relaxed);
            gate.1.wait();
            run_loop::run(worker, None, Some(task));
        };
        match threads::start_with(scheduler, task, run) {
            Ok(()) => started += 1,
            Err((task, _)) => {
                scheduler.idle.leave(scheduler);
                scheduler.enqueue(task, Arrival::Spawned);
            }
        }
    }
    let limit = clock::now() + 25 * SLICE;
    while gate.0.load(Relaxed) < started && clock::now() < limit {
        kernel::sleep(STUCK);
    }
    gate.1.get_or_init(|| ());
    started
}

fn take_from_global(scheduler: &Scheduler) -> Option<Runnable> {
    let mut batch = scheduler.queues.global.pop()?;
    let first = batch.next();
    scheduler.push_global(batch);
    first
}

/// Moves a P's goroutines, and those whose timers are due, to the shared queues.
fn share_work(scheduler: &Scheduler, processor: &Processor, now: Time) {
    scheduler.fire_timers(processor, now);
    if processor.queue.is_empty() {
        return;
    }
    let mut stolen = RunQueue::new();
    let mut thief = stolen.owner_mut();
    let ring = std::iter::from_fn(|| thief.pop().or_else(|| thief.steal_half(&processor.queue)));
    scheduler.push_global(Batch::many(ring.chain(processor.queue.steal_next()).collect()));
}

fn put_started_first(scheduler: &Scheduler) {
    let all = std::iter::from_fn(|| scheduler.queues.global.pop()).flatten();
    let (started, unstarted): (Vec<Runnable>, _) = all.partition(|task| task.has_started());
    for task in started {
        scheduler.enqueue(task, Arrival::Preempted);
    }
    for task in unstarted {
        scheduler.enqueue(task, Arrival::Spawned);
    }
}

fn report(scheduler: &Scheduler, thread_error: Option<io::Error>) {
    let (name, most) = (&scheduler.name, scheduler.idle.max_threads);
    let what = format!("every thread of the runtime {name:?} has been stuck for a second, and goroutines wait");
    match thread_error {
        Some(error) => sys::report(format_args!("{what} for one: {error}")),
        None => sys::report(format_args!(
            "{what}. It adds threads beyond max_threads ({most}), one at a time, up to {}, and keeps the last for \
             goroutines that have started. If those get stuck too, the goroutines wait until one comes back",
            most.saturating_mul(2)
        )),
    }
}
