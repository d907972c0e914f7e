//! What a goroutine last set out to wait for. It is kept in the fiber's thread-locals, where writing costs least, and
//! others find it through the fiber.

use super::{Holder, LockWait, Reason};
use crate::sys::time::Time;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

/// In `reason`: `take_new` has returned it.
const OLD: u8 = 128;

/// Stands for the place of a wait inside a function of the C library, which cannot tell where it was called.
pub const UNKNOWN_SITE: &Location = Location::caller();

#[repr(C)]
pub struct WaitInfo {
    /// An index plus one.
    reason: AtomicU8,
    site: AtomicPtr<Location<'static>>,
    since: AtomicU64,
    /// The lock that the goroutine waits for, or null.
    lock: AtomicPtr<Holder>,
    /// How often `lock` has been written.
    lock_serial: AtomicU32,
}

/// Of a goroutine that is running, the parts may belong to different waits.
#[derive(Clone, Copy)]
pub struct LastWait {
    pub reason: Reason,
    pub site: &'static Location<'static>,
    /// When it last blocked, to about a millisecond.
    pub since: Time,
}

impl LastWait {
    pub fn known_site(self) -> Option<&'static Location<'static>> {
        Some(self.site).filter(|&site| site != UNKNOWN_SITE)
    }
}

impl WaitInfo {
    pub const fn new() -> Self {
        Self {
            reason: AtomicU8::new(0),
            site: AtomicPtr::new(ptr::null_mut()),
            since: AtomicU64::new(0),
            lock: AtomicPtr::new(ptr::null_mut()),
            lock_serial: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.reason.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn note_call(&self, reason: Reason, site: &'static Location<'static>) {
        self.site.store(ptr::from_ref(site).cast_mut(), Relaxed);
        self.reason.store(reason as u8 + 1, Relaxed);
    }

    #[inline(always)]
    pub fn note_block(&self, now: Time) {
        self.since.store(now.0, Relaxed);
    }

    /// # Safety
    /// The lock lasts until the next call of this method.
    pub unsafe fn note_lock(&self, lock: Option<&Holder>) {
        self.lock.store(lock.map_or(ptr::null_mut(), |lock| ptr::from_ref(lock).cast_mut()), Relaxed);
        self.lock_serial.store(self.lock_serial.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// # Safety
    /// The goroutine is in a wait, which cannot end meanwhile.
    pub unsafe fn lock_wait(&self) -> Option<LockWait> {
        // SAFETY: the lock lasts until the goroutine has gone on and called `note_lock` again.
        let lock = unsafe { self.lock.load(Relaxed).as_ref()? };
        Some(LockWait { lock: lock.address(), holder: lock.get(), serial: self.lock_serial.load(Relaxed) })
    }

    /// For the goroutine itself: the call that it has noted since it last asked.
    pub fn take_new(&self) -> Option<LastWait> {
        self.read().filter(|_| self.reason.fetch_or(OLD, Relaxed) & OLD == 0)
    }

    pub fn read(&self) -> Option<LastWait> {
        let reason = Reason::ALL[usize::from((self.reason.load(Relaxed) & !OLD).checked_sub(1)?)];
        // SAFETY: it only ever holds null or a `&'static Location`.
        let site = unsafe { self.site.load(Relaxed).as_ref()? };
        Some(LastWait { reason, site, since: Time(self.since.load(Relaxed)) })
    }
}
