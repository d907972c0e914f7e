//! Fetches a suspended fiber into the cache before it is resumed.
//!
//! A switch touches a dozen lines on two pages, and each tells where the next one is. With thousands of fibers they
//! all miss the cache and the TLB, one after another. But the lines lie at the same distances from every fiber's header,
//! so they can be asked for together. Nothing here reads a fiber, so a stale address does no harm.

pub use super::arch::stack_pointer;

use super::super::{Fiber, Kind};
use crate::sys::cache::{LINE, prefetch};
use crate::sys::sync::CachePadded;
use crate::sys::{clock, parking, random};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Fewer fibers than this stay in the cache by themselves.
const MANY: usize = 768;
/// The lines of a stack that are fetched, counted from where it ended when the fiber parked. Those below are for the
/// registers that the switch has saved and for the next calls, and those above for the frames that it returns to.
const FRAME_LINES: std::ops::Range<isize> = -4..16;

static FIBERS: AtomicUsize = AtomicUsize::new(0);

/// Read at every wake-up, and seldom written.
static PLAN: CachePadded<Plan> =
    CachePadded::new(Plan { is_worthwhile: AtomicBool::new(false), offsets: [const { AtomicUsize::new(0) }; 8] });

struct Plan {
    is_worthwhile: AtomicBool,
    /// From a header to the words that a switch touches in its control block. The first is at the thread pointer.
    offsets: [AtomicUsize; 8],
}

/// The caller is `fiber`, and `local` is the scheduler's thread-local.
pub fn learn_offsets(fiber: &Fiber, local: *const ()) {
    if let Kind::Native(native) = &fiber.kind
        && PLAN.offsets[0].load(Relaxed) == 0
    {
        let locals = [local.addr(), parking::address(), clock::address(), random::address()];
        let words = native.control_block.switched_words().into_iter().chain(locals);
        for (offset, word) in PLAN.offsets.iter().zip(words) {
            offset.store(word.wrapping_sub(std::ptr::from_ref(fiber).addr()), Relaxed);
        }
    }
}

pub(super) fn count_fiber() {
    if FIBERS.fetch_add(1, Relaxed) == MANY {
        PLAN.is_worthwhile.store(true, Relaxed);
    }
}

pub(super) fn forget_fiber() {
    if FIBERS.fetch_sub(1, Relaxed) == MANY + 1 {
        PLAN.is_worthwhile.store(false, Relaxed);
    }
}

#[inline(always)]
pub fn is_worthwhile() -> bool {
    PLAN.is_worthwhile.load(Relaxed)
}

/// Fetches one line of each of the fiber's two pages.
#[inline(always)]
pub fn pages(header: usize) {
    prefetch(header);
    prefetch(header.wrapping_add(PLAN.offsets[0].load(Relaxed)));
}

/// Takes the address of the fiber, and its stack pointer when it parked.
#[inline(always)]
pub fn lines(header: usize, frame: usize) {
    prefetch(header);
    PLAN.offsets.iter().for_each(|offset| prefetch(header.wrapping_add(offset.load(Relaxed))));
    let depth = (header.wrapping_sub(frame) / LINE) as isize;
    (FRAME_LINES.start..FRAME_LINES.end.min(depth))
        .for_each(|line| prefetch(frame.wrapping_add_signed(line * LINE as isize)));
}
