//! What a host of scripts relies on: the deadlock report, `stop`, and the cap on goroutines.

use crate::support::process::{child, in_own_process};
use crate::support::*;
use gmp::sync::{Barrier, Condvar, Mutex, RwLock, Semaphore, WaitGroup};
use gmp::{Reason, Runtime, State, chan, go, select};
use std::sync::Arc;
use std::time::Duration;

fn sealed(procs: usize) -> Runtime {
    Runtime::builder().procs(procs).sealed(true).build().unwrap()
}

#[test]
fn a_deadlock_says_who_waits_for_what_and_where() {
    macro_rules! waits {
        ($reason:ident, $wait:expr) => {
            (Reason::$reason, line!(), (|| _ = $wait) as fn())
        };
    }
    fn held<T: 'static, G>(lock: T, take: fn(&'static T) -> G) -> &'static T {
        let lock = &*Box::leak(Box::new(lock));
        std::mem::forget(take(lock));
        lock
    }
    fn busy_group() -> WaitGroup {
        let group = WaitGroup::new();
        group.add(1);
        group
    }
    let waits = [
        waits!(Park, gmp::park()),
        waits!(Sleep, gmp::sleep(Duration::MAX)),
        waits!(Send, chan::bounded(0).0.send(())),
        waits!(Receive, chan::bounded::<()>(0).1.recv()),
        waits!(Receive, chan::bounded::<()>(0).1.iter().count()),
        waits!(Select, select!(recv(chan::never::<()>()) -> _ => ())),
        waits!(Mutex, held(Mutex::new(()), Mutex::lock).lock()),
        waits!(Read, held(RwLock::new(()), RwLock::write).read()),
        waits!(Write, held(RwLock::new(()), RwLock::read).write()),
        waits!(Condvar, Condvar::new().wait(&mut Mutex::new(()).lock())),
        waits!(Semaphore, Semaphore::new(0).acquire()),
        waits!(Barrier, Barrier::new(2).wait()),
        waits!(WaitGroup, busy_group().wait()),
        waits!(Join, go!(gmp::park()).join()),
        waits!(Scope, gmp::scope(|scope| _ = scope.spawn(gmp::park))),
    ];
    watchdog(move || {
        for (reason, line, wait) in waits {
            let error = sealed(2).try_run(wait).unwrap_err();
            let all = error.deadlock().unwrap().goroutines();
            let main = all.iter().find(|waiting| waiting.goroutine.name() == Some("main")).unwrap();
            assert_eq!((main.reason, main.site.file(), main.site.line()), (reason, file!(), line));
            assert_contains(&error, &format!("waits {reason} at {}", main.site));
        }
    });
}

#[test]
fn run_panics_with_a_short_report_and_unwinds_its_goroutine() {
    for procs in PROCS {
        watchdog(move || {
            let (runtime, drops) = (sealed(procs), Drops::default());
            let report = panic_message(|| {
                runtime.run(|| {
                    let _held = drops.token();
                    join_all((0..scaled(1000, 100)).map(|_| go!(gmp::park())));
                })
            });
            assert_contains(&report, "deadlock");
            assert_contains(&report, &format!("(and {} more like it)", scaled(999, 99)));
            assert_eq!((report.lines().count(), drops.count()), (3, 1));
            assert_eq!(runtime.run(|| 7), 7);
        });
    }
}

#[test]
fn a_timer_or_a_blocked_or_busy_goroutine_is_no_deadlock() {
    watchdog(|| {
        let delays: [fn(); 3] =
            [|| gmp::sleep(ms(300)), || std::thread::sleep(ms(300)), || _ = chan::after(ms(300)).recv()];
        for delay in delays {
            assert!(sealed(2).try_run(|| go!(delay()).join().unwrap()).is_ok());
        }
        let (tx, rx) = chan::bounded(0);
        let called = sealed(2).try_run(|| (gmp::time::after_func(ms(300), move || tx.send(1)), rx.recv()).1);
        assert_eq!(called.unwrap(), Ok(1));
    });
}

#[test]
fn a_goroutine_that_a_plain_thread_will_feed_is_no_deadlock() {
    in_own_process(|| {
        let (tx, rx) = chan::bounded(0);
        std::thread::spawn(move || (0..3).try_for_each(|n| (std::thread::sleep(ms(200)), tx.send(n)).1));
        assert_eq!(gmp::run(|| rx.iter().sum::<u32>()), 3);
    });
}

/// The test harness has threads of its own, so this takes a program.
#[test]
fn without_a_seal_a_deadlock_is_reported_once_the_last_foreign_thread_has_gone() {
    let source = r#"
        fn main() {
            let (tx, rx) = gmp::chan::bounded::<u32>(0);
            let _kept = tx.clone();
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(300));
                tx.send(5).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(200));
            });
            gmp::run(|| rx.iter().for_each(|n| println!("got {n}")));
        }"#;
    let ended = programs::Scratch::new().run_rust(source);
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(101), "got 5\n"));
    assert_contains(&ended.stderr, "waits to receive at");
}

