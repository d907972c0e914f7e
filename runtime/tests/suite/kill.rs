//! Where a kill takes effect, and where it is put off.

use crate::support::*;
use gmp::{JoinHandle, Runtime, State, go};
use std::panic::catch_unwind;
use std::time::Duration;

const KILL_POINTS: [fn(); 9] = [
    gmp::park,
    gmp::yield_now,
    gmp::checkpoint,
    || gmp::sleep(HOUR),
    || gmp::sleep(Duration::ZERO),
    || _ = gmp::park_timeout(HOUR),
    || gmp::blocking(gmp::park),
    || beside_a_parked_goroutine(|parked| _ = parked.join()),
    || beside_a_parked_goroutine(|mut parked| _ = parked.wait_timeout(HOUR)),
];

fn beside_a_parked_goroutine(wait: fn(JoinHandle<()>)) {
    let parked = go!(gmp::park());
    let goroutine = parked.goroutine().clone();
    let _release = on_drop(move || goroutine.unpark());
    wait(parked);
}

#[track_caller]
fn assert_killed<T>(handle: JoinHandle<T>) {
    let error = handle.join().err().expect("it should be killed");
    assert!(error.is_killed() && !error.is_panic(), "{error}");
}

#[test]
fn a_kill_unwinds_at_every_kind_of_wait_whenever_it_comes() {
    with_each_procs(|runtime| {
        let drops = Drops::default();
        for point in KILL_POINTS {
            for delay in 0..20 {
                let (token, started) = (drops.token(), Latch::new(1));
                let has_started = started.clone();
                let victim = runtime.spawn(move || {
                    let _token = token;
                    has_started.signal();
                    loop {
                        point();
                    }
                });
                if delay > 0 {
                    started.wait();
                    gmp::sleep(Duration::from_micros(delay * delay / 2));
                }
                victim.goroutine().kill();
                assert_killed(victim);
            }
        }
        assert_eq!(drops.count(), 20 * KILL_POINTS.len());
    });
}

#[test]
fn a_kill_that_is_pending_unwinds_at_the_first_wait() {
    run_on_each_procs(|| KILL_POINTS.into_iter().for_each(|point| assert_killed(go!(gmp::current().kill(); point()))));
}

#[test]
fn a_goroutine_killed_before_it_starts_only_drops_its_closure() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (drops, ran, release) = (Drops::default(), Latch::new(1), Latch::new(1));
        let may_end = release.clone();
        await_state(&runtime.spawn(move || may_end.block_thread()), State::Running);
        let (sleeps, panics, run) = (drops.token_after(|| gmp::sleep(ms(1))), on_drop(panic_quietly), ran.clone());
        let victim = runtime.spawn(move || (run.signal(), drop(panics), drop(sleeps)));
        victim.goroutine().kill();
        assert_eq!(victim.goroutine().state(), State::Idle);
        release.signal();
        assert_killed(victim);
        assert_eq!((drops.count(), ran.is_open()), (1, false));
    });
}

#[test]
fn a_kill_is_not_a_panic_and_prints_nothing() {
    let ended = child(|| {
        let error = go!(gmp::current().kill(); gmp::park()).join().unwrap_err();
        assert!(error.to_string().ends_with("was killed"));
        let error = error.try_into_panic().unwrap_err();
        std::panic::set_hook(Box::new(|_| ()));
        assert_contains(panic_message(|| error.into_panic()), "was killed");
        assert_contains(panic_message(|| gmp::run(|| (gmp::current().kill(), gmp::park()))), "was killed");
    })
    .run();
    assert_eq!(ended.assert_success().stderr, "");
}

#[test]
fn a_goroutine_that_never_waits_again_keeps_its_result() {
    run_on_each_procs(|| {
        let me = go!(gmp::current().kill(); gmp::current()).join().unwrap();
        assert!(me.is_killed());
        let mut finished = go!(42);
        finished.wait_timeout(HOUR);
        finished.goroutine().kill();
        assert_eq!(finished.join().unwrap(), 42);
    });
}

#[test]
fn a_kill_that_is_caught_comes_again() {
    run_on_each_procs(|| {
        let caught = go!(gmp::current().kill(); KILL_POINTS.map(|point| catch_unwind(point).is_err()));
        assert_eq!(caught.join().unwrap(), [true; KILL_POINTS.len()]);
    });
}

