//! What a simulation cannot control.

use crate::fixtures::{fails, is_refused, passes, watched};
use crate::support::{HANG, Latch, assert_contains, await_state, child, ms, panic_message, runtime, watchdog};
use gmp::chan::bounded;
use gmp::net::{TcpListener, UdpSocket, UnixStream};
use gmp::sim::{self, FailureKind};
use gmp::{Builder, Runtime, State, go};
use std::io::Read;
use std::sync::Mutex;
use std::thread;

#[test]
fn sockets_while_nothing_is_intercepted() {
    let refused = child(|| {
        is_refused("socket", || _ = TcpListener::bind("127.0.0.1:0"));
        is_refused("socket", || _ = panic_message(|| UdpSocket::bind("127.0.0.1:0").unwrap()));
        is_refused("socket", || _ = UnixStream::pair());
        is_refused("a network", || {
            panic_message(|| sim::host([127, 0, 0, 2].into(), || ()));
            panic_message(|| sim::set_loss(0.0));
        });
        is_refused("socket", || gmp::on_os_thread(|| _ = UnixStream::pair()));
    });
    refused.run_with(&[("GMP_INTERCEPT", "off")]).assert_success();
}

#[test]
fn a_socket_that_was_made_outside() {
    let pair = UnixStream::pair().unwrap();
    is_refused("socket", move || _ = (&pair.0, &pair.1).0.read(&mut [0]));
}

#[test]
fn waiting_for_a_thread_that_a_goroutine_has_started() {
    let over = Latch::new(1);
    let own = over.clone();
    is_refused("an outside thread", move || {
        let ((tx, rx), over) = (bounded(0), own.clone());
        thread::spawn(move || (over.block_thread(), tx.send(())));
        _ = rx.recv();
    });
    over.signal();
}

#[test]
fn being_woken_by_an_outside_thread() {
    is_refused("an outside thread", || {
        let (tx, rx) = bounded(0);
        let waiter = go!(move || rx.recv());
        await_state(&waiter, State::Waiting);
        thread::spawn(move || tx.send(())).join().unwrap().unwrap();
    });
}

#[test]
fn waking_an_outside_thread() {
    let (tx, rx) = bounded(0);
    let outsider = thread::spawn(move || rx.recv());
    is_refused("an outside thread", move || {
        while tx.try_send(()).is_err() {
            thread::sleep(ms(1));
        }
    });
    outsider.join().unwrap().unwrap();
}

#[test]
fn waiting_for_a_thread_that_was_there_before_is_a_deadlock_that_says_so() {
    let (_tx, rx) = bounded::<()>(0);
    assert_contains(fails(FailureKind::Deadlock, move || _ = rx.recv()), "waits for no outside thread");
}

#[test]
fn other_runtimes() {
    is_refused("another runtime", || _ = Runtime::builder().build());
    is_refused("another runtime", || _ = panic_message(|| sim::explore(1, || ())));
    is_refused("another runtime", || gmp::run(|| ()));
    watchdog(|| {
        assert_eq!(gmp::run(|| 7), 7, "the default runtime is none the worse");
        is_refused("another runtime", || gmp::run(|| ()));
        let (real, (tx, rx)) = (runtime(1), bounded(0));
        let (handle, waiter) = (real.handle(), real.spawn(move || rx.recv()));
        is_refused("another runtime", move || _ = handle.spawn(|| ()));
        await_state(&waiter, State::Waiting);
        is_refused("another runtime", move || _ = tx.send(()));
        real.shutdown(HANG).unwrap();
    });
}

#[test]
fn stopping_the_simulated_runtime() {
    is_refused("`Handle::stop`", || _ = gmp::Handle::current().stop(HANG));
}

#[test]
fn pinning() {
    is_refused("a pinned goroutine", || _ = Builder::new().pin_to(0).spawn(|| ()));
}

#[test]
fn pinning_from_an_outside_thread() {
    is_refused("a pinned goroutine", || {
        let own = gmp::Handle::current();
        let pin = move || Builder::new().pin_to(0).spawn_on(&own, || ()).is_ok();
        assert!(!thread::spawn(pin).join().unwrap());
    });
}

#[test]
fn a_spawn_inside_on_os_thread() {
    watchdog(|| gmp::run(|| ()));
    is_refused("another runtime", || gmp::on_os_thread(|| _ = go!(())));
}

#[test]
fn on_os_thread_may_wake_and_spawn_the_simulations_own() {
    passes(|| {
        let (own, (tx, rx)) = (gmp::Handle::current(), bounded(1));
        let waiter = go!(move || rx.recv());
        gmp::on_os_thread(|| (tx.send(()), own.spawn(|| ()))).1.join().unwrap();
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn a_std_mutex_held_across_a_switch_while_nothing_is_intercepted() {
    let refused = child(|| {
        let program = || {
            let lock = Mutex::new(());
            let hold = || drop((lock.lock(), go!(|| ()).join()));
            gmp::scope(|s| (0..2).for_each(|_| _ = s.spawn(hold)));
        };
        let failure = fails(FailureKind::Uncontrolled, program);
        assert_contains(&failure, "a call that blocks its thread");
        let seed = failure.seed();
        assert_eq!(watched(move || sim::replay(seed, program)).unwrap_err().to_string(), failure.to_string());
    });
    refused.run_with(&[("GMP_INTERCEPT", "off")]).assert_success();
}

#[test]
fn what_does_not_wait_needs_no_control() {
    passes(|| {
        let (lock, _thread) = (Mutex::new(0), gmp::lock_os_thread());
        let add = || gmp::on_os_thread(|| gmp::blocking(|| *lock.lock().unwrap() += 1));
        gmp::scope(|s| (0..2).for_each(|_| _ = s.spawn(add)));
        assert_eq!(lock.into_inner().unwrap(), 2);
    });
}
