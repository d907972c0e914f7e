//! What a shutdown lets finish.

use crate::fixtures::*;
use crate::sliced::sliced_on;
use crate::support::*;
use gmp::{Builder, Priority, Runtime, Sliced, Step, chan, go};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

fn owning_each_procs(test: fn(Runtime)) {
    PROCS.into_iter().for_each(|procs| watchdog(move || test(runtime(procs))));
}

#[test]
fn queued_sleeping_and_sliced_work_finishes_and_so_does_what_it_spawns() {
    owning_each_procs(|runtime| {
        let (tx, rx) = chan::unbounded();
        let work = move || {
            gmp::sleep(ms(5));
            Sliced::new(move || (tx.send(()), Step::Done).1).wake();
        };
        for level in [Priority::Low, Priority::Normal, Priority::High] {
            Builder::new().priority(level).spawn_on(&runtime, work.clone()).unwrap();
            let (work, mut slices) = (work.clone(), 0..10);
            let slice = move || slices.next().map_or(Step::Idle, |_| (gmp::spawn(work.clone()), Step::Again).1);
            Builder::new().priority(level).sliced_on(&runtime, slice).unwrap().wake();
        }
        let is_pinned = can_pin().then(|| pin(&runtime, 0, work.clone())).is_some();
        runtime.spawn(move || (gmp::lock_os_thread(), gmp::sleep(ms(5)), go!(work())).2);
        runtime.drain();
        assert_eq!(rx.len(), 34 + usize::from(is_pinned));
    });
}

#[test]
fn tasks_that_wake_each_other_all_get_to_the_end() {
    const HOPS: usize = 500;
    for _ in 0..5 {
        owning_each_procs(|runtime| {
            let (ring, hops) = (Arc::new(OnceLock::<Vec<Sliced>>::new()), Arc::new(AtomicUsize::new(0)));
            let member = |index: usize| {
                let (ring, hops) = (ring.clone(), hops.clone());
                sliced_on(&runtime, move || {
                    if hops.fetch_add(1, SeqCst) + 1 < HOPS {
                        ring.get().unwrap()[(index + 1) % 3].wake();
                    }
                    Step::Idle
                })
            };
            let tasks = ring.get_or_init(|| (0..3).map(member).collect());
            tasks[0].wake();
            runtime.shutdown(HANG / 2).unwrap();
            assert_eq!(hops.load(SeqCst), HOPS);
            assert!(tasks.iter().all(|task| task.join().err().is_none_or(|error| error.is_killed())));
        });
    }
}

#[test]
fn an_idle_task_lasts_as_long_as_a_goroutine_could_wake_it() {
    owning_each_procs(|runtime| {
        let task = sliced_on(&runtime, || Step::Done);
        let waker = task.clone();
        runtime.spawn(move || (gmp::sleep(ms(20)), waker.wake()));
        runtime.drain();
        task.join().unwrap();
    });
}

#[test]
fn at_the_limit_a_busy_task_is_a_leftover_and_an_idle_one_is_not() {
    for _ in 0..25 {
        owning_each_procs(|runtime| {
            let (busy, _idle) = (sliced_on(&runtime, || Step::Again), sliced_on(&runtime, || Step::Idle));
            busy.wake();
            let left = runtime.shutdown(ms(2)).unwrap_err();
            let ids = Vec::from_iter(left.goroutines().iter().map(|left| left.goroutine.id()));
            assert_eq!(ids, [busy.goroutine().id()]);
            assert!(busy.join().unwrap_err().is_killed());
        });
    }
}

/// Longer than a shutdown waits beyond its limit.
const SLOW: std::time::Duration = ms(700);

thread_local!(static KEPT: std::cell::Cell<Option<OnDrop>> = const { std::cell::Cell::new(None) });

#[test]
fn a_drain_waits_for_slow_destructors() {
    let places: [fn(&Runtime, OnDrop) -> Option<Sliced>; 2] = [
        |runtime, value| {
            runtime.run(|| KEPT.set(Some(value)));
            None
        },
        |runtime, value| {
            Some(sliced_on(runtime, move || {
                let _kept = &value;
                Step::Idle
            }))
        },
    ];
    for place in places {
        watchdog(move || {
            let (runtime, drops) = (runtime(2), Drops::default());
            let _task = place(&runtime, drops.token_after(|| std::thread::sleep(SLOW)));
            runtime.drain();
            assert_eq!(drops.count(), 1);
        });
    }
}

#[test]
fn a_shutdown_that_gives_up_on_a_destructor_says_so() {
    watchdog(|| {
        let (runtime, drops, gate) = (runtime(2), Drops::default(), Latch::new(1));
        let held = gate.clone();
        runtime.run(|| KEPT.set(Some(drops.token_after(move || held.block_thread()))));
        let left = runtime.shutdown(ms(1)).unwrap_err();
        assert!(left.has_unfinished_destructors() && left.goroutines().is_empty());
        assert_contains(left, "gave up waiting for a thread-local's destructor");
        gate.signal();
        eventually(|| drops.count() == 1);
    });
}
