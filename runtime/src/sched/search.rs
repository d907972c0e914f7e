//! An M at home: it looks for a goroutine, sees to its fiber, and sleeps when there is none.
//!
//! While another P switches quickly from one goroutine to the next, each of its pushes would wake a sleeper, only for
//! that to find nothing. So the last spinner then *keeps the watch*: it stays a spinner, which stops those wake-ups,
//! but naps between its looks. Work that it ought to have taken waits for the end of a nap, 200 µs at most.

use super::claim::Claim;
use super::idle::Sleeper;
use super::machine::Machine;
use super::record::{Refusal, Runnable};
use super::thief::{self, Look};
use super::{Work, running};
use crate::sys::clock::Spin;
use crate::sys::sync::pause;
use crate::sys::{self, clock};
use std::sync::Arc;
use std::time::Duration;

/// The naps of the watch double from the first to the second.
const NAP: (Duration, Duration) = (Duration::from_micros(20), Duration::from_micros(160));

/// An M's whole life. It starts as a spinner.
pub fn work(machine: &'static Machine, processor: usize) {
    let mut search = Search { machine, sleeper: Sleeper::for_this_thread(), is_spinning: true, spin: Spin::default() };
    // SAFETY: whoever started the thread took the P for it.
    let mut claim = Some(unsafe { machine.adopt(processor) });
    while let Some((held, runnable)) = search.find(claim) {
        execute(machine, Some(held), runnable);
        claim = machine.claim();
    }
}

/// Runs a goroutine, and whatever it switches to, until one comes home.
pub fn execute(machine: &'static Machine, mut claim: Option<Claim>, runnable: Runnable) {
    let scheduler = machine.scheduler();
    let fiber = match runnable.fiber() {
        Some(own) => own,
        None => {
            let size = runnable.stack_size();
            let mut cache =
                claim.as_mut().filter(|_| size == scheduler.stack_size).map(|claim| &mut claim.local().fibers);
            let cached = cache.as_mut().and_then(|cache| cache.take());
            match cached.map_or_else(|| scheduler.fibers.take(size, cache), Ok) {
                Ok(spare) => {
                    machine.handed.set(Some(runnable));
                    spare.0
                }
                Err(error) => {
                    drop(claim);
                    // Nobody may be joining it, and work must not vanish in silence.
                    sys::report(format_args!("{} could not start: {error}", *runnable));
                    // SAFETY: it has no fiber, so it has not started.
                    return unsafe { scheduler.refuse(runnable, Refusal::Failed(Box::new(error))) };
                }
            }
        }
    };
    std::mem::forget(claim);
    // SAFETY: the `Runnable` or the `Spare` was the right to resume the fiber, and this is the machine's home.
    unsafe {
        fiber.as_ref().wait_until_suspended();
        running::switch(machine, machine.home(), fiber.as_ref());
    }
}

struct Search {
    machine: &'static Machine,
    sleeper: Arc<Sleeper>,
    is_spinning: bool,
    spin: Spin,
}

impl Search {
    /// Returns `None` when the thread is to end.
    fn find(&mut self, claim: Option<Claim>) -> Option<(Claim, Runnable)> {
        let scheduler = self.machine.scheduler();
        let mut claim = match claim {
            Some(claim) => claim,
            None => self.get_up(scheduler.idle.report(scheduler, &self.sleeper)?),
        };
        loop {
            let found = self.machine.handed.take().or_else(|| claim.next()).or_else(|| claim.gather());
            if let Some(runnable) = found.or_else(|| self.spin(&mut claim)) {
                if std::mem::take(&mut self.is_spinning) {
                    scheduler.idle.stop_spinning(scheduler);
                }
                return Some((claim, runnable));
            }
            claim = self.rest(claim)?;
        }
    }

    fn spin(&mut self, claim: &mut Claim) -> Option<Runnable> {
        let scheduler = claim.scheduler();
        self.is_spinning = self.is_spinning || scheduler.idle.start_spinning();
        if !self.is_spinning {
            return None;
        }
        let mut now = clock::now();
        thief::begin(claim, now);
        let (end, mut nap) = (now + self.spin.0, NAP.0);
        loop {
            match thief::look(claim, now) {
                Look::Found(runnable) => return Some(runnable),
                Look::Exchange if now >= end && scheduler.idle.state().spinners() == 1 => {
                    claim.local().fibers.flush(&scheduler.fibers);
                    clock::park_until(scheduler.earliest_timer().min(now + nap));
                    nap = NAP.1.min(2 * nap);
                }
                Look::Exchange | Look::Nothing if now >= end => return None,
                _ => {}
            }
            let next_look = thief::next_look(claim);
            loop {
                if let Some(runnable) = claim.refill() {
                    return Some(runnable);
                }
                now = clock::now();
                if now >= next_look {
                    break;
                }
                pause(4);
            }
            if let Some(runnable) = claim.poll() {
                return Some(runnable);
            }
        }
    }

    fn rest(&mut self, mut claim: Claim) -> Option<Claim> {
        let (scheduler, processor) = (claim.scheduler(), claim.processor.index);
        claim.local().fibers.flush(&scheduler.fibers);
        self.machine.lease.end();
        drop(claim);

        let start = clock::now();
        let processor =
            scheduler.idle.rest(scheduler, &self.sleeper, processor, std::mem::take(&mut self.is_spinning))?;
        self.spin = self.spin.after(clock::now() - start);
        Some(self.get_up(processor))
    }

    fn get_up(&mut self, processor: usize) -> Claim {
        self.is_spinning = true;
        // SAFETY: the idle protocol has taken the P for this M.
        unsafe { self.machine.adopt(processor) }
    }
}
