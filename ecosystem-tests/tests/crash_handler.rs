//! crash-handler, which minidumper and Sentry stand on. It wraps `pthread_create` in every program that links it, so it
//! has a binary of its own.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the runtime's suite uses the rest")]
#[path = "../../runtime/tests/suite/support/mod.rs"]
mod support;

use crash_handler::{CrashEventResult, CrashHandler};
use std::env;
use support::*;

fn attach() -> CrashHandler {
    // SAFETY: the callback only writes, which a signal handler may do.
    let on_crash = unsafe {
        crash_handler::make_crash_event(|_| {
            libc::write(2, c"reported\n".as_ptr().cast(), 9);
            CrashEventResult::Handled(false)
        })
    };
    CrashHandler::attach(on_crash).unwrap()
}

/// Runs `body` in a goroutine, with the handler attached when `ATTACH` says.
fn run_attached(body: fn()) {
    let early = (env::var("ATTACH").unwrap() == "before the runtime").then(attach);
    let runtime = runtime(2);
    let _handler = early.unwrap_or_else(attach);
    runtime.spawn(body).join().unwrap();
}

#[test]
fn a_goroutines_crash_is_reported_once_and_the_backend_stays() {
    // SAFETY: the write is meant to fault, in a process that exists for that.
    let child = child(|| run_attached(|| unsafe { std::ptr::dangling_mut::<u64>().write_volatile(1) }));
    for when in ["before the runtime", "after it"] {
        // A change of backend would be announced there too.
        assert_eq!(child.run_with(&[("ATTACH", when)]).assert_signal(libc::SIGSEGV).stderr, "reported\n");
    }
}

#[test]
fn a_goroutines_overflow_is_both_reported_and_named() {
    let child = child(|| run_attached(|| descend(usize::MAX)));
    for when in ["before the runtime", "after it"] {
        let ended = child.run_with(&[("ATTACH", when)]);
        assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "reported");
        assert_contains(&ended.stderr, "has overflowed its stack of 1 MiB");
    }
}
