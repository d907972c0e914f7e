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
    runtime.try_run(|| gmp::scope(|scope| _ = scope.spawn(panic_quietly::<()>))).unwrap_err();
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
