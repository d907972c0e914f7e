//! `process`.

use crate::fixtures::*;
use crate::support::*;
use gmp::process::{Child, output, spawn};
use gmp::signal::Signal;
use gmp::{Cause, Context};
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

/// Returns once the script has printed a line.
fn started(context: &Context, command: &mut Command) -> Child {
    let mut child = spawn(context, command).unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

fn sleeper(context: &Context) -> Child {
    started(context, &mut shell("echo; exec sleep 600"))
}

fn exists(id: u32) -> bool {
    std::fs::exists(format!("/proc/{id}")).unwrap()
}

#[test]
fn output_collects_more_than_the_pipes_hold() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let script = "head -c 200000 /dev/zero >&2; head -c 300000 /dev/zero; exit 3";
            let output = output(&Context::background(), &mut shell(script)).unwrap();
            assert_eq!((output.stderr.len(), output.stdout.len(), output.status.code()), (200_000, 300_000, Some(3)));
        });
    });
}

#[test]
fn a_cancellation_kills_the_process_though_nobody_waits_for_it() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let (context, cancel) = Context::background().with_cancel();
            let mut child = sleeper(&context);
            assert!(child.try_wait().unwrap().is_none());
            cancel.cancel();
            assert_eq!(io::read_to_string(child.stdout.take().unwrap()).unwrap(), "");
            assert_eq!(child.wait().unwrap_err().downcast::<Cause>().unwrap(), Cause::Cancelled);
            assert!(!exists(child.id()));
        });
    });
}

#[test]
fn a_deadline_ends_the_wait_and_a_context_that_is_over_starts_nothing() {
    in_goroutine(|| {
        let (context, _cancel) = Context::background().with_timeout(ms(50));
        let result = spawn(&context, &mut shell("exec sleep 600")).and_then(|mut child| child.wait());
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
        let missing = || Command::new("/nonexistent");
        assert_eq!(spawn(&context, &mut missing()).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(spawn(&Context::background(), &mut missing()).unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_group_ends_with_its_leader() {
    in_goroutine(|| {
        for script in ["sleep 600 & echo; wait", "sleep 600 & echo"] {
            let (context, cancel) = Context::background().with_cancel();
            let mut child = started(&context, shell(script).process_group(0));
            cancel.cancel();
            // The pipe ends only when the sleeper has gone too.
            assert_eq!(io::read_to_string(child.stdout.take().unwrap()).unwrap(), "");
        }
    });
}

#[test]
fn a_cancellation_ends_the_reading_of_a_pipe_that_a_grandchild_holds() {
    in_goroutine(|| {
        let ((context, cancel), (input, _keeps_cat_alive)) = (Context::background().with_cancel(), io::pipe().unwrap());
        let child = started(&context, shell("exec 3<&0; cat <&3 & echo; wait").stdin(input));
        let reader = waiting(|| child.wait_with_output());
        cancel.cancel();
        assert_eq!(reader.join().unwrap().unwrap_err().downcast::<Cause>().unwrap(), Cause::Cancelled);
    });
}

#[test]
fn killing_the_goroutine_that_waits_kills_and_reaps_the_process() {
    in_goroutine(|| {
        let mut child = sleeper(&Context::background());
        let id = child.id();
        kill_and_join(waiting(move || child.wait()));
        assert!(!exists(id));
    });
}

#[test]
fn a_signal_is_the_status_and_an_ended_process_leaves_no_goroutine() {
    with_procs(1, |runtime| {
        let (context, _cancel) = Context::background().with_timeout(HOUR);
        let mut child = runtime.run(|| sleeper(&context));
        child.signal(Signal::Terminate).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(runtime.metrics().goroutines, 0);
    });
}

#[test]
fn waiting_for_a_process_is_no_deadlock() {
    let wait = || assert!(spawn(&Context::background(), &mut shell("sleep 0.1")).unwrap().wait().unwrap().success());
    watchdog(move || assert!(!is_deadlock(wait)));
}

#[test]
fn a_simulation_refuses_to_start_one() {
    watchdog(|| {
        let failure = gmp::sim::explore(1, || _ = spawn(&Context::background(), &mut shell("true"))).unwrap_err();
        assert_contains(failure, "a child process");
    });
}
