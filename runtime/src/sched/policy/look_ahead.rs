//! Prefetching the goroutines that a P is to run next, while there are too many to stay in the cache.
//!
//! The processor stalls at a prefetch until it has walked the page tables, but it walks for several pages at once. So
//! pages are asked for in batches. Their lines are asked for just before their turn, since it tracks only a few dozen.

use crate::sched::goroutine::Whereabouts;
use crate::sched::shared::ProcessorGuard;
use crate::sys::time::Time;

/// How many goroutines of the ring have their pages fetched together, and how many at its front have all their lines.
const RING_BATCH: usize = 32;
const NEAR: usize = 3;
const TIMER_BATCH: usize = 16;

impl ProcessorGuard<'_> {
    /// The caller takes the oldest in the ring next.
    #[inline(never)]
    pub(super) fn prefetch_ring(&mut self) {
        let (ring, done) = (&self.processor().queue, &mut self.local().prefetched);
        let hints = |range| ring.hints(range).map(|(task, stack)| Whereabouts::from_parts(task, stack));
        if done.pages_in_ring < NEAR {
            let batch = hints(done.pages_in_ring..done.pages_in_ring + RING_BATCH);
            done.pages_in_ring += batch.len();
            batch.for_each(Whereabouts::prefetch_pages);
        }
        let near = hints(done.lines_in_ring..NEAR);
        done.lines_in_ring = (done.lines_in_ring + near.len()).saturating_sub(1);
        done.pages_in_ring = done.pages_in_ring.saturating_sub(1);
        near.for_each(Whereabouts::prefetch);
    }

    /// The caller fires the P's earliest timer next.
    pub(super) fn prefetch_timers(&mut self, now: Time) {
        let (timers, left) = (&self.processor().timers, &mut self.local().prefetched.in_timers);
        if *left == 0 {
            let mut batch = [Whereabouts::default(); TIMER_BATCH];
            let batch = timers.look_ahead(now, &mut batch, |alarm| Whereabouts::of(alarm.task()));
            *left = batch.len();
            batch.iter().copied().for_each(Whereabouts::prefetch_pages);
            batch.iter().copied().for_each(Whereabouts::prefetch);
        }
        *left = left.saturating_sub(1);
    }
}
