//! A goroutine's end, against its join handle: who is woken, who drops the result, and who frees the task.
//!
//! One word holds the count of references and five flags, so that ending costs one read-modify-write, and joining or
//! detaching one more.
//!
//! The result's destructor is user code, so it must run on the goroutine before it ends, or on the handle's holder.
//! [`JoinState::seal`] settles which. A result without a destructor needs no sealing.
//!
//! A joiner leaves its address in `joiner`, and the ending goroutine picks it up *after* it has given up its own
//! reference. That is safe because the joiner keeps the task alive, and does not leave until the slot is empty.

use crate::sys::sync::{AtomicPtr, AtomicUsize, Backoff, Ordering::*};
use std::ptr::{NonNull, null_mut};

const DONE: usize = 1;
const SEALED: usize = 2;
const HAS_HANDLE: usize = 4;
const HAS_JOINER: usize = 8;
const IS_WATCHED: usize = 16;
const REFERENCE: usize = 32;

/// The default is that of a task which is not in use.
#[derive(Default)]
pub struct JoinState {
    state: AtomicUsize,
    joiner: AtomicPtr<()>,
}

pub enum Ended<W> {
    /// What the `wake` given to [`JoinState::end`] returned.
    Joined(W),
    /// Someone has called [`JoinState::watch`], and must be told. There may have been a joiner too.
    Watched(Option<W>),
    Alone {
        is_last: bool,
    },
}

pub enum Detached {
    /// The handle's reference is gone too.
    Wholly { is_last: bool },
    /// The caller must drop the result, then release its reference.
    WithResult,
}

impl JoinState {
    /// One reference for the goroutine and one for its handle. Publishes the task to `acquire_if_live`.
    #[inline]
    pub fn begin(&self) {
        self.state.store((2 * REFERENCE) | HAS_HANDLE, Release);
    }

    /// One reference, to a task that is no goroutine.
    pub fn begin_done(&self) {
        self.state.store(REFERENCE | DONE, Relaxed);
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state.load(Acquire) & DONE != 0
    }

    /// Adds a reference, for a caller that holds one.
    #[inline]
    pub fn acquire(&self) {
        if self.state.fetch_add(REFERENCE, Relaxed) > usize::MAX / 2 {
            std::process::abort();
        }
    }

    /// Adds a reference, for a caller that holds none.
    pub fn acquire_if_live(&self) -> bool {
        let add = |state| (state != 0 && state & DONE == 0).then_some(state + REFERENCE);
        self.state.fetch_update(Acquire, Relaxed, add).is_ok()
    }

    /// Returns whether that was the last reference.
    #[inline]
    pub fn release(&self) -> bool {
        // Once the goroutine is done, only a holder can add a reference.
        let state = self.state.load(Acquire);
        (state & DONE != 0 && is_sole(state)) || is_sole(self.state.fetch_sub(REFERENCE, AcqRel))
    }

    /// For the goroutine, having stored its result. If this returns `false`, nobody wants that.
    #[inline]
    pub fn seal(&self) -> bool {
        self.state.load(Relaxed) & HAS_HANDLE != 0 && self.state.fetch_or(SEALED, Release) & HAS_HANDLE != 0
    }

    /// For the goroutine: publishes the result and gives up its reference. `wake` is called with a joiner, if there
    /// is one, who cannot leave meanwhile.
    ///
    /// # Safety
    /// `this` is valid. Unless the caller was the last, it must not use the task again.
    #[inline]
    pub unsafe fn end<W>(this: *const Self, wake: impl FnOnce(NonNull<()>) -> W) -> Ended<W> {
        // SAFETY: the caller's reference covers the first access, and the joiner's the others.
        unsafe {
            let state = (*this).state.fetch_sub(REFERENCE - DONE, AcqRel);
            if state & (HAS_JOINER | IS_WATCHED) == 0 {
                return Ended::Alone { is_last: is_sole(state) };
            } else if state & HAS_JOINER == 0 {
                return Ended::Watched(None);
            }
            let woken = wake(NonNull::new_unchecked((*this).joiner.load(Relaxed)));
            (*this).joiner.store(null_mut(), Release);
            if state & IS_WATCHED == 0 { Ended::Joined(woken) } else { Ended::Watched(Some(woken)) }
        }
    }

    /// Asks to be told of the end, and returns `false` if that has come. Otherwise the caller must keep a reference
    /// until it has been told. Releases to `end` whatever the caller has prepared for that.
    pub fn watch(&self) -> bool {
        self.state.fetch_or(IS_WATCHED, AcqRel) & DONE == 0
    }

    /// For the handle. Returns `false` if the goroutine is done. Otherwise `withdraw` must follow.
    #[inline]
    pub fn register(&self, joiner: NonNull<()>) -> bool {
        self.joiner.store(joiner.as_ptr(), Relaxed);
        self.state.fetch_update(Release, Acquire, |state| (state & DONE == 0).then_some(state | HAS_JOINER)).is_ok()
    }

    /// Once this returns, the goroutine does not touch the joiner. Returns `false` if it has done so.
    #[inline]
    pub fn withdraw(&self) -> bool {
        let leave = |state| (state & DONE == 0).then_some(state & !HAS_JOINER);
        if self.state.fetch_update(Relaxed, Relaxed, leave).is_err() {
            let mut backoff = Backoff::default();
            while !self.joiner.load(Acquire).is_null() {
                backoff.wait();
            }
            return false;
        }
        true
    }

    /// For the handle, which will not take the result.
    #[inline]
    pub fn detach(&self) -> Detached {
        let leave = |state| (state & SEALED == 0).then(|| state - HAS_HANDLE - REFERENCE);
        match self.state.fetch_update(AcqRel, Acquire, leave) {
            Ok(state) => Detached::Wholly { is_last: is_sole(state) },
            Err(_) => Detached::WithResult,
        }
    }
}

#[inline(always)]
fn is_sole(state: usize) -> bool {
    state / REFERENCE == 1
}