#[test]
fn a_deadlock_is_returned_though_a_destructor_of_main_joins_one_who_is_stuck() {
    watchdog(|| {
        let error = sealed(2).try_run(|| {
            let worker = gmp::spawn(gmp::park);
            let _pool = on_drop(|| assert!(worker.join().unwrap_err().is_killed()));
            gmp::park();
        });
        let reasons = Vec::from_iter(error.unwrap_err().deadlock().unwrap().goroutines().iter().map(|one| one.reason));
        assert_eq!(reasons, [gmp::Reason::Park; 2]);
    });
}

#[test]
fn a_deadlock_that_a_kill_cannot_end_is_printed() {
    let ended = child(|| {
        let runtime = sealed(1);
        let handle = runtime.handle();
        std::thread::spawn(move || handle.run(|| (gmp::defer_kill(), gmp::park()).1));
        // Nothing announces the report, which is due within milliseconds of the standstill.
        std::thread::sleep(ms(2000));
    });
    assert_contains(&ended.run().assert_success().stderr, "deadlock, and the main goroutine is putting off its kill");
}

#[test]
fn stop_ends_all_that_a_script_started_and_names_what_would_not_stop() {
    watchdog(|| {
        let (script, bystander, release, drops) = (runtime(2), runtime(1), Latch::new(1), Drops::default());
        let other = bystander.spawn(gmp::park);
        let (started, theirs) = (Latch::new(3), release.clone());
        let (signal, token) = (started.clone(), drops.token_after(|| drop(go!(gmp::park()))));
        script.spawn(move || {
            let (first, second) = (signal.clone(), signal.clone());
            go!((token, first.signal(), gmp::park()).2);
            go!({
                second.signal();
                loop {
                    gmp::checkpoint();
                }
            });
            gmp::Builder::new().name("stubborn").spawn(move || (signal.signal(), theirs.block_thread()).1).unwrap();
        });
        started.wait();
        assert!(script.stop(Duration::ZERO).is_err());
        eventually(|| script.metrics().goroutines == 1);
        let leftovers = script.stop(ms(1)).unwrap_err();
        let [stuck] = leftovers.goroutines() else { panic!("{leftovers}") };
        assert_eq!((stuck.goroutine.name(), stuck.goroutine.spawn_site().unwrap().file()), (Some("stubborn"), file!()));
        assert_eq!(drops.count(), 1);
        release.signal();
        script.stop(HANG).unwrap();
        assert!(script.spawn(|| ()).join().unwrap_err().is_killed());
        other.goroutine().unpark();
        other.join().unwrap();
    });
}

#[test]
fn at_the_cap_every_kind_of_spawn_fails_until_a_goroutine_ends() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).max_goroutines(3).build().unwrap();
        let parked = [(); 2].map(|()| runtime.spawn(gmp::park));
        runtime.run(|| {
            let drops = Drops::default();
            let token = drops.token();
            let error = gmp::Builder::new().spawn(move || drop(token)).unwrap_err();
            assert_eq!((error.kind(), drops.count()), (std::io::ErrorKind::QuotaExceeded, 1));
            assert_contains(error, "limit of 3 goroutines");
            assert_contains(panic_message(|| go!(())), "limit of 3");
            assert_contains(panic_message(|| gmp::time::after_func(HOUR, || ())), "limit of 3");
            assert_contains(panic_message(|| gmp::scope(|scope| drop(scope.spawn(|| ())))), "limit of 3");
            let group = WaitGroup::new();
            assert_contains(panic_message(|| group.go(|| ())), "limit of 3");
            group.wait();
            let mut set = gmp::JoinSet::new();
            set.spawn(|| ());
            assert_contains(set.next().unwrap().unwrap_err(), "limit of 3");

            let [first, _] = &parked;
            first.goroutine().unpark();
            eventually(|| first.is_finished());
            (0..1000).for_each(|n| assert_eq!(go!(move || n).join().unwrap(), n));
        });
        assert_eq!(parked[1].goroutine().state(), State::Waiting);
        assert_contains(Runtime::builder().max_goroutines(0).build().unwrap_err(), "max_goroutines is 0");
    });
}

#[test]
fn racing_spawns_never_exceed_the_cap() {
    watchdog(|| {
        let runtime = Arc::new(Runtime::builder().procs(2).max_goroutines(50).build().unwrap());
        let fill = |runtime: Arc<Runtime>| {
            std::thread::spawn(move || {
                (0..100).filter(|_| gmp::Builder::new().spawn_on(&runtime, gmp::park).is_ok()).count()
            })
        };
        let threads = [(); 4].map(|()| fill(runtime.clone()));
        assert_eq!(threads.map(|thread| thread.join().unwrap()).iter().sum::<usize>(), 50);
    });
}

#[test]
fn a_deadlock_is_reported_once_the_last_timer_is_stopped_from_outside() {
    watchdog(|| {
        let runtime = sealed(2);
        let call = runtime.run(|| gmp::time::after_func(HOUR, || ()));
        std::thread::spawn(move || (std::thread::sleep(ms(300)), call.stop()));
        assert!(runtime.try_run(gmp::park).unwrap_err().deadlock().is_some());
    });
}
