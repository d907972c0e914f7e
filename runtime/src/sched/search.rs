//! An M at home: it looks for a goroutine, sees to its fiber, and sleeps when there is none.
//!
//! While another P switches quickly from one goroutine to the next, each of its pushes would wake a sleeper, only for
//! that to find nothing. So the last spinner then *keeps the watch*: it stays a spinner, which stops those wake-ups,
//! but naps between its looks. Work that it ought to have taken waits for the end of a nap, 200 µs at most.
//!
//! A spinner that waits for a socket yields its thread between looks. The kernel tends to wake the other end on the
//! writer's core, where it would otherwise wait for the spin to end. If that gives the core to a thread which keeps
//! it, the spinner does without for a while.

use super::claim::Claim;
use super::idle::{Call, Sleeper};
use super::machine::Machine;
use super::record::{Class, Refusal, Runnable};
use super::thief::{self, Look};
use super::{Work, running};
use crate::sys::clock::Spin;
use crate::sys::sync::pause;
use crate::sys::{self, clock, time::Time};
use std::sync::Arc;
use std::time::Duration;

/// The naps of the watch double from the first to the second.
const NAP: (Duration, Duration) = (Duration::from_micros(20), Duration::from_micros(160));

/// A thread that has kept a spinner away for this long is not just answering it.
const HOGGED: Duration = Duration::from_millis(1);

#[derive(PartialEq)]
pub enum Exit {
    /// It no longer counts as an M.
    Dismissed,
    /// The caller of `run` has its thread back.
    Recalled,
}

/// An M's whole life. It starts as a spinner, if whoever started it has taken a P for it.
pub fn work(machine: &'static Machine, processor: Option<usize>) -> Exit {
    let sleeper = Sleeper::for_this_thread(machine.index);
    let mut search = Search { machine, sleeper, is_spinning: false, spin: Spin::default(), next_courtesy: Time(0) };
    let mut claim = processor.map(|processor| search.get_up(processor));
    if let Some(main) = machine.handed.take() {
        search.stop_spinning();
        execute(machine, claim, main);
        claim = machine.claim();
    }
    loop {
        match search.find(claim) {
            Ok((held, runnable)) => execute(machine, Some(held), runnable),
            Err(Call::Berth) if !machine.serve_berth() => {}
            Err(Call::Berth) => return Exit::Recalled,
            Err(_) => return Exit::Dismissed,
        }
        claim = machine.claim();
    }
}

/// Runs a goroutine, and whatever it switches to, until one comes home. Only the machine's home may call it.
pub fn execute(machine: &'static Machine, mut claim: Option<Claim>, runnable: Runnable) {
    let scheduler = machine.scheduler();
    machine.trace_departure(&runnable);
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
                    machine.trace_homecoming();
                    drop(claim);
                    // Nobody may be joining it, and work must not vanish in silence.
                    sys::report(format_args!("{} could not start: {error}", *runnable));
                    if runnable.class.is(Class::BOUND) {
                        machine.evict(&runnable);
                    }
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
    machine.trace_homecoming();
}

struct Search {
    machine: &'static Machine,
    sleeper: Arc<Sleeper>,
    is_spinning: bool,
    spin: Spin,
    /// When it may yield its thread again.
    next_courtesy: Time,
}

impl Search {
    /// The error is what the M is to do instead.
    fn find(&mut self, mut held: Option<Claim>) -> Result<(Claim, Runnable), Call> {
        let (machine, scheduler) = (self.machine, self.machine.scheduler());
        loop {
            if let Some(claim) = &mut held
                && !machine.must_let_go()
                && let found = machine.handed.take().or_else(|| claim.next()).or_else(|| claim.gather())
                && let Some(runnable) = found.or_else(|| self.spin(claim))
            {
                self.stop_spinning();
                return Ok((held.expect("just used"), runnable));
            }
            machine.handed.take().into_iter().for_each(|runnable| scheduler.inject(runnable));
            let call = match held {
                Some(claim) => self.rest(claim),
                None => scheduler.idle.report(scheduler, &self.sleeper, || machine.berth.is_wanted()),
            };
            let Call::Spin(processor) = call else { return Err(call) };
            held = Some(self.get_up(processor));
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
        while !self.machine.must_let_go() && !scheduler.is_finished() {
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
                if let Some(runnable) = claim.take_shared() {
                    return Some(runnable);
                }
                now = clock::now();
                if now >= next_look {
                    break;
                }
                pause(4);
            }
            if scheduler.has_descriptors() && now >= self.next_courtesy {
                std::thread::yield_now();
                let away = clock::now() - now;
                self.next_courtesy = if away > HOGGED { now + 200 * away.min(4 * HOGGED) } else { now };
                now = now + away;
            }
            if let Some(runnable) = claim.poll() {
                return Some(runnable);
            }
        }
        None
    }

    fn stop_spinning(&mut self) {
        let scheduler = self.machine.scheduler();
        if std::mem::take(&mut self.is_spinning) {
            scheduler.idle.stop_spinning(scheduler);
        }
    }

    fn rest(&mut self, claim: Claim) -> Call {
        let (scheduler, start) = (claim.scheduler(), clock::now());
        claim.processor.parks.add_one();
        let given_up = (claim.let_go(), std::mem::take(&mut self.is_spinning));
        let call = scheduler.idle.rest(scheduler, &self.sleeper, given_up, || self.machine.berth.is_wanted());
        self.spin = self.spin.after(scheduler.wind_clock() - start);
        call
    }

    fn get_up(&mut self, processor: usize) -> Claim {
        self.is_spinning = true;
        // SAFETY: the idle protocol has taken the P for this M.
        unsafe { self.machine.adopt(processor) }
    }
}
