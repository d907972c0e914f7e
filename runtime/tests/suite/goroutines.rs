//! Spawning, joining, and what handles tell.

use crate::support::*;
use gmp::{Builder, Goroutine, Handle, JoinError, JoinHandle, Leftovers, Metrics, Runtime, State, go};
use std::collections::HashSet;
use std::panic::panic_any;
use std::thread;

const fn can_be_shared<T: Send + Sync + std::fmt::Debug + 'static>(_: Option<&T>) {}

const _: () = can_be_shared::<(Runtime, Handle, Goroutine, Metrics, Builder, gmp::RuntimeBuilder)>(None);
const _: () = can_be_shared::<(JoinHandle<std::cell::Cell<u8>>, JoinError, Leftovers)>(None);

#[test]
fn closures_and_results_of_any_size_and_alignment_arrive_whole() {
    #[derive(Clone, Copy, PartialEq, Debug)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn round_trip<T: Clone + PartialEq + std::fmt::Debug + Send + 'static>(value: T) {
        let sent = value.clone();
        assert_eq!(go!(move || sent).join().unwrap(), value);
    }
    run_on_each_procs(|| {
        round_trip(());
        round_trip(u128::MAX);
        round_trip([7u8; 47]);
        round_trip([7u8; 48]);
        round_trip([7u8; 49]);
        round_trip([7u64; 2000]);
        round_trip(Aligned(7));
        round_trip(String::from("owned"));
    });
}

#[test]
fn run_lends_its_closure_a_borrow_from_a_thread_or_any_goroutine() {
    with_each_procs(|home| {
        let (mut steps, abroad) = (Vec::new(), runtime(1));
        home.run(|| {
            steps.push(gmp::current().name().unwrap().to_owned());
            home.run(|| steps.push("same".into()));
            abroad.run(|| gmp::run(|| steps.push("other".into())));
        });
        assert_eq!(steps, ["main", "same", "other"]);
    });
}

#[test]
fn run_passes_a_panic_on_and_does_not_wait_for_other_goroutines() {
    with_procs(2, |runtime| {
        assert_eq!(panic_message(|| runtime.run(panic_quietly::<()>)), "on purpose");
        let parked = runtime.run(|| go!(gmp::park()));
        assert!(!parked.is_finished());
        parked.goroutine().unpark();
    });
}

#[test]
fn a_panic_ends_only_its_goroutine_and_join_returns_it() {
    let test = || {
        let text = go!(panic!("number {}", std::hint::black_box(7))).join().unwrap_err();
        assert!(text.is_panic() && !text.is_killed());
        assert_contains(&text, "panicked: number 7");
        assert_contains(format!("{text:?}"), &format!("spawned at {}", file!()));
        assert_eq!(*text.into_panic().downcast::<String>().unwrap(), "number 7");

        let other = go!(|| panic_any(7u8)).join().unwrap_err();
        assert!(other.to_string().ends_with("panicked"));
        assert_eq!(*other.try_into_panic().unwrap().downcast::<u8>().unwrap(), 7);
        assert!(!go!(thread::panicking()).join().unwrap());
    };
    in_own_process(|| run_on_each_procs(test));
}

#[test]
fn a_panics_message_names_the_goroutine_and_reaches_the_users_hook() {
    let line = line!() + 3;
    let ended = child(|| {
        std::panic::set_hook(Box::new(|info| eprintln!("hook: {}", info.payload_as_str().unwrap())));
        _ = Builder::new().name("loser").spawn(|| panic!("first")).unwrap().join();
        _ = thread::spawn(|| panic!("second")).join();
    })
    .run();
    let lines = Vec::from_iter(ended.assert_success().stderr.lines());
    assert_contains(lines[0], &format!("\"loser\" (spawned at {}:{line}:", file!()));
    assert_eq!(lines[1..], ["hook: first", "hook: second"]);
}

