//! Recursion that forks and joins.
//!
//! In the ring's order it would go breadth first, and hold a stack for a good part of its whole tree. So one who waits
//! for the last goroutine in the ring *promotes* it to `runnext`. The tree is then walked depth first, on few stacks
//! that stay in the cache, while thieves take its oldest and largest parts.
//!
//! Each fair turn would start another of those parts. So while goroutines are being promoted, only one turn in a slice
//! is *full*, as beside any long computation. The others see only to timers and descriptors. Whom those wake
//! goes to the front of the ring, since each part that waits there may take a whole slice; unless the last who were
//! put there have yet to run, and so could be passed over for ever.

use super::claim::Claim;
use super::current;
use super::monitor::SLICE;
use super::record::{Record, Runnable};
use crate::sys::sync::RING_SLOTS;
use crate::sys::time::Time;
use std::time::Duration;

/// The slice while the global queue has work, but too little to be what a ring has shed.
const GLOBAL_SLICE: Duration = Duration::from_millis(1);

/// What a P knows of that.
#[derive(Default)]
pub struct Recursion {
    /// For how many more fair turns the last promotion counts. The monitor may ask for several in a row.
    turns_left: u8,
    last_full_turn: Time,
    /// The end of those who were last put in front.
    front_mark: Option<u64>,
}

/// The caller is about to wait for the goroutine at this address, or to end. That one may have ended. Nothing is
/// done unless the ring has at least `least`.
#[inline(always)]
pub fn promote(goroutine: *const Record, least: usize) {
    if let Some(machine) = current::machine()
        && machine.last_processor().queue.len() >= least
        && let Some(mut claim) = machine.claim()
        && let Some(runnable) = claim.queue().recall(goroutine.cast())
    {
        claim.push_next(runnable);
        claim.local().recursion.turns_left = 4;
    }
}

impl Claim {
    /// To be asked once in each fair turn.
    pub fn is_amid_recursion(&mut self) -> bool {
        let (processor, state) = (self.processor, &mut self.local().recursion);
        let is_behind = state.front_mark.take().is_some_and(|mark| processor.queue.has_older_than(mark));
        let has_promoted = state.turns_left > 0;
        state.turns_left = state.turns_left.saturating_sub(1);
        has_promoted && !is_behind
    }

    /// Ends a fair turn that has woken `first`, and all that is in the ring from `mark` on.
    pub fn next_amid_recursion(
        &mut self,
        mark: u64,
        first: Option<Runnable>,
        mut favourite: Option<Runnable>,
    ) -> Option<Runnable> {
        let (scheduler, now) = (self.scheduler(), self.scheduler().coarse_now());
        let slice = if (1..RING_SLOTS / 2).contains(&scheduler.global.len()) { GLOBAL_SLICE } else { SLICE };
        let is_full = now - self.local().recursion.last_full_turn >= slice;
        let after_those = if is_full { self.one_global() } else { favourite.take() };
        after_those.into_iter().for_each(|runnable| self.push_back(runnable));
        self.local().recursion.front_mark = Some(self.queue().bring_forward(mark));
        // While one was on its way, another M may have found the ring empty and gone to sleep.
        scheduler.idle.notify_local(scheduler);
        if is_full {
            self.local().recursion.last_full_turn = now;
            favourite.into_iter().for_each(|gives_way| self.push_back(gives_way));
        }
        first.or_else(|| self.next_in_line())
    }
}
