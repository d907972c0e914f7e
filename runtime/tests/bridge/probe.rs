//! Polling by hand.

use crate::support::eventually;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);

    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Call(on_wake)).into()
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// A future, and how often it has been woken.
pub struct Probe<F> {
    pub future: F,
    waker: Waker,
    wakes: Arc<AtomicUsize>,
}

impl<F: Future + Unpin> Probe<F> {
    /// Polls it once, which must leave it pending.
    #[track_caller]
    pub fn pending(future: F) -> Self {
        let wakes = Arc::new(AtomicUsize::new(0));
        let count = wakes.clone();
        let mut probe = Self { future, waker: waker(move || _ = count.fetch_add(1, SeqCst)), wakes };
        assert!(probe.poll().is_pending());
        probe
    }

    pub fn poll(&mut self) -> Poll<F::Output> {
        poll_with(&mut self.future, &self.waker)
    }

    pub fn wakes(&self) -> usize {
        self.wakes.load(SeqCst)
    }

    /// Polls it after each wake-up, until it is ready.
    pub fn finish(&mut self) -> F::Output {
        loop {
            eventually(|| self.wakes.swap(0, SeqCst) > 0);
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}
