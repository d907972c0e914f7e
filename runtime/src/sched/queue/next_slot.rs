//! A P's `runnext` slot, which only its owner fills and anyone may empty.
//!
//! The owner takes from it at nearly every switch, and a swap there would be a seventh of the switch's cost. So while no
//! thief has come, the owner uses a plain load and store, and the first thief pays to end that:
//!
//! ```text
//! the owner                          a thief
//! is_busy = true                     thieves += 1
//! light barrier                      heavy barrier
//! swap, unless thieves is zero       give up if is_busy; or else set SHARED, and swap
//! ```
//!
//! `SHARED` stays in `thieves`, so that later thieves need no barrier. The owner clears it now and then, when there are none.

use crate::sys::barrier;
use crate::sys::sync::{AtomicBool, AtomicPtr, AtomicU32, Backoff, Ordering::*, QUIET_STREAK};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic;

const SHARED: u32 = 1;
const THIEF: u32 = 2;

#[derive(Default)]
pub struct NextSlot {
    item: AtomicPtr<()>,
    thieves: AtomicU32,
    /// Only the owner writes these two. The count is of its swaps.
    is_busy: AtomicBool,
    swaps: atomic::AtomicU32,
}

impl NextSlot {
    #[inline]
    pub fn is_full(&self) -> bool {
        !self.item.load(Relaxed).is_null()
    }

    /// The address of what is there, or zero. It is good only for telling whether that has changed.
    #[inline]
    pub fn address(&self) -> usize {
        self.item.load(Relaxed).addr()
    }

    /// For the owner: puts `new` there, which may be null, and returns what was there.
    #[inline(always)]
    pub fn replace(&self, new: *mut ()) -> Option<NonNull<()>> {
        if !self.is_full() {
            if !new.is_null() {
                self.item.store(new, Release);
            }
            return None;
        }
        self.is_busy.store(true, Relaxed);
        barrier::light();
        let old = if self.thieves.load(Relaxed) == 0 {
            let old = self.item.load(Relaxed);
            self.item.store(new, Release);
            old
        } else {
            self.swap_shared(new)
        };
        self.is_busy.store(false, Release);
        NonNull::new(old)
    }

    #[inline(never)]
    fn swap_shared(&self, new: *mut ()) -> *mut () {
        let swaps = self.swaps.load(Relaxed).wrapping_add(1);
        self.swaps.store(swaps, Relaxed);
        let old = self.item.swap(new, Release);
        if swaps.is_multiple_of(QUIET_STREAK) {
            // Acquires the swaps of thieves that have come and gone.
            _ = self.thieves.compare_exchange(SHARED, 0, AcqRel, Relaxed);
        }
        old
    }

    /// For anyone. It may fail while the owner is using the slot.
    pub fn steal(&self) -> Option<NonNull<()>> {
        if !self.is_full() {
            return None;
        }
        let is_shared = self.thieves.fetch_add(THIEF, Acquire) & SHARED != 0 || {
            barrier::heavy();
            let is_free = !self.is_busy.load(Acquire);
            if is_free {
                self.thieves.fetch_or(SHARED, Release);
            } else {
                Backoff::default().wait();
            }
            is_free
        };
        // Acquires the item from `replace`.
        let stolen = is_shared.then(|| self.item.swap(null_mut(), Acquire));
        self.thieves.fetch_sub(THIEF, Release);
        stolen.and_then(NonNull::new)
    }
}
