//! Contexts: cancellation, deadlines and values that pass down a tree of calls.

mod cause;
mod status;
mod tree;
mod values;
mod waits;

pub use cause::Cause;

use crate::chan::{self, Receiver};
use crate::sched::Deferred;
use crate::sys::clock;
use crate::task;
use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tree::Branch;
use values::Values;

/// Tells work that it is no longer wanted, as Go's `context.Context` does. Clones are the same context.
///
/// A context is cancelled by its [`Cancel`], at its deadline, or with its parent. That stops nothing by force: work
/// watches [`done`](Self::done), or asks [`check`](Self::check). It belongs to no runtime.
///
/// A context and its descendants are cancelled at one instant: once any of them shows that in any way, all do in
/// every way.
///
/// ```
/// use gmp::{Cause, Context, chan, select};
/// use std::time::Duration;
///
/// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
/// let (_tx, replies) = chan::bounded::<String>(0);
/// select! {
///     recv(replies) -> _ => unreachable!(),
///     recv(context.done()) -> _ => assert_eq!(context.cause(), Some(Cause::DeadlineExceeded)),
/// }
/// ```
#[derive(Clone, Default)]
pub struct Context {
    branch: Option<Arc<Branch>>,
    values: Values,
}

impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}

impl Context {
    /// The root: it is never cancelled, and has no values.
    pub const fn background() -> Self {
        Self { branch: None, values: Values::NONE }
    }

    /// A child that is also cancelled by the [`Cancel`], or when that is dropped.
    #[must_use = "dropping the `Cancel` cancels the context"]
    pub fn with_cancel(&self) -> (Context, Cancel) {
        self.child(None)
    }

    /// The same as [`with_cancel`](Self::with_cancel), with a deadline `timeout` from now.
    #[must_use = "dropping the `Cancel` cancels the context"]
    pub fn with_timeout(&self, timeout: Duration) -> (Context, Cancel) {
        self.with_deadline(chan::due_after(timeout))
    }

    /// The same as [`with_cancel`](Self::with_cancel), with a deadline. The parent's holds if it is earlier.
    #[must_use = "dropping the `Cancel` cancels the context"]
    pub fn with_deadline(&self, deadline: Instant) -> (Context, Cancel) {
        self.child(Some(deadline))
    }

    fn child(&self, deadline: Option<Instant>) -> (Context, Cancel) {
        let branch = Branch::new(self.branch.as_ref(), deadline);
        (Self { branch: Some(branch.clone()), values: self.values.clone() }, Cancel(branch))
    }

    /// A child that also carries `value`. Its type is the key, so give each meaning a type of its own.
    ///
    /// ```
    /// struct RequestId(u32);
    ///
    /// let context = gmp::Context::background().with_value(RequestId(7));
    /// assert_eq!(context.value::<RequestId>().unwrap().0, 7);
    /// ```
    #[must_use]
    pub fn with_value<T: Any + Send + Sync>(&self, value: T) -> Context {
        Self { branch: self.branch.clone(), values: self.values.with(value) }
    }

    /// The nearest value of this type.
    pub fn value<T: Any>(&self) -> Option<&T> {
        self.values.get()
    }

    /// A context with the same values, that is never cancelled.
    #[must_use]
    pub fn without_cancel(&self) -> Context {
        Self { branch: None, values: self.values.clone() }
    }

    /// A channel that carries nothing, and disconnects when the context is cancelled.
    pub fn done(&self) -> &Receiver<()> {
        static NEVER: Receiver<()> = chan::never();
        self.branch.as_ref().map_or(&NEVER, |branch| branch.done())
    }

