//! A standstill at `max_threads`.

use crate::support::*;
use gmp::Runtime;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const NOTICE: &str = "adds threads beyond max_threads";

#[test]
fn goroutines_that_have_not_started_get_threads_too_and_the_runtime_says_so_once() {
    let ended = child(|| {
        let runtime = Runtime::builder().procs(2).max_threads(8).build().unwrap();
        for _ in 0..2 {
            let all = Arc::new(ThreadBarrier::new(13));
            join_all(Vec::from_iter((0..13).map(|_| all.clone()).map(|all| runtime.spawn(move || all.wait()))));
        }
    });
    assert_eq!(ended.run().assert_success().stderr.matches(NOTICE).count(), 1);
}

#[test]
fn a_standstill_never_takes_more_than_twice_the_limit() {
    let ended = child(|| {
        let runtime = Runtime::builder().procs(2).max_threads(4).build().unwrap();
        let (started, release) = (Arc::new(gmp::sync::Barrier::new(40)), Latch::new(1));
        let blocked = Arc::new(AtomicUsize::new(0));
        let all = Vec::from_iter((0..40).map(|_| {
            let (started, release, blocked) = (started.clone(), release.clone(), blocked.clone());
            runtime.spawn(move || {
                started.wait();
                blocked.fetch_add(1, SeqCst);
                gmp::blocking(|| release.block_thread());
            })
        }));
        eventually(|| blocked.load(SeqCst) >= 8);
        // Threads are added a millisecond apart.
        std::thread::sleep(ms(300));
        assert_eq!(blocked.load(SeqCst), 8);
        release.signal();
        join_all(all);
    });
    assert_contains(&ended.run().assert_success().stderr, NOTICE);
}