#[test]
fn destructors_may_wait_while_a_kill_unwinds() {
    run_on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token_after(|| {
            gmp::current().kill();
            gmp::sleep(ms(1));
            gmp::yield_now();
            gmp::checkpoint();
            assert_eq!(go!(gmp::sleep(ms(1)); 42).join().unwrap(), 42);
        });
        assert_killed(go!(let _token = token; gmp::current().kill(); gmp::park()));
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_kill_is_put_off_until_the_last_guard_is_dropped() {
    run_on_each_procs(|| {
        let survived = Latch::new(1);
        let has_survived = survived.clone();
        let mut victim = go!(move || {
            let (outer, inner) = (gmp::defer_kill(), gmp::defer_kill());
            gmp::park();
            drop(outer);
            gmp::sleep(ms(1));
            gmp::checkpoint();
            assert!(gmp::current().is_killed());
            drop(inner);
            has_survived.signal();
            gmp::checkpoint();
        });
        await_state(&victim, State::Waiting);
        victim.goroutine().kill();
        assert!(!victim.wait_timeout(ms(2)));
        victim.goroutine().unpark();
        assert_killed(victim);
        assert!(survived.is_open());
    });
}

#[test]
fn neither_a_kill_nor_a_forgotten_guard_passes_to_the_next_goroutine() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            for _ in 0..100 {
                go!(|| std::mem::forget(gmp::defer_kill())).join().unwrap();
                assert_killed(go!(gmp::current().kill(); gmp::checkpoint()));
                assert!(go!(gmp::checkpoint()).join().is_ok());
            }
        });
    });
}

#[test]
fn killing_a_joiner_leaves_the_joined_goroutine_running() {
    run_on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token();
        let parked = go!(gmp::park(); token);
        let goroutine = parked.goroutine().clone();
        let joiner = go!(parked.join());
        await_state(&joiner, State::Waiting);
        joiner.goroutine().kill();
        assert_killed(joiner);
        assert_eq!((goroutine.is_killed(), drops.count()), (false, 0));
        goroutine.unpark();
        eventually(|| drops.count() == 1);
    });
}

#[test]
fn a_killed_caller_of_run_passes_the_kill_on_and_outlasts_the_borrower() {
    with_each_procs(|runtime| {
        let (drops, borrowing, handle) = (Drops::default(), Latch::new(1), runtime.handle());
        let (borrowers, lenders) = (drops.token_after(|| gmp::sleep(ms(5))), drops.clone());
        let lenders = drops.token_after(move || assert_eq!(lenders.count(), 1));
        let is_borrowing = borrowing.clone();
        let lender = runtime.spawn(move || {
            let _lent = lenders;
            handle.run(|| {
                let _token = borrowers;
                is_borrowing.signal();
                gmp::sleep(HOUR);
            });
        });
        borrowing.wait();
        lender.goroutine().kill();
        assert_killed(lender);
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_kill_that_races_with_an_unpark_and_a_timeout_resumes_the_goroutine_once() {
    run_on_each_procs(|| {
        let (drops, rounds) = (Drops::default(), scaled(1000, 200));
        for round in 0..rounds as u64 {
            let (token, pause) = (drops.token(), Duration::from_micros(round % 30));
            let victim = go!(let _token = token; loop { gmp::park_timeout(pause); });
            let (unparked, killed) = (victim.goroutine().clone(), victim.goroutine().clone());
            go!(gmp::sleep(pause); unparked.unpark());
            go!(gmp::sleep(pause); killed.kill());
            assert_killed::<()>(victim);
        }
        assert_eq!(drops.count(), rounds);
    });
}

#[test]
fn a_kill_guard_that_an_earlier_goroutine_left_behind_does_not_undo_a_later_ones() {
    thread_local!(static GUARD: std::cell::Cell<Option<gmp::KillGuard>> = const { std::cell::Cell::new(None) });
    with_procs(1, |runtime| {
        let guarded = || {
            let has_inherited = GUARD.replace(Some(gmp::defer_kill())).is_some();
            gmp::current().kill();
            gmp::sleep(ms(1));
            has_inherited
        };
        // Sooner or later a goroutine gets a fiber that another has had.
        runtime.run(|| while !gmp::spawn(guarded).join().expect("it was killed under its guard") {});
    });
}
