//! Panics that nobody joins.

use crate::sliced::sliced_on;
use crate::support::*;
use gmp::chan::{self, Receiver};
use gmp::{JoinError, PanicPolicy, Runtime, Step};

fn with_policy(policy: PanicPolicy) -> Runtime {
    Runtime::builder().procs(2).unjoined_panics(policy).build().unwrap()
}

fn with_handler() -> (Runtime, Receiver<JoinError>) {
    let (tx, rx) = chan::unbounded();
    (with_policy(PanicPolicy::call(move |error| _ = tx.send(error))), rx)
}

/// Panics that somebody sees, and an end that is no panic.
fn fail_in_plain_sight(runtime: &Runtime) {
    runtime.spawn(panic_quietly::<()>).join().unwrap_err();
    runtime.try_run(panic_quietly::<()>).unwrap_err();
    let fail_in_scope = || gmp::scope(|scope| _ = scope.spawn(panic_quietly::<()>));
    runtime.try_run(|| std::panic::resume_unwind(Box::new(panic_message(fail_in_scope)))).unwrap_err();
    let task = sliced_on(runtime, panic_quietly);
    task.wake();
    task.join().unwrap_err();
    runtime.spawn(gmp::park).goroutine().kill();
}

#[test]
fn by_default_it_is_printed_and_the_program_goes_on() {
    let ended = child(|| {
        let runtime = runtime(2);
        runtime.spawn(|| panic!("no luck"));
        runtime.drain();
    })
    .run();
    assert_eq!(ended.assert_success().stderr.matches("no luck").count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn abort_ends_the_process_only_for_a_panic_that_nobody_joins() {
    let ended = child(|| {
        let runtime = with_policy(PanicPolicy::Abort);
        fail_in_plain_sight(&runtime);
        println!("still here");
        runtime.spawn(|| panic!("no luck"));
        runtime.drain();
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stdout, "still here");
    assert_contains(&ended.stderr, "no luck, and nobody joins it");
}

#[test]
fn the_handler_gets_each_unjoined_panic_once_and_nothing_else() {
    watchdog(|| {
        let (runtime, errors) = with_handler();
        fail_in_plain_sight(&runtime);
        (0..100).for_each(|_| _ = runtime.spawn(panic_quietly::<()>));
        sliced_on(&runtime, panic_quietly::<Step>).wake();
        runtime.run(|| _ = gmp::spawn(panic_quietly::<()>));
        runtime.drain();
        let payloads = Vec::from_iter(errors.iter().map(|error| *error.into_panic().downcast::<&str>().unwrap()));
        assert_eq!(payloads, ["on purpose"; 102]);
    });
}

#[test]
fn the_handler_waits_for_the_handle_even_past_the_runtimes_end() {
    watchdog(|| {
        let (runtime, errors) = with_handler();
        let handle = runtime.spawn(panic_quietly::<()>);
        runtime.drain();
        assert!(errors.is_empty());
        drop(handle);
        assert!(errors.try_recv().unwrap().is_panic());
    });
}

#[test]
fn a_handler_may_wait_and_may_panic() {
    watchdog(|| {
        let (tx, rx) = chan::bounded(0);
        let runtime = with_policy(PanicPolicy::call(move |_| (gmp::sleep(ms(1)), tx.send(()), panic_quietly()).2));
        let gate = Latch::new(1);
        for gate in vec![gate.clone(); 10] {
            runtime.spawn(move || (gate.wait(), panic_quietly::<()>()));
        }
        gate.signal();
        assert_eq!(rx.iter().take(10).count(), 10);
        runtime.shutdown(HANG / 2).unwrap();
    });
}

/// Ends the process with success, as one does who takes the goroutine's work for done. Whatever ends a wait in a
/// destructor could be followed by this.
fn going_on() -> OnDrop {
    on_drop(|| std::process::exit(0))
}

#[cfg(target_os = "linux")]
#[test]
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn abort_comes_before_anything_that_waits_for_the_goroutine_can_go_on() {
    let child = child(|| {
        let (runtime, gate) = (with_policy(PanicPolicy::Abort), Latch::new(1));
        let (opened, (tx, rx)) = (gate.clone(), chan::bounded::<()>(0));
        let fail = move || -> Step {
            let _held = (going_on(), tx.clone());
            opened.wait();
            panic!("half done")
        };
        let group = gmp::sync::WaitGroup::new();
        runtime.run(|| match &*std::env::var("CASE").unwrap() {
            "goroutine" => drop(gmp::spawn(fail)),
            "group" => drop(group.go(fail)),
            "set" => _ = gmp::JoinSet::new().spawn(fail),
            "sliced" => gmp::Sliced::new(fail).wake(),
            _ => {
                let gate = gate.clone();
                gmp::spawn(move || {
                    let _held = (going_on(), fail);
                    gate.wait();
                    gmp::scope(|scope| _ = scope.spawn(|| panic!("half done")));
                });
            }
        });
        gate.signal();
        group.wait();
        _ = rx.recv();
    });
    for case in ["goroutine", "group", "set", "sliced", "scope"] {
        let ended = child.run_with(&[("CASE", case)]);
        assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "half done, and nobody joins it");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn abort_stops_one_who_drops_the_handle_of_a_goroutine_that_is_unwinding() {
    let ended = child(|| {
        let (runtime, (tx, rx)) = (with_policy(PanicPolicy::Abort), chan::bounded::<()>(0));
        let handle = runtime.spawn(move || {
            let _held = (tx, on_drop(gmp::park));
            panic_quietly::<()>()
        });
        rx.recv().unwrap_err();
        drop(handle);
        std::process::exit(0);
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "panicked, and nobody joins it");
}

#[test]
fn abort_does_not_take_a_simulated_goroutine_for_a_real_one_with_the_same_id() {
    in_own_process(|| {
        let (runtime, (tx, rx)) = (with_policy(PanicPolicy::Abort), chan::bounded::<()>(0));
        // A simulation gives the first id to its main goroutine, whose handle is not dropped here.
        runtime.spawn(|| ()).join().unwrap();
        let real = runtime.spawn(move || {
            let _held = (tx, on_drop(gmp::park));
            panic_quietly::<()>()
        });
        rx.recv().unwrap_err();
        let id = real.goroutine().id();
        let drop_handles_up_to_that_id = || loop {
            let mut simulated = gmp::spawn(String::new);
            assert!(simulated.wait_timeout(HANG));
            if simulated.goroutine().id() >= id {
                assert_eq!(simulated.goroutine().id(), id);
                break;
            }
        };
        gmp::sim::explore(1, drop_handles_up_to_that_id).unwrap();
        real.goroutine().unpark();
        assert!(real.join().unwrap_err().is_panic());
    });
}

#[test]
fn under_abort_a_panic_that_is_caught_or_joined_and_a_kill_run_their_destructors() {
    in_own_process(|| {
        let (runtime, drops) = (with_policy(PanicPolicy::Abort), Drops::default());
        let holding = |action: fn()| {
            let token = drops.token();
            move || {
                let _token = token;
                action()
            }
        };
        let caught = std::panic::AssertUnwindSafe(holding(panic_quietly));
        runtime.spawn(|| std::panic::catch_unwind(caught).is_err());
        runtime.spawn(holding(panic_quietly)).join().unwrap_err();
        runtime.spawn(holding(|| {
            gmp::current().kill();
            gmp::park();
        }));
        runtime.drain();
        assert_eq!(drops.count(), 3);
    });
}
