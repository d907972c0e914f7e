//! The process's one table of futex waiters, and the monitor's sweeps of it. `futex` has the protocol.

use super::futex::{self, Shard, Sweep};
use crate::sched::Scheduler;
use crate::sched::shared::seams::Chore;
use crate::sys::clock;
use crate::sys::sync::{AtomicU32, CachePadded, Mutex};
use crate::sys::time::Time;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// The time between sweeps is the first after one that has woken someone, and doubles to the second.
const PERIOD: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));
/// The time between sweeps is at least this many times what a sweep takes.
const REST: u32 = 20;

static SHARDS: [CachePadded<Shard>; 256] = [const { CachePadded::new(Shard::new()) }; 256];
static IS_SWEEP_WANTED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn shard(word: *const AtomicU32) -> &'static Shard {
    &SHARDS[(futex::hash(word) >> 40) as usize % SHARDS.len()]
}

/// For a waker that cannot take the table's locks. A monitor that is awake sweeps at its next round.
pub fn ask_for_sweep() {
    IS_SWEEP_WANTED.store(true, Relaxed);
}

fn occupied() -> impl Iterator<Item = &'static Shard> {
    SHARDS.iter().map(|shard| &**shard).filter(|shard| shard.has_goroutines())
}

/// Returns whether it has found a wake-up that went only to the kernel.
fn sweep(which: Sweep) -> bool {
    occupied().filter(|shard| shard.sweep(which)).count() > 0
}

/// Each runtime's monitor has one.
pub struct Sweeper(Mutex<Schedule>);

struct Schedule {
    period: Duration,
    due: Time,
    earliest: Time,
}

impl Sweeper {
    pub fn new() -> Self {
        Self(Mutex::new(Schedule { period: PERIOD.1, due: clock::now() + PERIOD.1, earliest: Time(0) }))
    }
}

impl Chore for Sweeper {
    fn round(&self, _: &Scheduler, now: Time) {
        let mut schedule = self.0.lock();
        let is_wanted =
            now >= schedule.earliest && IS_SWEEP_WANTED.load(Relaxed) && IS_SWEEP_WANTED.swap(false, Relaxed);
        if !is_wanted && now < schedule.due {
            return;
        }
        let has_woken = sweep(if is_wanted { Sweep::AllLines } else { Sweep::QuietLines });
        schedule.period = if has_woken { PERIOD.0 } else { PERIOD.1.min(2 * schedule.period) };
        schedule.earliest = now + (REST * (clock::now() - now)).min(PERIOD.1);
        schedule.due = schedule.earliest.max(now + schedule.period);
    }

    fn before_sleep(&self, _: &Scheduler, _: Time, _: Time) -> Time {
        let schedule = self.0.lock();
        match occupied().next() {
            Some(_) if IS_SWEEP_WANTED.load(Relaxed) => schedule.earliest,
            Some(_) => schedule.due,
            None => Time::NEVER,
        }
    }

    fn catch_up(&self) {
        sweep(Sweep::Thorough);
    }
}
