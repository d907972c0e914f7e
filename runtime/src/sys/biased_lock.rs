//! A spin lock that costs no atomic operation while only one thread uses it, as is so for most busy channels and
//! mutexes.
//!
//! After a long streak of uses from one [`Seat`], the lock is *biased* to it. From then on that seat only marks
//! itself busy. Anyone else takes the spin lock and revokes the bias:
//!
//! ```text
//! the favoured seat              anyone else, holding the spin lock
//! is_busy = true                 bias = null
//! light barrier                  heavy barrier
//! in, if the bias is still ours  wait until is_busy is false
//! ```
//!
//! The mark is in the seat and not in the lock, so that a seat which has lost the bias unawares cannot clear its
//! successor's. Each revocation doubles the streak that the next bias takes, so heavy barriers stay rare.

use super::spin_lock::{SpinGuard, SpinLock};
use crate::sys::barrier;
use crate::sys::sync::{AtomicBool, AtomicPtr, CachePadded, Ordering::*, Patience, QUIET_STREAK, UnsafeCell, const_fn};
use std::ptr::{self, null_mut};
use std::time::Duration;

const FIRST_STREAK: u32 = QUIET_STREAK.div_ceil(8);
const LONGEST_STREAK: u32 = QUIET_STREAK * 128;

/// Used by one thread at a time, for one lock at a time. It is never freed, since any lock may still point to it.
#[derive(Default)]
pub struct Seat {
    is_busy: CachePadded<AtomicBool>,
}

pub struct BiasedLock<T> {
    /// Written under the spin lock.
    bias: AtomicPtr<Seat>,
    streak: SpinLock<Streak>,
    value: UnsafeCell<T>,
}

struct Streak {
    seat: usize,
    left: u32,
    length: u32,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    const_fn! {
        pub fn new(value: T) -> Self {
            let streak = SpinLock::new(Streak { seat: 0, left: FIRST_STREAK, length: FIRST_STREAK });
            Self { bias: AtomicPtr::new(null_mut()), streak, value: UnsafeCell::new(value) }
        }
    }

    /// If it has to wait, it tells `note` for how long.
    ///
    /// # Safety
    /// The seat is the caller's alone, and is in no other lock.
    #[inline(always)]
    pub unsafe fn lock(&self, seat: Option<&'static Seat>, note: fn(Duration)) -> SpinGuard<'_, T> {
        // SAFETY: the caller's promise.
        match unsafe { self.by_bias(seat) } {
            Some(guard) => guard,
            None => self.by_streak(self.streak.lock_noting(note), seat),
        }
    }

    /// Fails if the spin lock is held.
    ///
    /// # Safety
    /// As for `lock`.
    #[inline(always)]
    pub unsafe fn try_lock(&self, seat: Option<&'static Seat>) -> Option<SpinGuard<'_, T>> {
        // SAFETY: the caller's promise.
        match unsafe { self.by_bias(seat) } {
            None => Some(self.by_streak(self.streak.try_lock()?, seat)),
            guard => guard,
        }
    }

    /// # Safety
    /// As for `lock`.
    #[inline(always)]
    unsafe fn by_bias(&self, seat: Option<&'static Seat>) -> Option<SpinGuard<'_, T>> {
        if let Some(seat) = seat
            && ptr::eq(self.bias.load(Relaxed), seat)
        {
            seat.is_busy.store(true, Relaxed);
            barrier::light();
            if ptr::eq(self.bias.load(Relaxed), seat) {
                // SAFETY: whoever revokes the bias now waits for the mark to go.
                return Some(unsafe { SpinGuard::new(&seat.is_busy, &self.value) });
            }
            seat.is_busy.store(false, Release);
        }
        None
    }

    #[inline(always)]
    fn by_streak<'a>(&'a self, mut streak: SpinGuard<'a, Streak>, seat: Option<&'static Seat>) -> SpinGuard<'a, T> {
        let address = seat.map_or(0, |seat| ptr::from_ref(seat).addr());
        streak.left = if streak.seat == address { streak.left } else { streak.length } - 1;
        streak.seat = address;
        if streak.left == 0 || !self.bias.load(Relaxed).is_null() {
            self.change_bias(&mut streak, seat);
        }
        // SAFETY: the spin lock is held, and no other seat has the bias.
        unsafe { SpinGuard::new(streak.into_flag(), &self.value) }
    }

    #[cold]
    fn change_bias(&self, streak: &mut Streak, seat: Option<&'static Seat>) {
        // SAFETY: a seat is never freed.
        if let Some(former) = unsafe { self.bias.load(Relaxed).as_ref() } {
            self.bias.store(null_mut(), Relaxed);
            barrier::heavy();
            let mut patience = Patience::default();
            while former.is_busy.load(Acquire) {
                patience.wait();
            }
            streak.length = LONGEST_STREAK.min(2 * streak.length);
        } else if let Some(seat) = seat {
            self.bias.store(ptr::from_ref(seat).cast_mut(), Relaxed);
        }
        streak.left = streak.length;
    }
}
