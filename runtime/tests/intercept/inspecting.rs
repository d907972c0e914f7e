//! Dumps, traces and the deadlock report see intercepted waits.

use crate::fixtures::*;
use gmp::{Builder, Reason, Runtime, State};
use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::{fs, thread};

#[inline(never)]
fn stuck_in_a_driver(stream: &TcpStream) {
    read_byte(stream).unwrap();
}

#[inline(never)]
fn stuck_on_a_pool(pool: &Mutex<()>) {
    drop(pool.lock());
}

#[inline(never)]
fn stuck_in_a_retry_loop(is_over: &AtomicBool) {
    while !is_over.load(SeqCst) {
        thread::sleep(ms(100));
    }
}

#[test]
fn a_dump_gives_the_reason_and_the_stack() {
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        let ((near, mut far), pool, is_over) = (tcp_pair(), Arc::new(Mutex::new(())), Arc::new(AtomicBool::new(false)));
        let (held, lent_pool, lent_flag) = (pool.lock().unwrap(), pool.clone(), is_over.clone());
        let stuck = [
            (parked(runtime, move || stuck_in_a_driver(&near)), "stuck_in_a_driver"),
            (parked(runtime, move || stuck_on_a_pool(&lent_pool)), "stuck_on_a_pool"),
            (parked(runtime, move || stuck_in_a_retry_loop(&lent_flag)), "stuck_in_a_retry_loop"),
        ];
        let [driver, pool, retry] = stuck.each_ref().map(|(handle, function)| {
            let mut reason = None;
            // The sleeper wakes now and then.
            eventually(|| {
                let dump = runtime.dump_with_stacks();
                let entry = dump.goroutines().iter().find(|entry| entry.id() == handle.goroutine().id()).unwrap();
                reason = entry.reason();
                let mut functions = entry.stack().unwrap_or_default().iter().flat_map(|frame| &frame.function);
                functions.any(|name| name.contains(function)) && dump.to_string().contains(function)
            });
            reason.expect(function)
        });
        assert_eq!((driver, retry), (Reason::Io, Reason::Sleep));
        assert_contains(pool, "lock");
        drop(held);
        is_over.store(true, SeqCst);
        far.write_all(b"x").unwrap();
        join_all(stuck.map(|(handle, _)| handle));
    });
}

#[test]
fn a_goroutine_that_joins_a_thread_is_shown_as_blocked() {
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        let (release, released) = mpsc::channel::<()>();
        let thread = thread::spawn(move || released.recv());
        let joiner = runtime.spawn(move || thread.join());
        eventually(|| runtime.dump().goroutines()[0].state() == State::Syscall);
        drop(release);
        joiner.join().unwrap().unwrap().unwrap_err();
    });
}

#[test]
fn a_trace_has_an_arrow_from_the_sender_on_a_std_channel() {
    if lacks_parking() {
        return;
    }
    with_procs(1, |runtime| {
        let scratch = programs::Scratch::new();
        let path = scratch.path().join("trace.json");
        let (trace, (sender, receiver)) = (runtime.start_trace(&path).unwrap(), mpsc::channel());
        let taker = Builder::new().name("taker").spawn_on(runtime, move || receiver.recv().unwrap()).unwrap();
        await_parked(taker.goroutine());
        let giver = Builder::new().name("giver").spawn_on(runtime, move || sender.send(()).unwrap()).unwrap();
        join_all([taker, giver]);
        trace.stop().unwrap();

        let file: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let events = file["traceEvents"].as_array().unwrap();
        let slices_at = |phase: &str, name: &str| {
            let is_slice = |event: &&serde_json::Value| event["ph"] == "X" && event["name"].to_string().contains(name);
            let holds = |slice: &serde_json::Value, end: &serde_json::Value| {
                let [start, length, time] =
                    [&slice["ts"], &slice["dur"], &end["ts"]].map(|time| time.as_f64().unwrap_or(f64::NAN));
                end["ph"] == phase && end["tid"] == slice["tid"] && (start..start + length + 0.001).contains(&time)
            };
            events.iter().filter(is_slice).filter(|slice| events.iter().any(|end| holds(slice, end))).count()
        };
        assert!(slices_at("s", "giver") > 0 && slices_at("f", "taker") > 0, "{file}");
    });
}

/// In a program of its own, because any other thread, such as the test harness's, might hold one of std's locks.
#[test]
fn a_deadlock_over_std_locks_and_channels_is_reported() {
    if lacks_parking() {
        return;
    }
    let ended = programs::Scratch::new().run_rust(
        r#"use std::sync::{Barrier, Mutex, mpsc};
        static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
        static BOTH_HOLD_ONE: Barrier = Barrier::new(2);
        fn lock_both(first: usize) {
            let _held = LOCKS[first].lock();
            BOTH_HOLD_ONE.wait();
            drop(LOCKS[1 - first].lock());
        }
        struct Exit;
        impl Drop for Exit {
            fn drop(&mut self) {
                std::process::exit(0);
            }
        }
        fn main() {
            let runtime = gmp::Handle::current();
            let error = runtime.try_run(|| [0, 1].map(|first| gmp::go!(lock_both(first))).map(|both| both.join()));
            for waiter in error.unwrap_err().deadlock().unwrap().goroutines() {
                println!("waits {}", waiter.reason);
            }
            // A kill cannot end this goroutine's wait, so the report is printed, and the others are killed.
            runtime.run(|| {
                gmp::spawn(|| {
                    let _exit = Exit;
                    gmp::park();
                });
                let (_sender, receiver) = mpsc::channel::<()>();
                receiver.recv().unwrap();
            });
        }"#,
    );
    ended.assert_success();
    assert_eq!(ended.stdout.lines().filter(|line| line.contains("lock")).count(), 2, "{ended:?}");
    assert_contains(&ended.stderr, "deadlock");
}

#[test]
fn a_sleep_a_timed_wait_and_a_socket_are_no_deadlock() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).sealed(true).build().unwrap();
        let ((near, mut far), (_sender, receiver)) = (tcp_pair(), mpsc::channel::<()>());
        let waits = move || {
            thread::sleep(ms(150));
            receiver.recv_timeout(ms(150)).unwrap_err();
            thread::spawn(move || {
                thread::sleep(ms(150));
                far.write_all(b"x").unwrap();
            });
            read_byte(&near).unwrap();
        };
        runtime.try_run(waits).unwrap();
    });
}
