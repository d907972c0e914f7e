//! Memory falls back after a burst. The main suite has bursts of plain goroutines.

use crate::support::process::{resident_bytes, threads};
use crate::support::*;
use gmp::net::unix::UnixStream;
use gmp::{Context, Sliced, Step, go, time};
use std::io::Read;

/// What `burst` has returned is dropped to end it. Three quarters of the growth must go, with the runtime still there.
fn assert_falls_back<T>(burst: impl FnOnce() -> T + Send) {
    in_own_process(|| {
        // What `malloc_trim` finds in a thread's fast bins goes to the top of that thread's heap, which it does not trim.
        #[cfg(target_env = "gnu")]
        // SAFETY: the call takes no pointer.
        unsafe {
            libc::mallopt(libc::M_MXFAST, 0)
        };
        let runtime = runtime(2);
        let before = runtime.run(resident_bytes);
        let growth = runtime.run(|| (burst(), resident_bytes()).1) - before;
        assert!(growth > 2 << 20, "the burst is too small to tell: {growth}");
        eventually(|| {
            // What has been freed is malloc's to keep, unless it is asked.
            #[cfg(target_env = "gnu")]
            // SAFETY: the call takes no pointer.
            unsafe {
                libc::malloc_trim(0)
            };
            resident_bytes() < before + growth / 4
        });
    });
}

#[test]
fn after_a_burst_of_connections() {
    assert_falls_back(|| {
        let waiting = Vec::from_iter((0..450).map(|_| {
            let (mut near, far) = UnixStream::pair().unwrap();
            (go!(move || near.read(&mut std::hint::black_box([0; 32 << 10]))), far)
        }));
        waiting.iter().for_each(|(reader, _)| await_state(reader, gmp::State::Waiting));
        waiting
    });
}

#[test]
fn after_a_burst_of_callbacks_that_are_stopped() {
    assert_falls_back(|| {
        let timers = Vec::from_iter((0..100_000).map(|_| time::after_func(HOUR, || ())));
        on_drop(move || timers.iter().for_each(|timer| assert!(timer.stop())))
    });
}

#[test]
fn after_a_burst_of_callbacks_that_fire() {
    assert_falls_back(|| {
        let fired = Latch::new(100_000);
        let callback = |fired: Latch| time::after_func(HOUR, move || fired.signal());
        let timers = Vec::from_iter((0..100_000).map(|_| callback(fired.clone())));
        on_drop(move || (timers.iter().for_each(|timer| assert!(timer.reset(ms(1)))), fired.wait()).1)
    });
}

#[test]
fn after_a_burst_of_deadlines_under_a_lasting_context() {
    assert_falls_back(|| {
        let (root, cancel) = Context::background().with_cancel();
        std::mem::forget(cancel);
        Vec::from_iter((0..50_000).map(|_| root.with_timeout(HOUR)))
    });
}

#[test]
fn after_a_burst_of_sliced_tasks() {
    assert_falls_back(|| Vec::from_iter((0..200_000).map(|_| Sliced::new(|| Step::Idle)).inspect(Sliced::wake)));
}

#[test]
fn after_a_burst_of_goroutines_that_are_joined_in_any_order() {
    assert_falls_back(|| {
        let mut handles = Vec::from_iter((0..200_000).map(|_| go!(|| ())));
        fastrand::Rng::with_seed(1).shuffle(&mut handles);
        on_drop(move || _ = join_all(handles))
    });
}

#[test]
fn threads_retire_after_a_burst_of_locked_goroutines() {
    in_own_process(|| {
        let (runtime, locked, release) = (runtime(2), Latch::new(100), Latch::new(1));
        let all = Vec::from_iter((0..100).map(|_| {
            let (locked, release) = (locked.clone(), release.clone());
            runtime.spawn(move || drop((gmp::lock_os_thread(), locked.signal(), release.wait())))
        }));
        locked.wait();
        assert!(threads() > 100);
        release.signal();
        join_all(all);
        // The thread backend keeps a reserve of fibers.
        eventually(|| threads() < scaled(10, 50));
    });
}
