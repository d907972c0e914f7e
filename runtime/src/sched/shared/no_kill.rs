//! Putting off a kill, and running user code on another's behalf.

use super::current;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Puts off a kill of the calling goroutine while it exists.
pub struct NoKillGuard {
    /// A guard that was left in a thread-local may be dropped by the fiber's next goroutine, and then does nothing.
    generation: u64,
    _not_send: PhantomData<*const ()>,
}

impl NoKillGuard {
    #[inline]
    pub fn new() -> Self {
        current::with(|current| {
            current.no_kill.set(current.no_kill.get().checked_add(1).expect("too many guards put off a kill"));
            Self { generation: current.generation.get(), _not_send: PhantomData }
        })
    }
}

impl Drop for NoKillGuard {
    #[inline]
    fn drop(&mut self) {
        current::with(|current| {
            if current.generation.get() == self.generation {
                current.no_kill.set(current.no_kill.get() - 1);
            }
        });
    }
}

/// Runs code whose failure is not the caller's, such as a waker or a destructor.
/// A kill is put off, and a panic is only reported.
pub fn catch_and_report(code: impl FnOnce()) {
    let _no_kill = NoKillGuard::new();
    let mut outcome = catch_unwind(AssertUnwindSafe(code));
    while let Err(payload) = outcome {
        outcome = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}
