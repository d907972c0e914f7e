//! What `cargo test` shows of a goroutine's panic.

use crate::support::*;
use gmp::go;
use std::panic::{catch_unwind, resume_unwind};
use std::{env, thread};

const PLACE_OF_FAILURE: u32 = line!() + 2;
fn fail() {
    panic!("the reason");
}

fn place_of_failure() -> String {
    format!("{}:{PLACE_OF_FAILURE}:5", file!())
}

#[test]
fn a_panic_that_reaches_a_test_is_shown_with_its_place_under_the_failure() {
    const WAYS: [(&str, fn()); 7] = [
        ("run", || gmp::run(fail)),
        ("run in run", || gmp::run(|| gmp::run(fail))),
        ("join", || go!(fail).join().unwrap()),
        ("join in run", || gmp::run(|| go!(fail).join().unwrap())),
        ("scope", || gmp::scope(|scope| drop(scope.spawn(fail)))),
        ("scope in run", || gmp::run(|| gmp::scope(|scope| drop(scope.spawn(fail))))),
        ("on_os_thread", || gmp::run(|| gmp::on_os_thread(fail))),
    ];
    let child = child(|| WAYS.iter().find(|(name, _)| *name == env::var("WAY").unwrap()).unwrap().1());
    for (way, _) in WAYS {
        let ended = process::run(child.command().env("WAY", way));
        let (_, section) = ended.stdout.split_once(" stdout ----").unwrap_or_else(|| panic!("{way}: {ended:?}"));
        assert_contains(section, "the reason");
        assert_contains(section, &place_of_failure());
    }
}

/// The test that has started a runtime may have passed long ago, and then nobody reads what was captured for it.
#[test]
fn a_goroutines_panic_is_not_captured_for_the_test_that_started_the_runtime() {
    let child = child(|| {
        _ = go!(|| panic!("first")).join();
        _ = go!(|| gmp::on_os_thread(|| panic!("second"))).join();
    });
    let ended = process::run(&mut child.command());
    assert_contains(&ended.assert_success().stderr, "first");
    assert_contains(&ended.stderr, "second");
}

#[test]
fn an_error_does_not_take_the_place_of_a_panic_that_was_caught() {
    in_own_process(|| {
        let runtime = runtime(1);
        let error_of = |body: fn()| runtime.spawn(body).join().unwrap_err().to_string();
        assert_contains(error_of(fail), &place_of_failure());
        let another_panic = error_of(|| {
            _ = catch_unwind(fail);
            panic_quietly()
        });
        assert!(another_panic.ends_with(") panicked: on purpose"), "{another_panic}");

        let first = runtime.spawn(|| catch_unwind(fail).map_err(|_| thread::current().id())).join().unwrap();
        eventually(|| {
            let later = runtime.spawn(move || {
                if first == Err(thread::current().id()) {
                    resume_unwind(Box::new("the reason"));
                }
            });
            later.join().inspect_err(|error| assert_contains(error, ") panicked: the reason")).is_err()
        });
    });
}
