//! `goroutine_local!`, when it is first used by code that counts as a plain thread.

use crate::support::*;
use gmp::{goroutine_local, on_os_thread};
use std::cell::Cell;

goroutine_local!(static USES: Cell<usize> = Cell::new(0));

/// Returns how many came before.
fn count_use() -> usize {
    USES.with(|uses| uses.replace(uses.get() + 1))
}

#[test]
fn a_value_that_is_made_in_on_os_thread_does_not_reach_the_next_goroutine() {
    with_procs(1, |runtime| {
        let visit = || (on_os_thread(count_use), count_use()).1;
        for round in 0..20 {
            // On fibers the first is the worker's, and on threads both are the goroutine's.
            assert_eq!(runtime.spawn(visit).join().unwrap(), usize::from(!has_fibers()), "in round {round}");
        }
    });
}

#[test]
fn a_value_that_is_made_by_a_joiners_waker_does_not_reach_the_next_goroutine() {
    struct Counting(Latch);
    impl std::task::Wake for Counting {
        fn wake(self: std::sync::Arc<Self>) {
            count_use();
            self.0.signal();
        }
    }
    with_procs(1, |runtime| {
        for _ in 0..20 {
            let (awaited, woken) = (runtime.spawn(gmp::park), Latch::new(1));
            let (goroutine, waker) = (awaited.goroutine().clone(), std::sync::Arc::new(Counting(woken.clone())).into());
            let mut future = std::pin::pin!(awaited.into_future());
            assert!(future.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
            goroutine.unpark();
            woken.wait();
            assert_eq!(runtime.spawn(count_use).join().unwrap(), 0);
        }
    });
}
