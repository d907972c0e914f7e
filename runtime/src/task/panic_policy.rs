//! What becomes of a panic that nobody joins.

use super::error::JoinError;
use crate::sched::{catch_and_report, current};
use std::fmt;
use std::sync::Arc;

/// What a runtime does about a goroutine that has panicked, once it is certain that nobody will join it: when the
/// panic is not caught and the handle is gone. See [`RuntimeBuilder::unjoined_panics`](crate::RuntimeBuilder::unjoined_panics).
///
/// The panic hook has printed the message by then, whatever the policy. The policy does not apply to the goroutines of
/// a [`scope`](crate::scope), because the scope itself panics.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum PanicPolicy {
    /// Nothing more: the program goes on.
    #[default]
    Report,
    /// The process aborts. If the handle has already been dropped when the goroutine panics, none of its destructors
    /// runs. So no other goroutine goes on with half-finished work because a lock, channel or wait group was released.
    Abort,
    /// The handler is called, by the goroutine or by the code that drops its handle. See [`PanicPolicy::call`].
    Call(Arc<dyn Fn(JoinError) + Send + Sync>),
}

impl PanicPolicy {
    /// A policy that calls `handler` with the error that `join` would have returned.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::unbounded();
    /// let policy = gmp::PanicPolicy::call(move |error| _ = tx.send(error.to_string()));
    /// let runtime = gmp::Runtime::builder().unjoined_panics(policy).build()?;
    /// runtime.spawn(|| panic!("no luck"));
    /// assert!(rx.recv().unwrap().ends_with("panicked: no luck"));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn call(handler: impl Fn(JoinError) + Send + Sync + 'static) -> Self {
        Self::Call(Arc::new(handler))
    }

    /// That of the caller's runtime. The error keeps it, since a handle may outlive that.
    pub(super) fn current() -> Self {
        current::with_scheduler(|own| own?.hooks.panic.as_ref()?.downcast_ref().cloned()).unwrap_or_default()
    }

    pub(super) fn apply(self, error: JoinError) {
        match self {
            Self::Report => {}
            Self::Abort => super::abort::abort(error),
            Self::Call(handler) => catch_and_report(|| handler(error)),
        }
    }
}

impl fmt::Debug for PanicPolicy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Report => "Report",
            Self::Abort => "Abort",
            Self::Call(_) => "Call(..)",
        })
    }
}
