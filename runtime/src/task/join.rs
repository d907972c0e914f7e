//! Waiting for a goroutine's result.

use super::abort;
use super::error::JoinError;
use super::goroutine::Goroutine;
use crate::sched::NoKillGuard;
use crate::sched::{Detached, JoinWaker, Outcome, Reason, TaskRef, catch_and_report};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

/// The right to a goroutine's result. Dropping it lets the goroutine run on, detached. If the result is there
/// already, the drop destroys it, and a panic in that destructor is only printed.
pub struct JoinHandle<T> {
    goroutine: ManuallyDrop<Goroutine>,
    result: PhantomData<T>,
}

// SAFETY: a shared reference gives no access to the result.
unsafe impl<T> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    /// # Safety
    /// `task` is the handle's reference, and its body leaves a `Result<T, JoinError>`.
    #[inline]
    pub(crate) unsafe fn new(task: TaskRef) -> Self {
        Self { goroutine: ManuallyDrop::new(Goroutine(task)), result: PhantomData }
    }

    /// Waits until the goroutine has ended and its [goroutine-locals](crate::goroutine_local) are dropped.
    ///
    /// ```
    /// let error = gmp::spawn(|| panic!("no luck")).join().unwrap_err();
    /// assert!(error.is_panic());
    /// assert!(error.to_string().ends_with("panicked: no luck"));
    /// ```
    ///
    /// # Errors
    /// If the goroutine panicked, was killed, or could not start, for want of a stack or because of
    /// [`max_goroutines`](crate::RuntimeBuilder::max_goroutines).
    #[inline]
    #[track_caller]
    pub fn join(mut self) -> Result<T, JoinError> {
        if self.wait(Time::NEVER, Location::caller()) == Outcome::KILLED {
            wait::unwind();
        }
        self.into_result()
    }

    /// Waits at most `timeout` for the goroutine to end, and tells whether it has.
    #[track_caller]
    pub fn wait_timeout(&mut self, timeout: Duration) -> bool {
        if self.wait(clock::now() + timeout, Location::caller()) == Outcome::KILLED {
            wait::unwind();
        }
        self.has_ended()
    }

    /// Joins a goroutine that borrows from the caller. A kill is passed on, and unwinds the caller only afterwards.
    pub(super) fn join_lent(mut self, site: &'static Location) -> Result<T, JoinError> {
        if self.wait(Time::NEVER, site) == Outcome::KILLED {
            self.goroutine.kill();
            let no_kill = NoKillGuard::new();
            self.wait(Time::NEVER, site);
            catch_and_report(|| drop(self.into_result()));
            drop(no_kill);
            wait::unwind();
        }
        self.into_result()
    }

    #[inline]
    fn wait(&mut self, deadline: Time, site: &'static Location) -> Outcome {
        wait::enter_at(Reason::Join, site);
        if wait::is_kill_due() {
            return Outcome::KILLED;
        }
        // SAFETY: this is the handle, borrowed exclusively.
        unsafe { wait::join(&self.goroutine.0, deadline) }
    }

    /// For a goroutine that the scheduler has turned away, in a call that has no `Result`. A shutdown is no fault
    /// of the caller's, and `join` tells of it; a spawn that is over the cap must not vanish with its handle.
    #[track_caller]
    #[cold]
    pub(super) fn unless_over_cap(self) -> Self {
        match self.result() {
            Err(error) if !error.is_killed() => panic!("{error}"),
            _ => self,
        }
    }

    /// Once it has ended. Not public, since the handle is `Sync` whatever `T` is.
    pub(crate) fn result(&self) -> &Result<T, JoinError> {
        assert!(self.has_ended());
        // SAFETY: the goroutine has ended while there was a handle, so it has left the result.
        unsafe { self.goroutine.0.payload.get() }
    }

    /// Why the scheduler has turned the goroutine away.
    pub(super) fn refusal(self) -> JoinError {
        self.into_result().err().expect("it has not run")
    }

    #[inline]
    fn into_result(self) -> Result<T, JoinError> {
        assert!(self.has_ended());
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the goroutine has ended while there was a handle, so it has left the result. `Drop` does not run.
        unsafe { ManuallyDrop::take(&mut this.goroutine).0.payload.take() }
    }

    /// The goroutine, to identify, unpark or kill.
    pub fn goroutine(&self) -> &Goroutine {
        &self.goroutine
    }

    /// Whether [`join`](Self::join) would return at once.
    #[inline]
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        wait::announce("asks whether a goroutine has ended");
        self.has_ended()
    }

    #[inline]
    fn has_ended(&self) -> bool {
        self.goroutine.0.has_ended()
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again, and `detach` says who drops the result and who frees the task.
        unsafe {
            let task = ManuallyDrop::take(&mut self.goroutine).0.into_raw();
            match task.as_ref().join_state().detach() {
                Detached::Wholly { is_last: false } => {}
                Detached::Wholly { is_last: true } => TaskRef::free_unguarded(task),
                Detached::WithResult => {
                    abort::if_unwinding(task.as_ref());
                    catch_and_report(|| JoinError::discard::<T>(TaskRef::from_raw(task).payload.take()));
                }
            }
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("JoinHandle").field(self.goroutine()).finish()
    }
}

/// Awaits the goroutine from any executor, with [`join`](JoinHandle::join)'s result.
///
/// ```
/// let answer = gmp::spawn(|| 6 * 7);
/// assert_eq!(futures_lite::future::block_on(async { answer.await }).unwrap(), 42);
/// ```
impl<T> IntoFuture for JoinHandle<T> {
    type Output = Result<T, JoinError>;
    type IntoFuture = JoinFuture<T>;

    fn into_future(self) -> JoinFuture<T> {
        JoinFuture { handle: Some(self), waker: JoinWaker::default() }
    }
}

/// A [`JoinHandle`] that is being awaited. Dropping it lets the goroutine run on, detached.
#[must_use = "a future does nothing unless it is awaited"]
pub struct JoinFuture<T> {
    /// `None` once it has given its result.
    handle: Option<JoinHandle<T>>,
    waker: JoinWaker,
}

impl<T> Future for JoinFuture<T> {
    type Output = Result<T, JoinError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Self { handle, waker } = self.get_mut();
        let goroutine = &handle.as_ref().expect("a `JoinFuture` was polled after it had finished").goroutine.0;
        // SAFETY: the handle is used again only once nothing is registered.
        if unsafe { waker.register(goroutine, context.waker()) } {
            return Poll::Pending;
        }
        Poll::Ready(handle.take().expect("just checked").into_result())
    }
}

impl<T> Drop for JoinFuture<T> {
    fn drop(&mut self) {
        if let Some(handle) = &self.handle {
            // SAFETY: it has only ever had this handle.
            unsafe { self.waker.withdraw(&handle.goroutine.0) }
        }
    }
}

impl<T> fmt::Debug for JoinFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("JoinFuture").field(&self.handle).finish()
    }
}
