//! Runs hyper's futures as [`Sliced`](gmp::Sliced) tasks, which have a stack only while they are polled.

use crate::lock;
use gmp::Step;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

/// Starts the future that `make` returns. `make` gets the waker with which that future is always polled.
#[track_caller]
pub fn spawn<F: Future<Output = ()> + Send + 'static>(make: impl FnOnce(&Waker) -> F) -> io::Result<()> {
    // The waker is made from the task, so the task can be given it only afterwards.
    let slot = Arc::new(Mutex::new(None::<(Pin<Box<F>>, Waker)>));
    let (own_slot, mut own) = (slot.clone(), None);
    let waker = Waker::from(gmp::Builder::new().sliced(move || {
        if own.is_none() {
            own = lock(&own_slot).take();
        }
        let Some((future, waker)) = &mut own else { return Step::Idle };
        match future.as_mut().poll(&mut Context::from_waker(waker)) {
            Poll::Ready(()) => Step::Done,
            Poll::Pending => Step::Idle,
        }
    })?);
    let future = Box::pin(make(&waker));
    *lock(&slot) = Some((future, waker.clone()));
    drop(slot);
    waker.wake();
    Ok(())
}

/// Runs the streams of an HTTP/2 connection.
#[derive(Clone)]
pub struct Executor;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        // If the runtime refuses the task, the stream is dropped, which resets it.
        _ = spawn(|_| stream);
    }
}