    /// When it is cancelled at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        self.branch.as_ref()?.status.deadline
    }

    /// Whether it has been cancelled, for any cause.
    #[inline]
    #[track_caller]
    pub fn is_cancelled(&self) -> bool {
        crate::wait::announce("looks at a context");
        self.branch.as_ref().is_some_and(|branch| branch.cause().is_some())
    }

    /// Why it has been cancelled. The first cause stays.
    #[track_caller]
    pub fn cause(&self) -> Option<Cause> {
        crate::wait::announce("looks at a context");
        self.peek_cause().cloned()
    }

    /// Unlike [`cause`](Self::cause), this is no step of a simulation.
    #[inline]
    pub(crate) fn peek_cause(&self) -> Option<&Cause> {
        self.branch.as_ref()?.cause()
    }

    /// The [`cause`](Self::cause) as an error, for `?`.
    #[track_caller]
    pub fn check(&self) -> Result<(), Cause> {
        self.cause().map_or(Ok(()), Err)
    }

    /// Runs `f` in a goroutine once the context is cancelled, unless that is [stopped](OnCancel::stop). Until then it
    /// is a goroutine of the caller's runtime without a stack, like an [`after_func`](crate::time::after_func).
    ///
    /// ```
    /// let (context, cancel) = gmp::Context::background().with_cancel();
    /// let (tx, rx) = gmp::chan::bounded(1);
    /// context.on_cancel(move || tx.send("cleaned up").unwrap());
    /// cancel.cancel();
    /// assert_eq!(rx.recv(), Ok("cleaned up"));
    /// ```
    #[track_caller]
    pub fn on_cancel<T>(&self, f: impl FnOnce() -> T + Send + 'static) -> OnCancel {
        let Some(branch) = &self.branch else { return OnCancel(Callback::Never(AtomicBool::new(true))) };
        // The closure may be dropped at any moment, by a shutdown, so its place is put here once it has one.
        let place = Arc::new(OnceLock::new());
        let both = (place.clone(), f);
        let call = task::spawn_later(move || {
            let both = both;
            drop(both.1());
        });
        if let Some(deadline) = branch.status.deadline {
            call.start_at(clock::from_instant(deadline));
        }
        _ = place.set(branch.register(call.clone()));
        OnCancel(Callback::Deferred(call, branch.clone()))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Context")
            .field("deadline", &self.deadline())
            .field("cause", &self.branch.as_ref().and_then(|branch| branch.cause()))
            .finish()
    }
}

/// Cancels a [`Context`] and all its descendants, when told to or when dropped. So keep it in a named variable:
/// `let (context, _) = ..` cancels at once.
///
/// Any clone can cancel the context, but only the last one does so by being dropped.
///
/// ```
/// let (context, cancel) = gmp::Context::background().with_cancel();
/// drop(cancel.clone());
/// assert!(!context.is_cancelled());
/// drop(cancel);
/// assert!(context.is_cancelled());
/// ```
pub struct Cancel(Arc<Branch>);

impl UnwindSafe for Cancel {}
impl RefUnwindSafe for Cancel {}

impl Cancel {
    /// Cancels with [`Cause::Cancelled`]. It may be repeated.
    #[track_caller]
    pub fn cancel(&self) {
        crate::wait::announce("cancels a context");
        self.0.cancel(Cause::Cancelled);
    }

    /// Cancels with an error, or a message, as the cause.
    #[track_caller]
    pub fn cancel_with(&self, cause: impl Into<Box<dyn Error + Send + Sync>>) {
        crate::wait::announce("cancels a context");
        self.0.cancel(Cause::Error(cause.into().into()));
    }
}

impl Clone for Cancel {
    fn clone(&self) -> Self {
        self.0.cancel_handles.fetch_add(1, Relaxed);
        Self(self.0.clone())
    }
}

impl Drop for Cancel {
    fn drop(&mut self) {
        crate::wait::announce_drop("drops a `Cancel`");
        // As in an `Arc`, what the holders of the other clones did comes before the last drop.
        if self.0.cancel_handles.fetch_sub(1, AcqRel) == 1 {
            self.0.cancel(Cause::Cancelled);
        }
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("Cancel { .. }")
    }
}

/// See [`Context::on_cancel`]. Dropping it does not stop the call.
pub struct OnCancel(Callback);

enum Callback {
    Deferred(Deferred, Arc<Branch>),
    /// The context cannot be cancelled, so all that is kept is whether it is still to be stopped.
    Never(AtomicBool),
}

impl OnCancel {
    /// Drops the function without calling it. Returns `false` if the context has been cancelled, or the call
    /// was stopped before.
    #[track_caller]
    pub fn stop(&self) -> bool {
        crate::wait::announce("stops a context's callback");
        match &self.0 {
            Callback::Deferred(call, branch) => {
                // The canceller, or the deadline's timer, may not have got to the call yet.
                if branch.cause().is_some() {
                    call.start();
                }
                call.cancel()
            }
            Callback::Never(is_pending) => is_pending.swap(false, Relaxed),
        }
    }
}

impl fmt::Debug for OnCancel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("OnCancel { .. }")
    }
}
