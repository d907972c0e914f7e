//! What waiting allocates and leaves behind. Each test has a process to itself, since the counts are the process's.

use crate::support::*;
use gmp::chan::{self, Select};
use gmp::sync::{Mutex, RwLock, Semaphore};
use gmp::time::{self, Timer};
use gmp::{Context, State, select};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local!(static OWN_ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        OWN_ALLOCATIONS.set(OWN_ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Far less than a byte for each of a million operations.
#[track_caller]
fn assert_flat(work: impl FnOnce()) {
    let before = LIVE_BYTES.load(Relaxed);
    work();
    let growth = LIVE_BYTES.load(Relaxed) - before;
    assert!(growth < 200_000, "{growth} bytes stayed");
}

/// Two goroutines take turns at `step`. The scheduler may allocate now and then, to start a thread or to grow a
/// queue, so what is asked for is a long stretch without any.
#[track_caller]
fn assert_allocates_nothing(step: impl Fn(usize) + Sync) {
    let stretches = |party| {
        [(); 5].map(|()| {
            let before = OWN_ALLOCATIONS.get();
            (0..50).for_each(|_| step(party));
            OWN_ALLOCATIONS.get() - before
        })
    };
    let counts = gmp::scope(|scope| {
        [0, 1].map(|party| scope.spawn(move || stretches(party))).map(|party| party.join().unwrap())
    });
    assert!(counts.iter().all(|counts| counts.contains(&0)), "{counts:?}");
}

#[test]
fn blocking_operations_allocate_nothing() {
    in_own_process(|| {
        runtime(1).run(|| {
            for capacity in [0, 1] {
                let ((tx, rx), (_idle_tx, idle)) = (chan::bounded(capacity), chan::bounded::<u8>(0));
                let message = [0u64; 20];
                assert_allocates_nothing(|party| if party == 0 { tx.send(message).unwrap() } else { _ = rx.recv() });
                assert_allocates_nothing(|party| match party {
                    0 => tx.send_timeout(message, HOUR).unwrap(),
                    _ => _ = rx.recv_timeout(HOUR).unwrap(),
                });
                assert_allocates_nothing(|party| {
                    select! {
                        send(tx, message) -> sent if party == 0 => sent.unwrap(),
                        recv(rx) -> got if party == 1 => _ = got.unwrap(),
                        recv(idle) -> _ => unreachable!(),
                        default(HOUR) => unreachable!(),
                    }
                });
            }
            // The other party runs during the yield, and has to wait.
            fn hold<G>(_guard: G) {
                gmp::yield_now();
            }
            let (mutex, rw_lock, semaphore) = (Mutex::new(()), RwLock::new(()), Semaphore::new(1));
            assert_allocates_nothing(|_| hold(mutex.lock()));
            assert_allocates_nothing(|_| hold(rw_lock.write()));
            assert_allocates_nothing(|_| hold(semaphore.acquire()));
        });
    });
}

#[test]
fn a_million_timeouts_on_a_silent_channel_leave_nothing() {
    in_own_process(|| {
        let ((_tx, rx), runtime, instant) = (chan::bounded::<u8>(0), runtime(1), Duration::from_nanos(1));
        let wait = |round| match round % 8 {
            0 => select! { recv(rx) -> _ => false, default(instant) => true },
            1 => {
                let mut select = Select::new();
                select.recv(&rx);
                select.ready_timeout(instant).is_err()
            }
            _ => rx.recv_timeout(instant).is_err(),
        };
        runtime.run(|| assert_flat(|| assert!((0..scaled(1_000_000, 50_000)).all(wait))));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_million_stopped_timers_leave_nothing_and_drop_their_captures_at_once() {
    in_own_process(|| {
        let drops = Drops::default();
        let stop_one = |round: usize| {
            let token = drops.token();
            assert!(time::after_func(HOUR, move || drop(token)).stop() && Timer::new(HOUR).stop());
            assert_eq!(drops.count(), round + 1);
        };
        let runtime = runtime(1);
        runtime.run(|| {
            stop_one(0);
            let resident = process::resident_bytes();
            assert_flat(|| (1..1_000_000).for_each(stop_one));
            // Goroutines' records do not come from the allocator.
            assert!(process::resident_bytes() < resident + (8 << 20));
        });
        assert_eq!(runtime.metrics().goroutines, 0);
    });
}

#[test]
fn dropped_children_leave_nothing_in_a_long_lived_context() {
    in_own_process(|| {
        runtime(1).run(|| {
            let (parent, _cancel) = Context::background().with_cancel();
            assert_flat(|| drop(Vec::from_iter((0..30_000).map(|_| parent.with_cancel()))));
            let _lasting = parent.with_cancel();
            assert_flat(|| {
                for _ in 0..30_000 {
                    drop(parent.with_timeout(HOUR).0.with_value(1).with_cancel());
                    assert!(parent.on_cancel(|| ()).stop());
                }
            });
        });
    });
}

#[test]
fn an_unbounded_channel_gives_back_what_a_burst_took() {
    in_own_process(|| {
        let (tx, rx) = chan::unbounded();
        let burst = || (0..200_000u64).for_each(|number| tx.send(number).unwrap());
        assert_flat(|| {
            burst();
            assert_eq!(rx.try_iter().count(), 200_000);
        });
        assert_flat(|| {
            burst();
            assert_eq!(rx.recv_batch(&mut Vec::new(), usize::MAX), Ok(200_000));
        });
    });
}

#[test]
fn a_long_lived_scope_keeps_nothing_of_those_that_have_ended() {
    in_own_process(|| {
        runtime(1).run(|| {
            gmp::scope(|scope| {
                let spawn_one = || {
                    let goroutine = scope.spawn(|| vec![0u8; 100]).goroutine().clone();
                    while goroutine.state() != State::Dead {
                        gmp::yield_now();
                    }
                };
                assert_flat(|| (0..scaled(30_000, 3000)).for_each(|_| spawn_one()));
            });
        });
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_mutex_and_a_word_share_one_cache_line() {
    assert_eq!(size_of::<gmp::sync::Mutex<u64>>(), 64);
}
