//! How a run ends, and what is left of it.

use crate::fixtures::{fails, watched};
use crate::support::process::{mappings, resident_bytes, threads};
use crate::support::{
    Drops, HOUR, assert_contains, child, eventually, in_own_process, ms, on_drop, panic_quietly, scaled,
};
use gmp::chan::{self, bounded};
use gmp::sim::{self, Explorer, Failure, FailureKind::*};
use gmp::sync::Mutex;
use gmp::{Sliced, Step, go, time};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn wait_for_ever() {
    _ = chan::never::<()>().recv();
}

fn lock_twice() {
    let lock = Mutex::new(());
    drop((lock.lock(), lock.lock()));
}

#[track_caller]
fn is_too_long(program: fn()) -> Failure {
    let failure = watched(move || Explorer::new().step_limit(1000).explore(1, program)).unwrap_err();
    assert_eq!(failure.kind(), StepLimit, "{failure}");
    failure
}

#[test]
fn a_panic_fails_the_run_even_if_it_is_joined() {
    let failure = fails(Panic, || _ = go!(panic_quietly::<()>()).join());
    assert_contains(&failure, "goroutine 2 (spawned at runtime/tests/sim/endings.rs");
    assert_contains(&failure, "on purpose");
}

#[test]
fn a_deadlock_of_some_is_found_though_main_returns() {
    assert_contains(fails(Leak, || _ = go!(lock_twice())), "waits for a mutex");
}

#[test]
fn a_deadlock_of_some_is_named_beside_a_ticker() {
    let failure = is_too_long(|| {
        go!(chan::tick(ms(1)).iter().count());
        go!(lock_twice()).join().unwrap();
    });
    assert_contains(&failure, "perhaps in a deadlock: goroutines 1, 3\n");
    assert!(!failure.to_string().contains("the clock stands still"));
}

#[test]
fn a_ticker_that_outlives_main_is_a_leak() {
    let program = || _ = go!(chan::tick(HOUR).iter().count());
    let failure = watched(move || Explorer::new().step_limit(1000).explore(1, program)).unwrap_err();
    assert_eq!(failure.kind(), Leak);
    assert_contains(failure, "timers still wake goroutine 2 after 1000 steps: a leak\nseed 0");
}

#[test]
fn a_goroutine_that_spins_after_main_reaches_the_step_limit() {
    let spin = || loop {
        gmp::yield_now();
    };
    let failure = watched(move || Explorer::new().step_limit(1000).explore(1, || _ = gmp::spawn(spin))).unwrap_err();
    assert_eq!(failure.kind(), StepLimit);
    assert_contains(failure, "the run goes on after 1000 steps, though main has returned");
}

#[test]
fn polling_for_a_sleeper_is_explained() {
    let failure = is_too_long(|| {
        let timer = time::Timer::new(ms(1));
        while timer.try_recv().is_err() {}
    });
    assert_contains(failure, "the clock stands still");
}

#[test]
fn a_main_that_polls_and_never_parks_is_ended_too() {
    is_too_long(|| {
        let is_done = Mutex::new(false);
        while !*is_done.lock() {}
    });
    is_too_long(|| {
        let (context, _cancel) = gmp::Context::background().with_timeout(HOUR);
        while !context.is_cancelled() {}
    });
}

#[test]
fn the_step_limit_is_for_each_run_and_takes_any_number() {
    let explore = |limit| Explorer::new().step_limit(limit).explore(20, || (0..9).for_each(|_| gmp::yield_now()));
    let kinds = watched(move || [0, 9, 10, u64::MAX].map(|limit| explore(limit).err().map(|failure| failure.kind())));
    assert_eq!(kinds, [Some(StepLimit), Some(StepLimit), None, None]);
}

