//! The way out when every permitted thread is stuck.
//!
//! At `max_threads`, work queues. But the goroutine that holds the lock which all those threads wait for may be in a
//! queue too. So once nothing has moved for a second, each runnable goroutine that has *started* gets a thread of its
//! own, beyond the limit and without a P, until it next waits. Unstarted ones can hold nothing, and are set aside.
//!
//! While some threads do move, they may never run dry and steal. So the work of Ps that have no thread goes to the
//! global queue, which every thread looks at. So does that of Ps which have been retired.

use super::global_queue::Batch;
use super::processor::Processor;
use super::record::Runnable;
use super::run_queue::RunQueue;
use super::{Priority, Scheduler, Work, machines, monitor, search};
use crate::sys::time::Time;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;

const STANDSTILL: Duration = Duration::from_secs(1);
/// Threads to start in one round of the monitor.
const BURST: usize = 8;

pub struct Rescue {
    /// While threads have run out: all Ps' switches, and since when both have stood. The monitor may sleep otherwise.
    progress: Option<(u64, Time)>,
    started: VecDeque<Runnable>,
    unstarted: Vec<Runnable>,
}

impl Rescue {
    pub fn new() -> Self {
        Self { progress: None, started: VecDeque::new(), unstarted: Vec::new() }
    }

    pub fn round(&mut self, scheduler: &Scheduler, now: Time) {
        let is_starved = scheduler.idle.state().is_starved();
        if is_starved || scheduler.idle.is_retired(scheduler.processors.count() - 1) {
            let is_stranded = |processor: &&Processor| {
                (is_starved || scheduler.idle.is_retired(processor.index)) && monitor::holder(processor).is_none()
            };
            let mut stranded = Vec::new();
            take_work(scheduler, scheduler.processors().filter(is_stranded), now, |runnable| stranded.push(runnable));
            if !stranded.is_empty() {
                scheduler.inject_all(Batch::many(stranded));
            }
        }
        let switches = scheduler.sum(|processor| processor.switches.get());
        let is_starved = scheduler.idle.state().is_starved();
        let Some((_, since)) = self.progress.filter(|&(seen, _)| is_starved && seen == switches) else {
            self.progress = is_starved.then_some((switches, now));
            return self.give_back(scheduler);
        };
        if now - since >= STANDSTILL && !scheduler.idle.forfeit_seat(scheduler) {
            self.gather(scheduler, now);
            for _ in 0..BURST.min(self.started.len()) {
                self.launch(scheduler);
            }
        }
    }

    pub fn holds_any(&self) -> bool {
        !self.started.is_empty() || !self.unstarted.is_empty()
    }

    fn give_back(&mut self, scheduler: &Scheduler) {
        self.started.drain(..).chain(std::mem::take(&mut self.unstarted)).for_each(|held| scheduler.inject(held));
    }

    fn gather(&mut self, scheduler: &Scheduler, now: Time) {
        let mut sort = |runnable: Runnable| match runnable.fiber() {
            Some(_) => self.started.push_back(runnable),
            None => self.unstarted.push(runnable),
        };
        take_work(scheduler, scheduler.processors(), now, &mut sort);
        std::iter::from_fn(|| scheduler.global.pop()).flatten().for_each(&mut sort);
        for priority in [Priority::High, Priority::Low] {
            std::iter::from_fn(|| scheduler.lanes.pop(priority)).for_each(&mut sort);
        }
    }

    fn launch(&mut self, scheduler: &Scheduler) {
        let (give, take) = mpsc::channel();
        let extras = &scheduler.counts.extra_machines;
        extras.fetch_add(1, SeqCst);
        let has_started = machines::start(scheduler, move |machine| {
            machine.is_extra.set(true);
            take.iter().for_each(|runnable| search::execute(machine, None, runnable));
            machine.is_extra.set(false);
            // The goroutine may have left a timer that no sentry knows of, or have been the last.
            let scheduler = machine.scheduler();
            scheduler.idle.wake_one(scheduler);
            scheduler.counts.extra_machines.fetch_sub(1, SeqCst);
            scheduler.wake_monitor();
        });
        extras.fetch_sub((!has_started).into(), SeqCst);
        if let Some(runnable) = self.started.pop_front_if(|_| has_started) {
            give.send(runnable).expect("the thread waits for this");
        }
    }
}

/// Empties the Ps' queues, and fires their timers.
fn take_work<'a>(
    scheduler: &Scheduler,
    processors: impl Iterator<Item = &'a Processor>,
    now: Time,
    mut each: impl FnMut(Runnable),
) {
    let loot = RunQueue::new();
    // SAFETY: the queue is this function's.
    let mut thief = unsafe { loot.owner() };
    for processor in processors {
        let queue = &processor.queue;
        std::iter::from_fn(|| thief.pop().or_else(|| thief.steal_half(queue))).for_each(&mut each);
        queue.take_next().into_iter().for_each(&mut each);
        processor.timers.time_out(now).filter_map(|wakeup| wakeup.keep_for(scheduler)).for_each(&mut each);
    }
}
