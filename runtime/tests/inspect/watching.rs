//! What the environment and signals ask for.

use crate::support::*;
use gmp::{Builder, Runtime, State};
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;

/// In a child: calls `cause`, and copies stderr's lines to stdout until `count` of them have contained `part`.
fn read_stderr_until(count: usize, part: &str, cause: impl FnOnce()) {
    let (reader, writer) = std::io::pipe().unwrap();
    // SAFETY: both descriptors are open.
    assert_eq!(unsafe { libc::dup2(writer.as_raw_fd(), 2) }, 2);
    cause();
    let lines = BufReader::new(&reader).lines().map(Result::unwrap).inspect(|line| println!("{line}"));
    assert_eq!(lines.filter(|line| line.contains(part)).take(count).count(), count);
    std::mem::forget(reader);
}

fn quit() {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::raise(libc::SIGQUIT) }, 0);
}

#[test]
fn sigquit_dumps_while_every_p_is_stuck() {
    let child = child(|| {
        let builder = Runtime::builder().procs(1).max_threads(1);
        let by_setting = std::env::var("GMP_DUMP_ON_SIGQUIT").unwrap() == "0";
        let runtime = if by_setting { builder.dump_on_sigquit(true) } else { builder }.build().unwrap();
        await_state(&Builder::new().name("parked").spawn_on(&runtime, || gmp::park()).unwrap(), State::Waiting);
        await_state(&Builder::new().name("stuck").spawn_on(&runtime, || Latch::new(1).spin()).unwrap(), State::Running);
        (0..2).for_each(|_| read_stderr_until(1, "\"stuck\"", quit));
        std::process::exit(0);
    });
    for value in ["0", "1"] {
        let ended = child.run_with(&[("GMP_DUMP_ON_SIGQUIT", value)]);
        let text = &ended.assert_success().stdout;
        assert_eq!(text.matches("SIGQUIT: runtime \"gmp\" has 2 goroutines").count(), 2, "{text}");
        assert_contains(text, "waits to be unparked");
    }
}

#[test]
fn sigquit_is_left_alone_unless_asked_for() {
    let child = child(|| {
        let _runtime = runtime(1);
        // SAFETY: the call takes no pointer, and this process has no other use for the signal.
        assert_eq!(unsafe { libc::signal(libc::SIGQUIT, libc::SIG_IGN) }, libc::SIG_DFL);
    });
    // A shell has its background jobs ignore it.
    // SAFETY: as above.
    unsafe { libc::signal(libc::SIGQUIT, libc::SIG_DFL) };
    child.run().assert_success();
}

#[test]
fn schedtrace_prints_lines_while_the_runtime_is_idle() {
    let child = child(|| read_stderr_until(3, "waiting=1", || _ = gmp::spawn(gmp::park)));
    let ended = child.run_with(&[("GMP_SCHEDTRACE", "5"), ("GOMAXPROCS", "2")]);
    for part in ["gmp: runtime \"gmp\" at ", "goroutines=1 ", "queues=[0, 0]", "stacks=1 "] {
        assert_contains(&ended.assert_success().stdout, part);
    }
}

#[test]
fn a_malformed_variable_is_an_error_that_names_it() {
    let child = child(|| println!("{}", panic_message(|| gmp::run(|| ()))));
    let period = ["0", "-1", "1s", "99999999999999999999"].map(|value| ("GMP_SCHEDTRACE", value));
    for (name, value) in period.into_iter().chain([("GMP_DUMP_ON_SIGQUIT", "yes"), ("GMP_TRACE", "/")]) {
        let ended = child.run_with(&[(name, value)]);
        assert_contains(&ended.assert_success().stdout, name);
        assert_contains(&ended.stdout, &format!("{value:?}"));
    }
}

#[test]
fn the_default_runtime_is_traced_until_exit() {
    let child = child(|| gmp::run(|| std::process::exit(0)));
    let scratch = programs::Scratch::new();
    let path = scratch.write("trace.json", "");
    child.run_with(&[("GMP_TRACE", &path)]).assert_success();
    assert_eq!(crate::trace::parse(&std::fs::read(path).unwrap()).slices[0].name, "main");
}

#[test]
fn a_process_leaves_the_trace_of_another_alone() {
    let child = child(|| gmp::run(|| std::process::exit(0)));
    let scratch = programs::Scratch::new();
    let path = scratch.write("trace.json", "the parent's");
    let parents = std::fs::File::open(&path).unwrap();
    parents.lock().unwrap();
    child.run_with(&[("GMP_TRACE", &path)]).assert_success();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "the parent's");
    let files =
        std::fs::read_dir(std::path::Path::new(&path).parent().unwrap()).unwrap().map(|file| file.unwrap().path());
    let own = files.into_iter().find(|file| file.to_string_lossy().contains("trace.json.")).unwrap();
    assert_eq!(crate::trace::parse(&std::fs::read(own).unwrap()).slices[0].name, "main");
}

/// The test harness has threads of its own, so this takes a program.
#[test]
fn the_reporting_threads_do_not_hide_a_deadlock() {
    let source = r#"
        fn main() {
            unsafe { std::env::set_var("GMP_SCHEDTRACE", "1000") };
            gmp::Runtime::builder().dump_on_sigquit(true).build().unwrap().run(gmp::park);
        }"#;
    assert_contains(&programs::Scratch::new().run_rust(source).stderr, "deadlock: all goroutines are waiting");
}
