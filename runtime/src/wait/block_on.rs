//! Waiting for a future.

use super::signal::Signal;
use crate::sched::{Outcome, Reason, running};
use crate::sys::time::Time;
use std::mem::ManuallyDrop;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Wake, Waker};

/// Runs a future to its end, and parks the goroutine, or the plain thread, whenever that is pending.
///
/// The future runs on the caller's stack, so it may borrow, need not be `Send`, and may itself wait or call
/// `block_on`. A [kill](crate::Goroutine::kill) drops it. [`park`](crate::park)'s token is left alone.
///
/// ```
/// let (tx, rx) = tokio::sync::oneshot::channel();
/// let waiter = gmp::spawn(|| gmp::block_on(rx));
/// tx.send("hello").unwrap();
/// assert_eq!(waiter.join().unwrap(), Ok("hello"));
/// ```
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let mut poll = |waker: &Waker| future.as_mut().poll(&mut Context::from_waker(waker));
    let lazy = LazySignal::default();
    super::enter(Reason::Future);
    super::unwind_if_killed();
    if let Poll::Ready(output) = lazy.lend(&mut poll) {
        return output;
    }
    let signal = lazy.force();
    let waker = Waker::from(signal.clone());
    loop {
        // Again each time, since the future may have waited for something else.
        super::enter(Reason::Future);
        if signal.take() {
            // It may be waking itself, and would then never park.
            running::yield_now();
            super::unwind_if_killed();
        } else if signal.wait(Time::NEVER) == Outcome::KILLED {
            super::unwind();
        }
        if let Poll::Ready(output) = poll(&waker) {
            return output;
        }
    }
}

/// A signal that is allocated only once its waker is used, which that of a future that is ready at once is not.
#[derive(Default)]
struct LazySignal(OnceLock<Arc<Signal>>);

impl LazySignal {
    fn force(&self) -> &Arc<Signal> {
        self.0.get_or_init(Signal::new)
    }

    fn lend<R>(&self, borrower: impl FnOnce(&Waker) -> R) -> R {
        unsafe fn clone(lazy: *const ()) -> RawWaker {
            // SAFETY: the waker is borrowed from `lend`.
            unsafe { &*lazy.cast::<LazySignal>() }.force().clone().into()
        }
        unsafe fn wake_by_ref(lazy: *const ()) {
            // SAFETY: as above.
            unsafe { &*lazy.cast::<LazySignal>() }.force().wake_by_ref();
        }
        fn consume(_: *const ()) {
            unreachable!("this waker is only lent");
        }
        static TABLE: RawWakerVTable = RawWakerVTable::new(clone, consume, wake_by_ref, consume);
        // SAFETY: `self` is `Sync` and outlives the loan, and a clone is the signal's own waker.
        borrower(&ManuallyDrop::new(unsafe { Waker::new(std::ptr::from_ref(self).cast(), &TABLE) }))
    }
}
