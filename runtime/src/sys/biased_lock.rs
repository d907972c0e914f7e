//! A spin lock that costs no atomic operation while only one thread uses it, as is so for most busy channels and
//! mutexes.
//!
//! Each worker thread has a [`BiasOwner`]. After a long streak of uses by one owner, the lock is *biased* to it. From
//! then on that owner only marks itself busy. Anyone else takes the spin lock and revokes the bias:
//!
//! ```text
//! the favoured owner             anyone else, holding the spin lock
//! is_busy = true                 bias = null
//! light barrier                  heavy barrier
//! in, if the bias is still ours  wait until is_busy is false
//! ```
//!
//! The mark is in the owner and not in the lock, so that an owner which has lost the bias unawares cannot clear its
//! successor's. Each revocation doubles the streak that the next bias takes, so heavy barriers stay rare. A
//! caller that has left the owner a long turn may undo that.
//!
//! One mark serves only one lock, so an owner that is busy does not use a second bias. Nesting two of these locks is
//! therefore sound, but it can deadlock, and a debug build panics at it.

use super::spin_lock::{SpinGuard, SpinLock};
use crate::sys::sync::{AtomicBool, AtomicPtr, Backoff, CachePadded, Ordering::*, QUIET_STREAK, UnsafeCell, const_fn};
use crate::sys::{barrier, kernel};
use std::ptr::{self, null_mut};
use std::time::Duration;

const FIRST_STREAK: u32 = QUIET_STREAK.div_ceil(8);
const LONGEST_STREAK: u32 = QUIET_STREAK * 128;

/// One thread at a time locks with it. It is never freed, since any lock may still point to it.
#[derive(Default)]
pub struct BiasOwner {
    is_busy: CachePadded<AtomicBool>,
    /// Whether it holds a lock, with or without the bias.
    #[cfg(debug_assertions)]
    is_inside: std::sync::atomic::AtomicBool,
}

/// Owners whose handles have been dropped.
static UNUSED_OWNERS: kernel::Mutex<Vec<&'static BiasOwner>> = kernel::Mutex::new(Vec::new());

/// Keeps an owner from being given to anyone else.
pub struct OwnerHandle(&'static BiasOwner);

impl OwnerHandle {
    #[inline(always)]
    pub fn get(&self) -> &'static BiasOwner {
        self.0
    }
}

impl Default for OwnerHandle {
    fn default() -> Self {
        Self(UNUSED_OWNERS.lock().pop().unwrap_or_else(|| Box::leak(Box::default())))
    }
}

impl Drop for OwnerHandle {
    fn drop(&mut self) {
        UNUSED_OWNERS.lock().push(self.0);
    }
}

#[repr(C)]
pub struct BiasedLock<T> {
    /// It is written under the spin lock.
    bias: AtomicPtr<BiasOwner>,
    streak: SpinLock<Streak>,
    value: UnsafeCell<T>,
}

struct Streak {
    /// Part of its address, to keep a mutex small. Two owners that are taken for one only get a bias too soon.
    owner: u32,
    left: u32,
    length: u32,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    const_fn! {
        pub fn new(value: T) -> Self {
            let streak = SpinLock::new(Streak { owner: 0, left: FIRST_STREAK, length: FIRST_STREAK });
            Self { bias: AtomicPtr::new(null_mut()), streak, value: UnsafeCell::new(value) }
        }
    }

    /// If it has to wait, it tells `note` for how long.
    ///
    /// # Safety
    /// No other thread locks with this owner during the call.
    #[inline(always)]
    pub unsafe fn lock(&self, owner: Option<&'static BiasOwner>, note: fn(Duration)) -> SpinGuard<'_, T> {
        check_not_nested(owner);
        // SAFETY: the caller has sole use of the owner.
        match unsafe { self.by_bias(owner) } {
            Some(guard) => guard,
            None => self.by_streak(self.streak.lock_noting(note), owner),
        }
    }

    /// Fails if the spin lock is held.
    ///
    /// # Safety
    /// As for `lock`.
    #[inline(always)]
    pub unsafe fn try_lock(&self, owner: Option<&'static BiasOwner>) -> Option<SpinGuard<'_, T>> {
        check_not_nested(owner);
        // SAFETY: the caller has sole use of the owner.
        match unsafe { self.by_bias(owner) } {
            None => Some(self.by_streak(self.streak.try_lock()?, owner)),
            guard => guard,
        }
    }

    pub fn is_biased(&self) -> bool {
        !self.bias.load(Relaxed).is_null()
    }

    /// Forgets the revocations so far, so that the next bias comes soon.
    pub fn shorten_streak(&self) {
        self.streak.lock().length = FIRST_STREAK.div_ceil(2);
    }

    /// Fails unless the lock is biased to this owner.
    ///
    /// # Safety
    /// As for `lock`.
    #[inline(always)]
    pub unsafe fn by_bias(&self, owner: Option<&'static BiasOwner>) -> Option<SpinGuard<'_, T>> {
        if let Some(owner) = owner
            && ptr::eq(self.bias.load(Relaxed), owner)
            && !owner.is_busy.load(Acquire)
        {
            owner.is_busy.store(true, Relaxed);
            barrier::light();
            if ptr::eq(self.bias.load(Relaxed), owner) {
                // SAFETY: whoever revokes the bias now waits for the mark to go, and only this guard clears it.
                return Some(mark_inside(unsafe { SpinGuard::new(&owner.is_busy, &self.value) }, Some(owner)));
            }
            owner.is_busy.store(false, Release);
        }
        None
    }

    #[inline(always)]
    fn by_streak<'a>(
        &'a self,
        mut streak: SpinGuard<'a, Streak>,
        owner: Option<&'static BiasOwner>,
    ) -> SpinGuard<'a, T> {
        let address = owner.map_or(0, |owner| (ptr::from_ref(owner).addr() / align_of::<BiasOwner>()) as u32);
        streak.left = if streak.owner == address { streak.left } else { streak.length } - 1;
        streak.owner = address;
        if streak.left == 0 || !self.bias.load(Relaxed).is_null() {
            self.change_bias(&mut streak, owner);
        }
        // SAFETY: the spin lock is held, and no other owner has the bias.
        mark_inside(unsafe { SpinGuard::new(streak.into_flag(), &self.value) }, owner)
    }

    #[cold]
    fn change_bias(&self, streak: &mut Streak, owner: Option<&'static BiasOwner>) {
        // SAFETY: an owner is never freed.
        if let Some(former) = unsafe { self.bias.load(Relaxed).as_ref() } {
            self.bias.store(null_mut(), Relaxed);
            barrier::heavy();
            let mut backoff = Backoff::default();
            while former.is_busy.load(Acquire) {
                backoff.wait();
            }
            streak.length = LONGEST_STREAK.min(2 * streak.length);
        } else if let Some(owner) = owner {
            self.bias.store(ptr::from_ref(owner).cast_mut(), Relaxed);
        }
        streak.left = streak.length;
    }
}

#[inline(always)]
fn check_not_nested(_owner: Option<&BiasOwner>) {
    #[cfg(debug_assertions)]
    assert!(_owner.is_none_or(|owner| !owner.is_inside.load(Relaxed)), "a biased lock is taken under another");
}

#[inline(always)]
fn mark_inside<'a, T>(guard: SpinGuard<'a, T>, _owner: Option<&'static BiasOwner>) -> SpinGuard<'a, T> {
    #[cfg(debug_assertions)]
    let guard = guard.raising(_owner.map(|owner| &owner.is_inside));
    guard
}
