//! Waits that end when a context is cancelled.

use super::{Cause, Context};
use crate::chan::watch::Watch;
use crate::sched::{Reason, current};
use crate::sync::{OwnedPermit, Permit, Semaphore};
use crate::sys::time::Time;
use crate::wait::{self, Timeout, Wait};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

impl Context {
    /// Sleeps for `duration`, or until the context is cancelled.
    ///
    /// ```
    /// use gmp::{Cause, Context};
    /// use std::time::Duration;
    ///
    /// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(context.sleep(Duration::from_secs(3600)), Err(Cause::DeadlineExceeded));
    /// ```
    ///
    /// # Errors
    /// The cause, if the context is cancelled before or during the sleep.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> Result<(), Cause> {
        let (watch, mut limit) = (Watch::new(self.done()), Timeout::After(duration));
        limit.enter(Reason::Sleep);
        loop {
            if let Some(cause) = self.peek_cause() {
                return Err(cause.clone());
            }
            if limit.is_expired() {
                return Ok(());
            }
            let deadline = limit.deadline();
            // A timeout may also be the context's deadline, but then the context has a cause.
            limit.end_wait(watch.block(Wait::begin(&current::me()), deadline), deadline);
        }
    }

    /// Runs a future as [`block_on`](crate::block_on) does, and drops it if the context is cancelled first.
    ///
    /// ```
    /// use gmp::{Cause, Context};
    /// use std::{future, time::Duration};
    ///
    /// assert_eq!(Context::background().block_on(async { 7 }), Ok(7));
    /// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(context.block_on(future::pending::<()>()), Err(Cause::DeadlineExceeded));
    /// ```
    ///
    /// # Errors
    /// The cause. The context is checked before each poll, so if it is cancelled already the future is never polled.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> Result<F::Output, Cause> {
        let mut future = pin!(future.into_future());
        let checked = poll_fn(|waker| {
            self.check()?;
            future.as_mut().poll(waker).map(Ok)
        });
        wait::block_on_with(checked, |signal| {
            let watch = Watch::new(self.done());
            // SAFETY: a watch only blocks, and does not report its own wake-up as `WOKEN`.
            unsafe { signal.wait_with(|wait| watch.block(wait, Time::NEVER)) }
        })
    }

    /// Waits for a permit as [`Semaphore::acquire`] does, until the context is cancelled.
    ///
    /// ```
    /// use gmp::{Cause, Context, sync::Semaphore};
    ///
    /// let connections = Semaphore::new(1);
    /// let _first = Context::background().acquire(&connections)?;
    /// let (context, _cancel) = Context::background().with_timeout(std::time::Duration::from_millis(1));
    /// assert_eq!(context.acquire(&connections).unwrap_err(), Cause::DeadlineExceeded);
    /// # Ok::<(), Cause>(())
    /// ```
    ///
    /// # Errors
    /// The cause. A context that is cancelled already gets no permit, even if one is free.
    #[track_caller]
    pub fn acquire<'a>(&self, semaphore: &'a Semaphore) -> Result<Permit<'a>, Cause> {
        self.acquire_many(semaphore, 1)
    }

    /// The same as [`acquire`](Self::acquire), for [`Semaphore::acquire_many`].
    #[track_caller]
    pub fn acquire_many<'a>(&self, semaphore: &'a Semaphore, count: usize) -> Result<Permit<'a>, Cause> {
        let permit = semaphore.acquire_unless(count, &Watch::new(self.done()));
        permit.ok_or_else(|| self.peek_cause().expect("nothing else ends the wait").clone())
    }

    /// The same as [`acquire`](Self::acquire), for [`Semaphore::acquire_owned`].
    #[track_caller]
    pub fn acquire_owned(&self, semaphore: &Arc<Semaphore>) -> Result<OwnedPermit, Cause> {
        self.acquire(semaphore)?.forget();
        Ok(OwnedPermit(semaphore.clone()))
    }
}
