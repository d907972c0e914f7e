//! `sleep`, `park` and their races.

use crate::support::*;
use gmp::{State, go};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

/// Runs `test` on a plain thread, and as a goroutine for each number of Ps.
fn everywhere(test: fn()) {
    watchdog(test);
    run_on_each_procs(test);
}

#[test]
fn a_sleep_is_never_short() {
    everywhere(|| {
        let nap = |length| {
            let start = Instant::now();
            gmp::sleep(length);
            assert!(start.elapsed() >= length);
        };
        let lengths = (0..200).map(|step| Duration::from_nanos(step * step * step));
        join_all(lengths.map(|length| go!(nap(length))));
        nap(ms(2));
    });
}

#[test]
fn a_short_sleep_is_not_held_up_by_longer_ones() {
    with_each_procs(|runtime| {
        let long = [HOUR, Duration::MAX, Duration::from_secs(u64::MAX / 1_000_000_000)];
        let sleepers = long.map(|length| runtime.spawn(move || gmp::sleep(length)));
        sleepers.iter().for_each(|sleeper| await_state(sleeper, State::Waiting));
        (0..5).for_each(|_| runtime.run(|| gmp::sleep(ms(2))));
        for sleeper in sleepers {
            sleeper.goroutine().kill();
            assert!(sleeper.join().unwrap_err().is_killed());
        }
    });
}

#[test]
fn an_unpark_is_kept_for_one_park() {
    everywhere(|| {
        gmp::current().unpark();
        gmp::current().unpark();
        gmp::park();
        let start = Instant::now();
        assert!(!gmp::park_timeout(ms(2)));
        assert!(start.elapsed() >= ms(2));
        assert!(!gmp::park_timeout(Duration::ZERO));
        for timeout in [Duration::ZERO, Duration::MAX] {
            gmp::current().unpark();
            assert!(gmp::park_timeout(timeout));
        }
    });
}

#[test]
fn an_unpark_ends_neither_a_sleep_nor_a_join() {
    everywhere(|| {
        let (me, start) = (gmp::current(), Instant::now());
        let pest = go!((0..10).for_each(|_| (me.unpark(), gmp::sleep(ms(1))).0); 42);
        gmp::sleep(ms(5));
        assert!(start.elapsed() >= ms(5));
        assert_eq!(pest.join().unwrap(), 42);
        assert!(gmp::park_timeout(Duration::ZERO));
    });
}

#[test]
fn an_unpark_of_an_ended_goroutine_reaches_no_later_one() {
    run_on_each_procs(|| {
        for _ in 0..100 {
            let ended = go!(gmp::current().unpark(); gmp::current()).join().unwrap();
            let later = go!(gmp::park_timeout(Duration::from_micros(50)));
            ended.unpark();
            assert!(!later.join().unwrap());
        }
    });
}

#[test]
fn no_wake_up_is_lost_between_goroutines_threads_and_runtimes() {
    with_each_procs(|home| {
        let (abroad, laps) = (runtime(2), scaled(2000, 500));
        let (turn, ring) = (AtomicUsize::new(0), [(); 4].map(|()| std::sync::OnceLock::new()));
        let play = |seat: usize| {
            ring[seat].set(gmp::current()).unwrap();
            eventually(|| ring.iter().all(|player| player.get().is_some()));
            for lap in 0..laps {
                while turn.load(SeqCst) != 4 * lap + seat {
                    gmp::park();
                }
                turn.fetch_add(1, SeqCst);
                ring[(seat + 1) % 4].get().unwrap().unpark();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| home.run(|| play(0)));
            scope.spawn(|| home.run(|| play(1)));
            scope.spawn(|| abroad.run(|| play(2)));
            play(3);
        });
        assert_eq!(turn.into_inner(), 4 * laps);
    });
}

#[test]
fn a_timeout_that_races_with_an_unpark_leaves_no_wake_up_over() {
    everywhere(|| {
        for round in 0..scaled(1000, 200) as u64 {
            let (me, timeout) = (gmp::current(), Duration::from_micros(round % 40));
            let waker = go!(gmp::sleep(Duration::from_micros(round % 37)); me.unpark());
            let was_woken = gmp::park_timeout(timeout);
            waker.join().unwrap();
            assert_ne!(gmp::park_timeout(Duration::ZERO), was_woken, "the unpark counts exactly once");
            let start = Instant::now();
            assert!(!gmp::park_timeout(timeout));
            gmp::sleep(timeout);
            assert!(start.elapsed() >= 2 * timeout);
        }
    });
}

#[test]
fn a_timeout_that_races_with_an_end_leaves_no_wake_up_over() {
    everywhere(|| {
        for round in 0..scaled(1000, 200) as u64 {
            let timeout = Duration::from_micros(round % 40);
            let mut racer = go!(gmp::sleep(Duration::from_micros(round % 37)); round);
            let start = Instant::now();
            assert!(racer.wait_timeout(timeout) || start.elapsed() >= timeout);
            let start = Instant::now();
            gmp::sleep(timeout);
            assert!(start.elapsed() >= timeout);
            assert_eq!(racer.join().unwrap(), round);
        }
    });
}

#[test]
fn a_plain_thread_can_wait_while_its_thread_locals_are_destroyed() {
    thread_local!(static EARLY: std::cell::Cell<Option<OnDrop>> = const { std::cell::Cell::new(None) });
    watchdog(|| {
        let answer = Arc::new(AtomicUsize::new(0));
        let slot = answer.clone();
        let leaving = thread::spawn(move || {
            // Made before the runtime's own thread-local, and so destroyed after it.
            EARLY.set(Some(on_drop(move || {
                gmp::sleep(ms(1));
                slot.store(go!(gmp::sleep(ms(1)); 42).join().unwrap(), SeqCst);
            })));
            gmp::sleep(ms(1));
        });
        leaving.join().unwrap();
        assert_eq!(answer.load(SeqCst), 42);
    });
}

#[test]
fn a_wait_on_a_plain_thread_leaves_the_threads_own_token_alone() {
    watchdog(|| {
        std::thread::current().unpark();
        gmp::sleep(ms(5));
        let start = std::time::Instant::now();
        std::thread::park_timeout(HOUR);
        assert!(start.elapsed() < HANG);
    });
}
