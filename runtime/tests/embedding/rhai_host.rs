//! The example that gives goroutines to Rhai.

use crate::fixtures::{assert_ended, in_examples};
use crate::support::process::{Ended, run};
use crate::support::programs::{Scratch, example};
use crate::support::{PROCS, assert_contains};
use std::path::Path;
use std::process::Command;

fn run_file(procs: usize, script: &Path) -> Ended {
    run(Command::new(example("rhai_host")).arg(script).env("GOMAXPROCS", procs.to_string()))
}

#[track_caller]
fn assert_fails(source: &str, complaint: &str) {
    let ended = run_file(1, &Scratch::new().write("test.rhai", source));
    assert_eq!(ended.status.code(), Some(1), "{ended:?}");
    assert_contains(ended.stderr, complaint);
}

#[test]
fn the_workers_sum_the_squares() {
    for procs in PROCS {
        assert_ended(&run_file(procs, &in_examples("rhai_host/squares.rhai")), 0, "333833500\n", "");
    }
}

#[test]
fn an_error_in_a_goroutine_ends_a_script_that_loops() {
    assert_fails("start(|| { throw \"no luck\" }); loop {}", "no luck");
}

#[test]
fn a_deadlock_is_an_error() {
    assert_fails("chan(0).recv()", "deadlock");
}

#[test]
fn misuse_is_a_script_error() {
    assert_fails("chan(-1)", "capacity");
    assert_fails("sleep(-1)", "negative");
    assert_fails("let c = chan(1); c.close(); c.send(1)", "closed channel");
    assert_fails("fn again() { again() } start(|| again()); chan(0).recv()", "Stack overflow");
}
