//! Waiting for a future.

use super::Timeout;
use super::signal::Signal;
use crate::sched::{Outcome, Reason, worker};
use crate::sys::time::Time;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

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
    block_on_with(future, |signal| signal.wait(Time::NEVER))
}

/// The same, given how to wait for the future's waker. The future is polled again however that wait ends.
#[track_caller]
pub fn block_on_with<F: IntoFuture>(future: F, wait: impl Fn(&Signal) -> Outcome) -> F::Output {
    let mut future = pin!(future.into_future());
    let signal = Signal::new();
    let waker = Waker::from(signal.clone());
    Timeout::NEVER.enter(Reason::Future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        // Again each time, since the future may have waited for something else.
        super::enter(Reason::Future);
        if signal.take() {
            // It may be waking itself, and would then never park.
            worker::yield_now();
            super::unwind_if_killed();
        } else if wait(&signal) == Outcome::KILLED {
            super::unwind();
        }
    }
}
