//! `signal`. Each test has a process of its own, and signals only that.

use crate::fixtures::*;
use crate::support::*;
use gmp::signal::{self, Received, Signal};
use gmp::{Cause, Context, Runtime, State};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

fn raise(signal: Signal) {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::raise(signal.number()) }, 0);
}

/// Returns once the signals that were raised before have been delivered, since delivery goes by rising number.
fn flush() {
    let last = signal::notify(&[Signal::WindowChange]).unwrap();
    for _ in 0..2 {
        raise(Signal::WindowChange);
        last.recv().unwrap();
    }
}

#[test]
fn every_subscriber_gets_its_signals_and_repeats_are_merged() {
    in_own_process(|| {
        let both = signal::notify(&[Signal::Hangup, Signal::Terminate]).unwrap();
        let hangups = signal::notify(&[Signal::Hangup]).unwrap();
        for _ in 0..20 {
            raise(Signal::Hangup);
            assert_eq!(gmp::run(|| hangups.recv()), Ok(Signal::Hangup));
        }
        raise(Signal::Terminate);
        flush();
        assert_eq!(Vec::from_iter(both.try_iter()), [Signal::Hangup, Signal::Terminate]);
        assert!(hangups.is_empty());
    });
}

#[test]
fn a_signal_cancels_a_context_and_stays_caught_until_the_cancel_is_used() {
    let child = child(|| {
        let (context, cancel) = Context::background().with_value(7).with_signals(&[Signal::Terminate]).unwrap();
        raise(Signal::Terminate);
        let Err(Cause::Error(error)) = context.sleep(HOUR) else { panic!("{context:?}") };
        assert_eq!((error.downcast_ref(), context.value()), (Some(&Received(Signal::Terminate)), Some(&7)));
        raise(Signal::Terminate);
        flush();
        println!("survived, {error}");
        cancel.cancel();
        raise(Signal::Terminate);
        gmp::sleep(HOUR);
    });
    assert_contains(&child.run().assert_signal(libc::SIGTERM).stdout, "survived, received SIGTERM");
}

#[test]
fn a_signal_does_what_it_did_before_once_the_receiver_is_gone() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        CALLS.fetch_add(1, SeqCst);
    }
    let child = child(|| {
        // SAFETY: the handler only counts.
        unsafe {
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
            libc::signal(libc::SIGUSR1, count as *const () as _);
        }
        drop(signal::notify(&[Signal::Hangup, Signal::User1, Signal::User2]).unwrap());
        raise(Signal::Hangup);
        raise(Signal::User1);
        flush();
        println!("{} calls", CALLS.load(SeqCst));
        raise(Signal::User2);
        gmp::sleep(HOUR);
    });
    assert_contains(&child.run().assert_signal(libc::SIGUSR2).stdout, "1 calls");
}

#[test]
fn waiting_for_a_signal_is_no_deadlock_and_other_waits_still_are() {
    in_own_process(|| {
        let waits: [fn(); 2] = [
            || _ = signal::notify(&[Signal::User1]).unwrap().recv().unwrap(),
            || _ = Context::background().with_signals(&[Signal::User1]).unwrap().0.done().recv(),
        ];
        for wait in waits {
            let runtime = Runtime::builder().sealed(true).build().unwrap();
            let (tx, rx) = std::sync::mpsc::channel();
            thread::scope(|scope| {
                scope.spawn(move || {
                    let main: gmp::Goroutine = rx.recv().unwrap();
                    eventually(|| main.state() == State::Waiting);
                    // Another runtime's report shows that a check has had its time, and that it tells them apart.
                    assert!(is_deadlock(gmp::park));
                    thread::sleep(ms(150));
                    raise(Signal::User1);
                });
                runtime.run(|| {
                    tx.send(gmp::current()).unwrap();
                    wait();
                });
            });
            assert!(runtime.try_run(gmp::park).unwrap_err().deadlock().is_some());
        }
    });
}

#[test]
fn no_signal_arrives_in_a_simulation_and_no_handler_is_installed() {
    let child = child(|| {
        simulate(|| {
            let (context, _cancel) = Context::background().with_signals(&[Signal::Terminate]).unwrap();
            assert_eq!(context.sleep(HOUR), Ok(()));
            assert!(signal::notify(&[Signal::Terminate]).unwrap().recv_timeout(HOUR).unwrap_err().is_timeout());
        });
        println!("caught: {}", std::fs::read_to_string("/proc/self/status").unwrap().lines().any(is_terminate_caught));
    });
    assert_contains(&child.run().assert_success().stdout, "caught: false");
}

fn is_terminate_caught(line: &str) -> bool {
    line.strip_prefix("SigCgt:\t")
        .is_some_and(|mask| u64::from_str_radix(mask, 16).unwrap() & 1 << (libc::SIGTERM - 1) != 0)
}
