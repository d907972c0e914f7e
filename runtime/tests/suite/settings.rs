//! Settings that are out of range or malformed get an error that names them.

use crate::support::process::threads;
use crate::support::*;
use gmp::{Backend, Builder, Runtime, RuntimeBuilder};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;

#[track_caller]
fn assert_invalid(builder: RuntimeBuilder, cause: &str) {
    let error = builder.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_contains(error, cause);
}

#[test]
fn a_runtimes_settings_are_checked() {
    for procs in [0, 4097, usize::MAX] {
        assert_invalid(Runtime::builder().procs(procs), &format!("procs is {procs}"));
    }
    assert_invalid(Runtime::builder().max_threads(0), "max_threads is 0");
    assert_invalid(Runtime::builder().name("a\0b"), "NUL");
}

#[test]
fn settings_at_their_limits_work() {
    watchdog(|| {
        let builder = Runtime::builder;
        for builder in [
            builder().procs(4096),
            builder().max_threads(usize::MAX),
            builder().stack_size(16 << 10),
            builder().name(""),
            builder().name("a name) that is far too long for a thread, ünd nöt ÄSCII"),
        ] {
            let runtime = builder.build().unwrap();
            assert_eq!(join_all((0..10).map(|_| runtime.spawn(|| (gmp::sleep(ms(1)), 1).1))), [1; 10]);
            runtime.shutdown(HANG).unwrap();
        }
    });
}

#[test]
fn a_stack_size_is_checked_and_the_refused_closure_dropped() {
    let drops = Drops::default();
    let sizes =
        [(0, "too small"), ((16 << 10) - 1, "too small"), ((64 << 30) + 1, "too large"), (usize::MAX, "too large")];
    for (size, cause) in sizes {
        let cause = format!("a stack size of {size} bytes is {cause}");
        assert_invalid(Runtime::builder().stack_size(size), &cause);
        let token = drops.token();
        assert_contains(Builder::new().stack_size(size).spawn(move || drop(token)).unwrap_err(), &cause);
    }
    assert_eq!(drops.count(), sizes.len());
}

#[test]
fn gomaxprocs_sets_the_default_number_of_ps() {
    let child = child(|| {
        assert_eq!(runtime(5).procs(), 5);
        println!("[{} {}]", gmp::Handle::current().procs(), Runtime::new().unwrap().procs());
    });
    let usable = num_cpus::get().min(std::thread::available_parallelism().unwrap().get());
    for (text, procs) in [("1", 1), ("3", 3), (" 7 ", 7), ("", usable)] {
        assert_contains(
            &child.run_with(&[("GOMAXPROCS", text)]).assert_success().stdout,
            &format!("[{procs} {procs}]"),
        );
    }
}

#[test]
fn a_malformed_variable_is_named_wherever_a_runtime_would_start() {
    let child = child(|| {
        let name = std::env::var("NAME").unwrap();
        let cause = format!("{name} is {:?}", std::env::var_os(&name).unwrap());
        assert_invalid(Runtime::builder(), &cause);
        assert_contains(Builder::new().spawn(|| ()).unwrap_err(), &cause);
        assert_contains(panic_message(|| gmp::go!(())), &cause);
        assert_contains(panic_message(|| gmp::run(|| ())), &cause);
        assert_contains(panic_message(gmp::Handle::current), &cause);
    });
    let procs = [&b"0"[..], b"-1", b"two", b"1.5", b"4097", b"99999999999999999999", b"\xff"];
    let others = [("GMP_BACKEND", &b"green"[..]), ("GMP_BACKEND", b"\xff"), ("GMP_GUARDS", b"none")];
    for (name, value) in procs.map(|value| ("GOMAXPROCS", value)).into_iter().chain(others) {
        child.run_with(&[("NAME", OsStr::new(name)), (name, OsStr::from_bytes(value))]).assert_success();
    }
}

#[test]
fn gmp_backend_chooses_the_backend_quietly() {
    let child = child(|| println!("{:?}", gmp::run(|| gmp::Handle::current().backend())));
    let choices = [("threads", Backend::Threads), ("fibers", Backend::Fibers), ("", Backend::Fibers)];
    for (name, backend) in choices.into_iter().take(scaled(3, 1)) {
        let ended = child.run_with(&[("GMP_BACKEND", name)]);
        assert_contains(&ended.assert_success().stdout, &format!("{backend:?}"));
        assert_eq!(ended.stderr, "");
    }
}

/// Otherwise a self-test that failed would turn every test of fibers into one of threads.
#[test]
#[cfg(fibers)]
fn fibers_are_used_unless_threads_are_asked_for() {
    assert_eq!(has_fibers(), std::env::var_os("GMP_BACKEND").is_none_or(|name| name != "threads"));
}

#[test]
fn nothing_starts_until_a_goroutine_does() {
    in_own_process(|| {
        let before = threads();
        gmp::sleep(ms(1));
        gmp::yield_now();
        gmp::blocking(gmp::checkpoint);
        gmp::current().unpark();
        gmp::park();
        assert_eq!(threads(), before);
    });
}
