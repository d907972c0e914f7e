//! Where a suspended fiber resumes, and the proof that it is suspended.
//!
//! A goroutine that waits or yields publishes itself first and switches away afterwards, so another thread may take
//! it from a run queue while it is still on its stack. The alternative, a handshake after the switch, costs a
//! read-modify-write at every wait. Here the resume point is empty from the moment a fiber is resumed until whoever
//! runs *after* it fills it, and nobody resumes a fiber without seeing it filled.
//!
//! A bystander can also keep a suspended fiber from running for a moment. It raises a flag and then reads the point,
//! while a resumer empties the point and then reads the flag. With a barrier on each side, either the bystander finds
//! the point empty and leaves the fiber alone, or the resumer finds the flag and waits.

use crate::sys::barrier;
use crate::sys::sync::{AtomicBool, AtomicPtr, Backoff, Ordering::*};
use std::ptr::{NonNull, null_mut};

pub struct ResumePoint {
    point: AtomicPtr<()>,
    is_held: AtomicBool,
}

impl ResumePoint {
    pub fn new() -> Self {
        Self { point: AtomicPtr::new(null_mut()), is_held: AtomicBool::new(false) }
    }

    /// The last access to the fiber by the carrier that it leaves.
    #[inline(always)]
    pub fn set(&self, point: NonNull<()>) {
        self.point.store(point.as_ptr(), Release);
    }

    /// Acquires the fiber's stack and thread-locals from `set`.
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        !self.point.load(Acquire).is_null()
    }

    /// Null while the fiber runs. It stays right only while nobody may resume the fiber.
    #[allow(dead_code, reason = "only the native backend calls it")]
    pub fn peek(&self) -> *mut () {
        self.point.load(Relaxed)
    }

    pub fn wait(&self) {
        let mut backoff = Backoff::default();
        while !self.is_set() {
            backoff.wait();
        }
    }

    /// Only for the one who may resume the fiber, after `is_set`. The next such one learns of the fiber from the
    /// fiber itself, and so sees the point emptied.
    #[inline(always)]
    pub fn take(&self) -> *mut () {
        let point = self.point.load(Relaxed);
        self.point.store(null_mut(), Relaxed);
        barrier::light();
        // Pairs with the end of `hold`.
        if self.is_held.load(Acquire) {
            self.wait_for_holder();
        }
        point
    }

    #[cold]
    fn wait_for_holder(&self) {
        let mut backoff = Backoff::default();
        while self.is_held.load(Acquire) {
            backoff.wait();
        }
    }

    /// If the fiber is suspended, calls `action` with the point, and keeps the fiber from running meanwhile. Only one
    /// thread at a time may call this.
    #[allow(dead_code, reason = "only the native backend calls it")]
    pub fn hold(&self, action: impl FnOnce(NonNull<()>)) {
        self.is_held.store(true, Relaxed);
        barrier::heavy();
        if let Some(point) = NonNull::new(self.point.load(Acquire)) {
            action(point);
        }
        self.is_held.store(false, Release);
    }
}
