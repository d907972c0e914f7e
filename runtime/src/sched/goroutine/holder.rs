//! Who holds a lock, for reports.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A lock keeps here the goroutine that took it last, until anyone releases it. So it names a holder or nobody.
///
/// It has only the low half of the id, so that a mutex and a small value still share one cache line.
pub struct Holder(AtomicU32);

/// A goroutine's wait for a lock.
#[derive(Clone, Copy, PartialEq)]
pub struct LockWait {
    /// The address of the lock's [`Holder`].
    pub lock: usize,
    /// The low half of the holder's id, or zero.
    pub holder: u32,
    /// Tells the waits of one goroutine apart.
    pub serial: u32,
}

impl Holder {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline(always)]
    pub fn set(&self, goroutine: u64) {
        self.0.store(goroutine as u32, Relaxed);
    }

    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
