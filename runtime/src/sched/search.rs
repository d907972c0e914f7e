//! An M at home: it looks for a goroutine, sees to its fiber, and sleeps when there is none.

use super::claim::Claim;
use super::idle::{Sleeper, Woken};
use super::machine::Machine;
use super::record::{Refusal, Runnable};
use super::running;
use crate::sys::sync::pause;
use crate::sys::time::Time;
use crate::sys::{self, clock};
use std::sync::Arc;
use std::time::Duration;

/// The time between two looks at the other Ps. Each look costs the victim a cache miss, and a goroutine in `runnext`
/// is left alone unless its P has not switched since the last look.
const LOOK_INTERVAL: Duration = Duration::from_micros(2);
/// The longest search, which is about what a sleep and a wake-up cost.
const LONGEST_SEARCH: Duration = Duration::from_micros(64);
/// The watch's period doubles from the first to the second while it finds nothing.
const WATCH: (Duration, Duration) = (Duration::from_micros(20), Duration::from_micros(160));

/// An M's whole life. It starts as a spinner.
pub fn work(machine: &'static Machine, processor: usize) {
    let mut search = Search {
        machine,
        sleeper: Sleeper::for_this_thread(),
        is_spinning: true,
        is_on_watch: false,
        patience: LONGEST_SEARCH,
        watch_period: WATCH.0,
    };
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
    let fiber = match runnable.fiber.get() {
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
                    return unsafe { scheduler.refuse(runnable, Refusal::NoStack(Box::new(error))) };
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
    /// Woken by its own alarm, and not because someone has seen work.
    is_on_watch: bool,
    /// How long to spin. It grows when work comes soon after giving up, and shrinks when it does not.
    patience: Duration,
    watch_period: Duration,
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
            let mut is_traffic = false;
            let found = self.machine.handed.take().or_else(|| claim.next()).or_else(|| claim.fire_own_timers());
            if let Some(runnable) = found.or_else(|| self.spin(&mut claim, &mut is_traffic)) {
                if std::mem::take(&mut self.is_spinning) {
                    scheduler.idle.stop_spinning(scheduler);
                }
                (self.is_on_watch, self.watch_period) = (false, WATCH.0);
                return Some((claim, runnable));
            }
            claim = self.rest(claim, is_traffic)?;
        }
    }

    fn spin(&mut self, claim: &mut Claim, is_traffic: &mut bool) -> Option<Runnable> {
        self.is_spinning = self.is_spinning || claim.scheduler().idle.start_spinning();
        if !self.is_spinning {
            return None;
        }
        let mut now = clock::now();
        let end = now + if self.is_on_watch { LOOK_INTERVAL } else { self.patience };
        loop {
            if let Some(runnable) = look_at_others(claim, now, is_traffic) {
                return Some(runnable);
            }
            if now >= end {
                return None;
            }
            let next_look = now + LOOK_INTERVAL;
            while now < next_look {
                if let Some(runnable) = claim.refill() {
                    return Some(runnable);
                }
                pause(4);
                now = clock::now();
            }
        }
    }

    fn rest(&mut self, mut claim: Claim, is_traffic: bool) -> Option<Claim> {
        let (scheduler, processor) = (claim.scheduler(), claim.processor.index);
        claim.local().fibers.flush(&scheduler.fibers);
        self.machine.lease.end();
        drop(claim);

        let start = clock::now();
        // The watch stands down once a whole period has passed without a switch on any P.
        let watch = (is_traffic || !self.is_on_watch).then_some(start + self.watch_period);
        self.watch_period = (2 * self.watch_period).min(WATCH.1);
        let was_spinning = std::mem::take(&mut self.is_spinning);
        let woken = scheduler.idle.rest(scheduler, &self.sleeper, processor, was_spinning, watch)?;
        let was_short = clock::now() - start < 2 * LONGEST_SEARCH;
        self.patience =
            if was_short && !woken.by_alarm { LONGEST_SEARCH } else { LOOK_INTERVAL.max(self.patience / 2) };
        Some(self.get_up(woken))
    }

    fn get_up(&mut self, woken: Woken) -> Claim {
        (self.is_spinning, self.is_on_watch) = (true, woken.by_alarm);
        // SAFETY: the idle protocol has taken the P for this M.
        unsafe { self.machine.adopt(woken.processor) }
    }
}

/// One round over all Ps, from a random start. Sets `is_traffic` if any other has switched since the last round.
fn look_at_others(claim: &mut Claim, now: Time, is_traffic: &mut bool) -> Option<Runnable> {
    let (processors, own) = (&claim.scheduler().processors, claim.processor);
    claim.local().seen.resize(processors.len(), 0);
    let (before, after) = processors.split_at(sys::random_below(processors.len()));
    after.iter().chain(before).find_map(|victim| {
        if let Some(runnable) = claim.fire_timers(victim, now) {
            return Some(runnable);
        }
        if victim.index == own.index {
            return None;
        }
        let switches = victim.switches.get();
        let has_switched = std::mem::replace(&mut claim.local().seen[victim.index], switches) != switches;
        *is_traffic |= has_switched;
        let stolen = claim.queue().steal_half(&victim.queue);
        let stolen = stolen.or_else(|| if has_switched { None } else { victim.queue.take_next() })?;
        own.steals.add_one();
        Some(stolen)
    })
}