#[test]
fn main_borrows_and_runs_as_often_as_asked() {
    for runs in [0, 1, 50] {
        let count = watched(move || {
            let count = AtomicUsize::new(0);
            sim::explore(runs, || gmp::scope(|s| _ = s.spawn(|| count.fetch_add(1, SeqCst)))).unwrap();
            count.into_inner()
        });
        assert_eq!(count, runs as usize);
    }
}

#[test]
fn all_destructors_have_run_when_a_failure_is_returned() {
    for (kind, end) in [(Deadlock, wait_for_ever as fn()), (Panic, panic_quietly), (Leak, || ())] {
        let drops = Drops::default();
        let own = drops.clone();
        fails(kind, move || {
            // One of them waits in its destructor.
            let [a, b, c, _d] = [own.token(), own.token_after(|| gmp::sleep(HOUR)), own.token(), own.token()];
            go!(move || (wait_for_ever(), a));
            go!(move || (lock_twice(), b));
            std::mem::forget(Sliced::new(move || (&c, Step::Idle).1));
            end();
        });
        assert_eq!(drops.count(), 4, "after a {kind:?}");
    }
}

#[test]
fn a_scope_that_borrows_from_the_caller_has_ended_when_a_failure_is_returned() {
    let holders = watched(|| {
        let lock = Mutex::new(0);
        let hold = || (lock.lock(), wait_for_ever()).1;
        assert_eq!(
            sim::explore(1, || gmp::scope(|s| (0..3).for_each(|_| _ = s.spawn(hold)))).unwrap_err().kind(),
            Deadlock
        );
        usize::from(lock.is_locked())
    });
    assert_eq!(holders, 0);
}

#[test]
fn goroutines_that_resist_a_kill_are_left_behind() {
    let shielded = || (gmp::defer_kill(), wait_for_ever()).1;
    let in_destructor = || (on_drop(wait_for_ever), wait_for_ever()).1;
    let catches = || while std::panic::catch_unwind(wait_for_ever).is_err() {};
    let comes_back = || {
        fn phoenix() {
            let _heir = on_drop(|| _ = go!(phoenix()));
            wait_for_ever();
        }
        phoenix();
    };
    for resist in [shielded as fn(), in_destructor, catches, comes_back] {
        fails(Deadlock, move || go!(resist()).join().unwrap());
    }
}

#[test]
fn a_main_that_borrows_and_cannot_be_unwound_aborts_with_the_report() {
    let ended = child(|| {
        let (_tx, rx) = bounded::<()>(0);
        _ = sim::explore(1, || _ = (gmp::defer_kill(), rx.recv()));
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "main cannot be unwound");
    assert_contains(&ended.stderr, "seed 0");
}

#[test]
fn the_report_is_printed_before_a_destructor_that_panics_aborts_the_process() {
    let ended = child(|| {
        _ = sim::explore(1, || {
            let worker = go!(wait_for_ever());
            let _pool = on_drop(|| worker.join().unwrap());
            wait_for_ever();
        });
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "deadlock: all goroutines wait");
    assert_contains(&ended.stderr, "seed 0");
}

#[test]
fn explorations_leave_no_threads_and_no_memory() {
    in_own_process(|| {
        let threads_before = threads();
        let round = || {
            for _ in 0..scaled(200, 20) {
                let program = |end: fn()| {
                    let ballast = Arc::new(vec![1u8; 1 << 16]);
                    (0..4).map(|_| ballast.clone()).for_each(|own| _ = go!(move || (gmp::sleep(HOUR), end(), own)));
                };
                sim::explore(5, || program(|| ())).unwrap();
                sim::explore(5, || program(wait_for_ever)).unwrap_err();
                sim::explore(5, || program(panic_quietly)).unwrap_err();
                eventually(|| threads() == threads_before);
            }
            (resident_bytes(), mappings())
        };
        let (before, after) = (round(), round());
        assert!(after.0 < before.0 + (1 << 20) && after.1 < before.1 + 20, "from {before:?} to {after:?}");
    });
}
