//! Where a suspended fiber resumes, and the proof that it is suspended.
//!
//! A goroutine that waits or yields publishes itself first and switches away afterwards, so another thread may take
//! it from a run queue while it is still on its stack. The alternative, a handshake after the switch, costs a
//! read-modify-write at every wait. Here the resume point is empty from the moment a fiber is resumed until whoever
//! runs *after* it fills it, and nobody resumes a fiber without seeing it filled.

use crate::sys::sync::{AtomicPtr, Ordering::*, Patience};
use std::ptr::{NonNull, null_mut};

pub struct ResumePoint(AtomicPtr<()>);

impl ResumePoint {
    pub fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// The last access to the fiber by the carrier that it leaves.
    #[inline(always)]
    pub fn set(&self, point: NonNull<()>) {
        self.0.store(point.as_ptr(), Release);
    }

    /// Acquires the fiber's stack and thread-locals from `set`.
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    /// For one who has set it or seen it set, while nobody may resume the fiber.
    #[allow(dead_code, reason = "only the native backend calls it")]
    pub fn peek(&self) -> *mut () {
        self.0.load(Relaxed)
    }

    pub fn wait(&self) {
        let mut patience = Patience::default();
        while !self.is_set() {
            patience.wait();
        }
    }

    /// Only for the one who may resume the fiber, after `is_set`. The next such one learns of the fiber from the
    /// fiber itself, and so sees the point emptied.
    #[inline(always)]
    pub fn take(&self) -> *mut () {
        let point = self.0.load(Relaxed);
        self.0.store(null_mut(), Relaxed);
        point
    }
}
