//! What is worth stealing.
//!
//! Goroutines that exchange values every few hundred nanoseconds run several times faster on one P than on two,
//! where each message is a cache miss. Go steals whatever it sees, and pays that. Here a thief takes half a ring that
//! is long, or that holds a goroutine which has waited since the thief's last look; and it takes `runnext` if that P
//! has not switched since. The time between looks is therefore how long a goroutine must wait before it is moved. It
//! is short while thefts keep the thief usefully busy, and grows while they do not.
//!
//! Goroutines that crowd one channel also wait their turn, and moving them only makes the Ps fight for it. A thief
//! that has lost much of its time so becomes *shy*, and leaves the short rings of quickly switching Ps alone.
//!
//! All that would never part a few quick goroutines that have nothing to do with each other. So now and then a thief
//! steals from a short ring anyway, as a trial, and tries less often each time that it soon runs dry.

use super::claim::Claim;
use super::record::Runnable;
use crate::sys::sync::RING_SLOTS;
use crate::sys::{self, time::Time};
use std::time::Duration;

const LONG_RING: usize = RING_SLOTS / 4;
const LOOK_INTERVAL: (Duration, Duration) = (Duration::from_micros(4), Duration::from_micros(32));
/// Goroutines that run for less than this between switches are quick.
const QUICK: Duration = Duration::from_micros(16);
const TRIAL_INTERVAL: (Duration, Duration) = (Duration::from_micros(250), Duration::from_millis(32));

/// A P's memory of its searches.
pub struct Thief {
    /// By P, at the last look.
    seen: Vec<Seen>,
    last_look: Time,
    look_interval: Duration,
    last_theft: Option<Time>,
    is_shy: bool,
    next_trial: Time,
    trial_interval: Duration,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    switches: u64,
    ring_mark: u64,
}

impl Default for Thief {
    fn default() -> Self {
        Self {
            seen: Vec::new(),
            last_look: Time(0),
            look_interval: LOOK_INTERVAL.0,
            last_theft: None,
            is_shy: false,
            next_trial: Time(0),
            trial_interval: TRIAL_INTERVAL.0,
        }
    }
}

pub enum Look {
    Found(Runnable),
    /// Some P has been switching quickly.
    Exchange,
    Nothing,
    /// The last look was too recent to compare with.
    TooSoonToTell,
}

/// The P has run dry, which shows what its last theft was worth.
pub fn begin(claim: &mut Claim, now: Time) {
    let contention = claim.machine.contention.get();
    let thief = &mut claim.local().thief;
    let Some(then) = thief.last_theft.take() else { return };
    let busy = now - then;
    thief.is_shy = contention > busy / 16;
    thief.look_interval = match thief.is_shy || busy < LOOK_INTERVAL.0 {
        true => LOOK_INTERVAL.1.min(2 * thief.look_interval),
        false => LOOK_INTERVAL.0.max(thief.look_interval / 2),
    };
    thief.trial_interval =
        if busy > TRIAL_INTERVAL.1 { TRIAL_INTERVAL.0 } else { TRIAL_INTERVAL.1.min(2 * thief.trial_interval) };
    thief.next_trial = now + thief.trial_interval;
}

fn is_quick(switches: u64, within: Duration) -> bool {
    u128::from(switches) * QUICK.as_nanos() > within.as_nanos()
}

pub fn next_look(claim: &mut Claim) -> Time {
    let thief = &claim.local().thief;
    thief.last_look + thief.look_interval
}

/// One round over all Ps, from a random start.
pub fn look(claim: &mut Claim, now: Time) -> Look {
    let (processors, own) = (&claim.scheduler().processors, claim.processor);
    let is_due = now >= next_look(claim);
    let thief = &mut claim.local().thief;
    let (since, is_trial, is_shy) = (now - thief.last_look, now >= thief.next_trial, thief.is_shy);
    if is_due {
        thief.last_look = now;
    }
    let mut verdict = if is_due { Look::Nothing } else { Look::TooSoonToTell };
    let count = processors.count();
    thief.seen.resize(count, Seen::default());
    let first = sys::random_below(count);
    for victim in (first..count).chain(0..first).filter_map(|index| processors.get(index)) {
        if let Some(runnable) = claim.fire_timers(victim, now) {
            return Look::Found(runnable);
        }
        if victim.index == own.index {
            continue;
        }
        let (mut ring_waits, mut runnext_waits) = (is_trial || victim.queue.len() >= LONG_RING, false);
        if is_due {
            let seen = Seen { switches: victim.switches.get(), ring_mark: victim.queue.mark() };
            let last = std::mem::replace(&mut claim.local().thief.seen[victim.index], seen);
            let is_exchange = is_quick(seen.switches - last.switches, since);
            ring_waits |= victim.queue.has_older_than(last.ring_mark) && !(is_shy && is_exchange);
            runnext_waits = seen.switches == last.switches;
            if is_exchange {
                verdict = Look::Exchange;
            }
        }
        let from_ring = ring_waits.then(|| claim.queue().steal_half(&victim.queue)).flatten();
        if let Some(stolen) = from_ring.or_else(|| runnext_waits.then(|| victim.queue.take_next()).flatten()) {
            claim.note_steal(victim.index);
            claim.machine.contention.take();
            claim.local().thief.last_theft = Some(now);
            return Look::Found(stolen);
        }
    }
    verdict
}
