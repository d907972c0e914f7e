//! How long to pause after finding a mutex held.
//!
//! Each time that a mutex passes from one processor to another, it costs a few cache misses. If its users do more work
//! than that between their turns, they gain by running side by side, and a caller should try again at once. If they do
//! less, one processor alone gets more done than two, and a caller should leave the other a long turn.
//!
//! A caller tells the two apart by counting how often the mutex is taken while it pauses. Such a *probe* must be
//! several cache misses long to show anything, so probes become rare while they find the mutex quiet.
//!
//! These counts are only hints. They order nothing, and a lost update does no harm.

use crate::sys::sync::pause;
use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

/// In steps of `pause`.
const SHORTEST: u32 = 2;
const PROBES: [u32; 4] = [64, 256, 1024, 4096];
/// A mutex is crowded if it is taken at least once in this many steps.
const CROWDED: u32 = 3;
const MOST_COLLISIONS_BETWEEN_PROBES: u8 = 63;

#[derive(PartialEq)]
pub enum Pause {
    Short,
    /// Another processor has had the mutex to itself for the longest pause there is.
    LongTurn,
}

pub struct Traffic {
    /// It wraps.
    takings: AtomicU16,
    collisions_until_probe: AtomicU8,
    /// It doubles with each probe that finds the mutex quiet.
    collisions_between_probes: AtomicU8,
}

impl Traffic {
    pub const fn new() -> Self {
        Self {
            takings: AtomicU16::new(0),
            collisions_until_probe: AtomicU8::new(0),
            collisions_between_probes: AtomicU8::new(0),
        }
    }

    #[inline]
    pub fn count(&self) {
        self.takings.store(self.takings.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Pauses before a caller's next attempt. `round` counts its earlier ones. Takings under a bias are not counted, so
    /// a mutex that becomes biased during a long pause is taken to be still crowded.
    pub fn pause(&self, round: u32, is_biased: impl Fn() -> bool) -> Pause {
        if round > 0 {
            pause(SHORTEST << round.min(4));
            return Pause::Short;
        }
        if let Some(left) = self.collisions_until_probe.load(Relaxed).checked_sub(1) {
            self.collisions_until_probe.store(left, Relaxed);
            pause(SHORTEST);
            return Pause::Short;
        }
        if !self.stays_crowded_for(PROBES[0]) {
            let gap = self.collisions_between_probes.load(Relaxed);
            self.collisions_until_probe.store(gap, Relaxed);
            self.collisions_between_probes.store(MOST_COLLISIONS_BETWEEN_PROBES.min(2 * gap + 1), Relaxed);
            return Pause::Short;
        }
        self.collisions_between_probes.store(0, Relaxed);
        let was_crowded = PROBES[1..].iter().all(|&steps| self.stays_crowded_for(steps) || is_biased());
        if was_crowded { Pause::LongTurn } else { Pause::Short }
    }

    fn stays_crowded_for(&self, steps: u32) -> bool {
        let before = self.takings.load(Relaxed);
        pause(steps);
        u32::from(self.takings.load(Relaxed).wrapping_sub(before)) > steps / CROWDED
    }
}
