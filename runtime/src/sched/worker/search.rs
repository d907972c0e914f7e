//! How an M whose P has run dry spins, looking for work, before it sleeps.
//!
//! While another P switches quickly from one goroutine to the next, each of its pushes would wake a sleeping M, only for
//! that to find nothing. So the last spinner then stays a spinner, which stops those wake-ups, but naps between its
//! looks. Work that it ought to have taken waits for the end of a nap, 200 µs at most.
//!
//! A spinner yields its thread between looks. The thread that is to bring it work may be waiting for the same core: there
//! may be only one, and the kernel tends to wake a socket's other end on the writer's core. If yielding gives the core
//! to a thread that keeps it, the spinner does without for a while. Its core is then *crowded*: what it takes from a P
//! that switches quickly would only wait for that thread. So it leaves such a P its short ring and the sockets' events.

use crate::sched::goroutine::Runnable;
use crate::sched::idle::Work;
use crate::sched::policy::steal::Look;
use crate::sched::shared::{OwnedProcessor, ProcessorGuard, Worker};
use crate::sys::parker::{Parker, Spin};
use crate::sys::sync::pause;
use crate::sys::time::Time;
use crate::sys::{clock, kernel};
use std::time::Duration;

/// Naps double from the first to the second.
const NAP: (Duration, Duration) = (Duration::from_micros(20), Duration::from_micros(160));

/// A thread that has kept a spinner away for this long is not just answering it.
const HOGGED: Duration = Duration::from_millis(1);
/// For how many times that absence the core then counts as crowded. It starts at the first, since the kernel often wakes
/// a thread on its waker's core and soon moves it. It grows to the second while each hog follows closely on the last.
const CROWDED_FOR: (u32, u32) = (2, 200);
const CLOSELY: Duration = Duration::from_millis(20);

pub struct Search<'a> {
    worker: Worker<'a>,
    parker: &'a Parker,
    /// Whether the M counts as a spinner.
    is_spinning: bool,
    spin: Spin,
    next_yield: Time,
    crowded_for: u32,
}

impl<'a> Search<'a> {
    pub fn new(worker: Worker<'a>, parker: &'a Parker) -> Self {
        Self { worker, parker, is_spinning: false, spin: Spin::default(), next_yield: Time(0), crowded_for: 0 }
    }

    /// For a P from the idle lists, which have counted the M as a spinner.
    pub fn start_on(&mut self, processor: OwnedProcessor) -> ProcessorGuard<'a> {
        self.is_spinning = true;
        self.worker.adopt(processor)
    }

    pub fn stop(&mut self) {
        let scheduler = self.worker.scheduler();
        if self.pass_to_idle() {
            scheduler.idle.stop_spinning(scheduler);
        }
    }

    /// Returns whether the M counts as a spinner, which the caller has to end.
    pub fn pass_to_idle(&mut self) -> bool {
        std::mem::take(&mut self.is_spinning)
    }

    pub fn learn(&mut self, slept: Duration) {
        self.spin = self.spin.after(slept);
    }

    pub fn spin(&mut self, guard: &mut ProcessorGuard) -> Option<Runnable> {
        let scheduler = self.worker.scheduler();
        self.is_spinning = self.is_spinning || scheduler.idle.start_spinning();
        if !self.is_spinning {
            return None;
        }
        let mut now = clock::now();
        guard.begin_search(now);
        let (end, mut nap) = (now + self.spin.0, NAP.0);
        while !self.worker.must_release_processor() && !scheduler.is_finished() {
            let is_crowded = now < self.next_yield;
            let look = guard.look(now, is_crowded);
            let should_poll = !(is_crowded && matches!(look, Look::Exchange));
            match look {
                Look::Found(task) => return Some(task),
                Look::Exchange if now >= end && scheduler.idle.state().spinners() == 1 => {
                    guard.local().fibers.flush(&scheduler.fibers);
                    self.parker.park_precisely_until(scheduler.earliest_timer().min(now + nap));
                    nap = NAP.1.min(2 * nap);
                }
                Look::Exchange | Look::Nothing if now >= end => return None,
                _ => {}
            }
            let next_look = guard.next_look();
            loop {
                if !scheduler.queues.is_empty()
                    && let Some(task) = guard.pick()
                {
                    return Some(task);
                }
                pause(4);
                now = clock::now();
                if now >= next_look {
                    break;
                }
            }
            now = self.yield_thread(now);
            if should_poll && let Some(task) = guard.poll() {
                return Some(task);
            }
        }
        None
    }

    /// Returns the time afterwards.
    fn yield_thread(&mut self, now: Time) -> Time {
        if now < self.next_yield {
            return now;
        }
        kernel::yield_now();
        let away = clock::now() - now;
        if away > HOGGED {
            let grown = if now < self.next_yield + CLOSELY { 5 * self.crowded_for } else { 0 };
            self.crowded_for = grown.clamp(CROWDED_FOR.0, CROWDED_FOR.1);
            self.next_yield = now + away + self.crowded_for * away.min(4 * HOGGED);
        }
        now + away
    }
}