#[test]
fn a_goroutine_has_the_name_and_site_that_it_was_given() {
    with_procs(1, |runtime| {
        let (named, line) = (Builder::new().name("a\nb").spawn_on(runtime, gmp::current).unwrap(), line!());
        let outside = named.goroutine().clone();
        assert_contains(format!("{named:?}"), r#""a\nb""#);
        assert_eq!(named.join().unwrap(), outside);
        assert_eq!((outside.name(), outside.spawn_site().unwrap().line()), (Some("a\nb"), line));
        assert!(outside.to_string().starts_with(&format!(r#"goroutine {} "a\nb" (spawned at "#, outside.id())));

        let site = |goroutine: Goroutine| goroutine.spawn_site().map(|site| (site.file(), site.line()));
        assert_eq!(site(runtime.spawn(gmp::current).join().unwrap()), Some((file!(), line!())));
        assert_eq!(site(gmp::spawn(gmp::current).join().unwrap()), Some((file!(), line!())));
        assert_eq!(site(Builder::new().spawn(gmp::current).unwrap().join().unwrap()), Some((file!(), line!())));
        assert_eq!(site(runtime.run(gmp::current)), Some((file!(), line!())));
        assert_eq!(site(gmp::run(gmp::current)), Some((file!(), line!())));
        assert_eq!(runtime.spawn(gmp::current).join().unwrap().name(), None);
    });
}

#[test]
fn current_stands_for_a_plain_thread_which_cannot_be_killed() {
    watchdog(|| {
        let me = gmp::current();
        assert_eq!((&me, me.name(), me.spawn_site(), me.state()), (&gmp::current(), None, None, State::Running));
        assert_contains(&me, "plain thread");
        me.kill();
        gmp::sleep(ms(1));
        gmp::checkpoint();
        gmp::yield_now();
        assert!(!me.is_killed());

        let gone = thread::spawn(gmp::current).join().unwrap();
        gone.unpark();
        assert_ne!(gone, me);
    });
}

#[test]
fn ids_are_never_reused() {
    watchdog(|| {
        let mut ids = HashSet::new();
        for procs in PROCS {
            let id = || gmp::current().id();
            let runtime = runtime(procs);
            let batches = join_all((0..4).map(|_| runtime.spawn(move || join_all((0..1500).map(|_| go!(id))))));
            assert!(batches.concat().into_iter().all(|id| ids.insert(id)));
            assert!(ids.insert(runtime.run(id)));
        }
    });
}

#[test]
fn the_state_follows_the_goroutine_through_its_life() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        runtime.run(|| {
            // A fresh slice, in which the spawn does not yield.
            let subject = std::iter::repeat_with(|| go!(gmp::park(); gmp::blocking(|| gmp::current().state())))
                .find(|subject| subject.goroutine().state() == State::Idle || (subject.goroutine().kill(), false).1)
                .unwrap();
            await_state(&subject, State::Waiting);
            let goroutine = subject.goroutine().clone();
            goroutine.unpark();
            assert_eq!((goroutine.state(), gmp::current().state()), (State::Runnable, State::Running));
            assert_eq!(subject.join().unwrap(), State::Syscall);
            assert_eq!(goroutine.state(), State::Dead);
            assert!(format!("{goroutine:?}").ends_with(": ended"));
        });
    });
}

#[test]
fn wait_timeout_tells_whether_the_goroutine_has_ended() {
    with_each_procs(|runtime| {
        let check = || {
            let mut parked = runtime.spawn(|| (gmp::park(), 42).1);
            assert!(!parked.wait_timeout(ms(0)) && !parked.wait_timeout(ms(2)) && !parked.is_finished());
            parked.goroutine().unpark();
            assert!(
                parked.wait_timeout(std::time::Duration::MAX) && parked.wait_timeout(ms(0)) && parked.is_finished()
            );
            assert_eq!(parked.join().unwrap(), 42);
        };
        check();
        runtime.run(check);
    });
}

#[test]
fn a_goroutine_spawns_into_its_own_runtime_and_a_thread_into_the_default() {
    watchdog(|| {
        let own = Runtime::builder().procs(3).name("own").build().unwrap();
        let home = || Handle::current().name().to_owned();
        assert_eq!((own.name(), own.procs(), own.handle().procs()), ("own", 3, 3));
        assert_contains(format!("{own:?}"), "own");
        assert_eq!(own.run(|| join_all([go!(home), Builder::new().spawn(home).unwrap()])), ["own", "own"]);
        assert_eq!(join_all([go!(home), Builder::new().spawn(home).unwrap()]), ["gmp", "gmp"]);
        assert_eq!(gmp::run(|| own.spawn(home).join().unwrap()), "own");
        assert!(Handle::try_current().is_none() && own.run(Handle::try_current).is_some());
        assert_eq!(home(), "gmp");
    });
}

#[test]
fn metrics_count_goroutines_threads_and_steals() {
    with_procs(2, |runtime| {
        let fresh = runtime.metrics();
        assert_eq!((fresh.goroutines, fresh.spawned, fresh.steals, fresh.handoffs), (0, 0, 0, 0));
        let parked = Vec::from_iter((0..10).map(|_| runtime.spawn(gmp::park)));
        assert_eq!((runtime.metrics().goroutines, runtime.metrics().spawned), (10, 10));
        parked.iter().for_each(|parked| parked.goroutine().unpark());
        join_all(parked);
        assert_eq!((runtime.metrics().goroutines, runtime.metrics().spawned), (0, 10));
        eventually(|| {
            runtime.run(|| {
                let stolen = Latch::new(1);
                go!(stolen.clone().signal());
                stolen.spin();
            });
            runtime.metrics().steals > 0
        });
        assert!(runtime.metrics().threads >= 2);
    });
}

/// With `PADDING` the closure and the result no longer fit in the goroutine's record.
fn assert_dropped_once_on_every_path<const PADDING: usize>() {
    for ending in ["returns", "panics", "is killed"] {
        for handle in ["joins", "is dropped early", "is dropped late", "races"] {
            for _ in 0..if handle == "races" { 100 } else { 1 } {
                let (drops, release) = (Drops::default(), Latch::new(1));
                let (captured, outcome, may_end) = (drops.token(), (drops.token(), [0u8; PADDING]), release.clone());
                let subject = go!(move || {
                    let _captured = captured;
                    may_end.wait();
                    match ending {
                        "panics" => std::panic::resume_unwind(Box::new(outcome)),
                        _ => outcome,
                    }
                });
                let goroutine = subject.goroutine().clone();
                let end = || if ending == "is killed" { goroutine.kill() } else { release.signal() };
                match handle {
                    "joins" => _ = (end(), subject.join()),
                    "is dropped early" => _ = (drop(subject), end()),
                    "is dropped late" => _ = (end(), eventually(|| subject.is_finished()), drop(subject)),
                    _ => _ = (end(), gmp::yield_now(), drop(subject)),
                }
                eventually(|| goroutine.state() == State::Dead);
                assert_eq!(drops.count(), 2, "the goroutine {ending} and its handle {handle}");
            }
        }
    }
}

#[test]
fn closures_and_results_are_dropped_once_on_every_path() {
    run_on_each_procs(assert_dropped_once_on_every_path::<0>);
    run_on_each_procs(assert_dropped_once_on_every_path::<100>);
    watchdog(assert_dropped_once_on_every_path::<0>);
}

#[test]
fn an_unwanted_results_destructor_may_wait_or_panic() {
    run_on_each_procs(|| {
        let drops = Drops::default();
        let sleeps = drops.token_after(|| (gmp::current().kill(), gmp::sleep(ms(1))).1);
        let again = on_drop(panic_quietly);
        let panics = (on_drop(move || std::panic::resume_unwind(Box::new(again))), drops.token());
        for result in [Box::new(sleeps) as Box<dyn Send>, Box::new(panics)] {
            let goroutine = go!(gmp::park(); result).goroutine().clone();
            goroutine.unpark();
            eventually(|| goroutine.state() == State::Dead);
        }
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_panic_does_not_wait_for_the_lock_on_stderr() {
    let ended = child(|| {
        let _held = std::io::stderr().lock();
        assert!(gmp::spawn(|| panic!("on purpose")).join().is_err());
    });
    assert_contains(&ended.run().assert_success().stderr, "panic in goroutine");
}
