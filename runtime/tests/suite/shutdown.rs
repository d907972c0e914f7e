//! A runtime's end, and the process's.

use crate::support::process::threads;
use crate::support::*;
use gmp::{Builder, State, go};
use std::panic::catch_unwind;
use std::thread;
use std::time::Duration;

fn for_each_procs(test: fn(gmp::Runtime)) {
    PROCS.into_iter().for_each(|procs| watchdog(move || test(runtime(procs))));
}

#[test]
fn shutdown_waits_for_goroutines_and_for_those_that_they_spawn() {
    fn relay(left: usize, baton: OnDrop) {
        gmp::sleep(ms(1));
        if left > 0 {
            go!(relay(left - 1, baton));
        }
    }
    for_each_procs(|runtime| {
        let drops = Drops::default();
        let baton = drops.token_after(|| assert!(!thread::panicking()));
        runtime.spawn(|| relay(20, baton));
        runtime.shutdown(Duration::MAX).unwrap();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn shutdown_kills_and_reports_what_is_left_at_the_limit() {
    for_each_procs(|runtime| {
        let drops = Drops::default();
        let left = Vec::from_iter((0..25).map(|index| {
            let token = drops.token();
            Builder::new().name(format!("idler {index}")).spawn_on(&runtime, move || (gmp::sleep(HOUR), drop(token)))
        }));
        let left = Vec::from_iter(left.into_iter().map(Result::unwrap));
        left.iter().for_each(|idler| await_state(idler, State::Waiting));
        let report = runtime.shutdown(ms(5)).unwrap_err();
        assert_eq!(report.goroutines().len(), 25);
        for idler in left {
            let entry = report.goroutines().iter().find(|entry| entry.goroutine == *idler.goroutine());
            assert_eq!(entry.unwrap().state, State::Waiting);
            assert!(idler.join().unwrap_err().is_killed());
        }
        assert_eq!(drops.count(), 25);
        for part in ["25 goroutines did not", "\"idler 0\"", file!(), "was waiting, and has been killed", "and 5 more"]
        {
            assert_contains(&report, part);
        }
    });
}

#[test]
fn dropping_a_runtime_kills_goroutines_in_every_state() {
    fn breed(drops: Drops) {
        let _token = drops.token();
        go!(breed(drops));
    }
    for_each_procs(|runtime| {
        let (drops, handle) = (Drops::default(), runtime.handle());
        let waits: [fn(); 4] = [gmp::park, gmp::yield_now, gmp::checkpoint, || gmp::sleep(ms(1))];
        let all = Vec::from_iter(waits.into_iter().cycle().take(40).map(|wait| {
            let token = drops.token();
            runtime.spawn(move || {
                let _token = token;
                loop {
                    wait();
                }
            })
        }));
        runtime.spawn(|| breed(Drops::default()));
        runtime.run(|| ());
        drop(runtime);
        assert!(all.into_iter().all(|one| one.join().is_err_and(|error| error.is_killed())));
        assert_eq!(drops.count(), 40);
        eventually(|| handle.metrics().goroutines == 0 && handle.metrics().threads == 0);
    });
}

#[test]
fn shutdown_gives_up_on_goroutines_that_will_not_stop_and_cleans_up_when_they_do() {
    in_own_process(|| {
        let refusals: [fn(&Latch); 4] = [
            Latch::block_thread,
            Latch::spin,
            |release| (gmp::defer_kill(), release.wait()).1,
            |release| {
                while !release.is_open() {
                    _ = catch_unwind(gmp::park);
                }
            },
        ];
        let before = threads();
        let (runtime, started, release) = (runtime(2), Latch::new(4), Latch::new(1));
        let stubborn = refusals.map(|refuse| {
            let (started, release) = (started.clone(), release.clone());
            runtime.spawn(move || {
                started.signal();
                refuse(&release);
            })
        });
        started.wait();
        await_state(&stubborn[2], State::Waiting);
        let report = runtime.shutdown(ms(10)).unwrap_err();
        assert_eq!(report.to_string().matches("has not stopped").count(), 4, "{report}");
        release.signal();
        join_all(stubborn);
        eventually(|| threads() == before);
    });
}

#[test]
fn a_goroutine_can_shut_down_its_own_runtime() {
    for_each_procs(|runtime| {
        let (handle, parked) = (runtime.handle(), runtime.spawn(gmp::park));
        let inside = handle.spawn(move || (runtime.shutdown(ms(5)), gmp::current().is_killed()));
        let (report, is_killed) = inside.join().unwrap();
        assert_eq!((report.unwrap_err().goroutines().len(), is_killed), (1, true));
        assert!(parked.join().unwrap_err().is_killed());
        eventually(|| handle.metrics().threads == 0);
    });
}

#[test]
fn a_goroutine_can_drop_its_own_runtime_or_another() {
    for_each_procs(|own| {
        let (handle, other) = (own.handle(), runtime(2));
        let parked = [own.spawn(gmp::park), other.spawn(gmp::park)];
        handle.spawn(move || drop((other, own))).join().unwrap();
        assert!(parked.into_iter().all(|parked| parked.join().unwrap_err().is_killed()));
    });
}

#[test]
fn a_spawn_after_shutdown_is_answered_at_once() {
    for_each_procs(|runtime| {
        let (handle, drops, finished) = (runtime.handle(), Drops::default(), runtime.spawn(|| 42));
        runtime.shutdown(HANG).unwrap();
        let refuse = || {
            let token = drops.token();
            let refused = handle.spawn(move || drop(token));
            assert!(refused.is_finished() && refused.join().unwrap_err().is_killed());
            let token = drops.token();
            assert_contains(Builder::new().spawn_on(&handle, move || drop(token)).unwrap_err(), "shut down");
        };
        refuse();
        gmp::run(refuse);
        assert_contains(panic_message(|| handle.run(|| ())), "shut down");
        assert_eq!((drops.count(), handle.metrics().goroutines), (4, 0));
        let goroutine = finished.goroutine().clone();
        assert_eq!(finished.join().unwrap(), 42);
        goroutine.unpark();
        goroutine.kill();
    });
}

#[test]
fn a_spawn_that_races_with_shutdown_is_run_or_refused() {
    watchdog(|| {
        for round in 0..scaled(200, 50) {
            let (runtime, drops, spawning) = (runtime(PROCS[round % 3]), Drops::default(), Latch::new(1));
            let handle = runtime.handle();
            thread::scope(|scope| {
                let spawner = scope.spawn(|| {
                    spawning.signal();
                    let spawn = |token| handle.spawn(move || (gmp::yield_now(), drop(token)));
                    Vec::from_iter((0..100).map(|_| spawn(drops.token())))
                });
                spawning.wait();
                _ = runtime.shutdown(if round % 2 == 0 { HANG } else { Duration::ZERO });
                let errors = spawner.join().unwrap().into_iter().filter_map(|spawned| spawned.join().err());
                assert_eq!(errors.filter(|error| !error.is_killed()).count(), 0);
            });
            assert_eq!(drops.count(), 100);
        }
    });
}

#[test]
fn the_program_exits_when_main_returns_whatever_other_goroutines_do() {
    let body = || {
        let never = Latch::new(1);
        await_state(&go!(gmp::blocking(|| thread::sleep(HOUR))), State::Syscall);
        await_state(&go!(block_for(HOUR)), State::Running);
        await_state(&go!(gmp::sleep(HOUR)), State::Waiting);
        await_state(&go!(never.spin()), State::Running);
    };
    let child = child(|| match &*std::env::var("WAY").unwrap() {
        "default runtime" => gmp::run(body),
        "own runtime" => runtime(2).run(body),
        _ => gmp::run(|| {
            body();
            std::process::exit(7);
        }),
    });
    for (way, code) in [("default runtime", 0), ("own runtime", 0), ("exit from a goroutine", 7)] {
        assert_eq!(child.run_with(&[("WAY", way)]).status.code(), Some(code));
    }
}
