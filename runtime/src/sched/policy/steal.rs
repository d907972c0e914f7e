//! What is worth stealing.
//!
//! Goroutines that exchange values every few hundred nanoseconds run several times faster on one P than on two,
//! where each message is a cache miss. Go steals whatever it sees, and pays that. Here a thief takes half a ring that
//! is long, or that holds a goroutine which has waited since the thief's last look; and it takes `runnext` if that P
//! has not switched since. The time between looks is therefore how long a goroutine must wait before it is moved. It
//! is short while steals keep the thief usefully busy, and grows while they do not.
//!
//! Goroutines that crowd one channel also wait their turn, and moving them only makes the Ps fight for it. A thief
//! that has lost much of its time so *backs off*: it leaves the short rings of quickly switching Ps alone.
//!
//! All that would never part a few quick goroutines that have nothing to do with each other. So now and then a thief
//! steals from a short ring anyway, as a trial, and tries less often each time that it soon runs dry.

use crate::sched::goroutine::Runnable;
use crate::sched::shared::seams::Event;
use crate::sched::shared::{Processor, ProcessorGuard, Sighting};
use crate::sys::sync::RING_SLOTS;
use crate::sys::{self, time::Time};
use std::time::Duration;

const LONG_RING: usize = RING_SLOTS / 4;
/// The least and the most of each.
const LOOK_INTERVAL: (Duration, Duration) = (Duration::from_micros(1), Duration::from_micros(32));
const TRIAL_INTERVAL: (Duration, Duration) = (Duration::from_micros(250), Duration::from_millis(32));
/// A steal that keeps the thief busy for less than this is wasted. Each look costs the other Ps a cache miss, so those
/// that find nothing also slow down to this interval.
const WORTH_A_STEAL: Duration = Duration::from_micros(4);
/// Goroutines that run for less than this between switches are quick.
const QUICK: Duration = Duration::from_micros(16);

pub enum Look {
    Found(Runnable),
    /// Some P has been switching quickly.
    Exchange,
    Nothing,
    /// The last look was too recent to compare with.
    TooSoonToTell,
}

impl ProcessorGuard<'_> {
    /// The P has run dry, which shows what its last steal was worth.
    pub fn begin_search(&mut self, now: Time) {
        let contention = self.worker().own().contention.get();
        let state = &mut self.local().steal;
        if let Some(then) = state.last_steal.take() {
            let busy = now - then;
            state.is_backing_off = contention > busy / 16;
            let was_wasted = state.is_backing_off || busy < WORTH_A_STEAL;
            state.look_interval = if was_wasted { 2 * state.look_interval } else { state.look_interval / 2 };
            state.trial_interval = if busy > TRIAL_INTERVAL.1 { Duration::ZERO } else { 2 * state.trial_interval };
            state.next_trial = now + state.trial_interval.clamp(TRIAL_INTERVAL.0, TRIAL_INTERVAL.1);
        }
        state.look_interval = state.look_interval.clamp(LOOK_INTERVAL.0, LOOK_INTERVAL.1);
        state.trial_interval = state.trial_interval.clamp(TRIAL_INTERVAL.0, TRIAL_INTERVAL.1);
    }

    pub fn next_look(&mut self) -> Time {
        let state = &self.local().steal;
        state.last_look + state.look_interval
    }

    /// One round over all Ps, from a random start. A thief whose core is crowded backs off, and makes no trials.
    pub fn look(&mut self, now: Time, is_crowded: bool) -> Look {
        let (scheduler, is_due) = (self.scheduler(), now >= self.next_look());
        let (state, count) = (&mut self.local().steal, scheduler.processor_count());
        let (since, is_trial, is_backing_off) = (now - state.last_look, now >= state.next_trial, state.is_backing_off);
        if is_due {
            state.last_look = now;
        }
        state.sightings.resize(count, Sighting::default());
        let mut verdict = if is_due { Look::Nothing } else { Look::TooSoonToTell };
        let first = sys::random_below(count);
        for victim in (first..count).chain(0..first).map(|index| scheduler.processor(index)) {
            if let Some(task) = self.take_timers(victim, now) {
                return Look::Found(task);
            }
            if victim.index == self.processor().index {
                continue;
            }
            let (mut ring_waits, mut runnext_waits) = (is_trial || victim.queue.len() >= LONG_RING, false);
            if is_due {
                let seen = Sighting { switches: victim.switches.get(), ring_mark: victim.queue.mark() };
                let last = std::mem::replace(&mut self.local().steal.sightings[victim.index], seen);
                let is_exchange = u128::from(seen.switches - last.switches) * QUICK.as_nanos() > since.as_nanos();
                ring_waits |= victim.queue.has_older_than(last.ring_mark) && !(is_backing_off && is_exchange);
                runnext_waits = seen.switches == last.switches;
                if is_exchange {
                    verdict = Look::Exchange;
                    ring_waits &= !is_crowded || victim.queue.len() >= LONG_RING;
                }
            }
            let from_ring = ring_waits.then(|| self.queue().steal_half(&victim.queue)).flatten();
            if let Some(stolen) = from_ring.or_else(|| runnext_waits.then(|| victim.queue.steal_next()).flatten()) {
                self.count_steal(victim);
                self.worker().own().contention.take();
                self.local().steal.last_steal = Some(now);
                return Look::Found(stolen);
            }
        }
        let interval = &mut self.local().steal.look_interval;
        if is_due && since < WORTH_A_STEAL && *interval < WORTH_A_STEAL {
            *interval *= 2;
        }
        verdict
    }

    /// Takes any P's due timers or steals from its ring, however briefly its goroutines have waited.
    pub(super) fn steal_any(&mut self, now: Time) -> Option<Runnable> {
        self.scheduler().processors().find_map(|victim| {
            let woken = self.take_timers(victim, now);
            woken.or_else(|| self.queue().steal_half(&victim.queue).inspect(|_| self.count_steal(victim)))
        })
    }

    fn count_steal(&self, victim: &Processor) {
        self.processor().steals.add_one();
        self.worker().emit(Event::Stole { victim: victim.index });
    }
}
