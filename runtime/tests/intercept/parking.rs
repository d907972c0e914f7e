//! Whether blocking calls park in this run, and ways to park and stop them. The tests of libraries use it too.

use crate::crowd::{Crowd, Waiter, allow_many_descriptors};
use crate::support::*;
use gmp::net::with_context;
use gmp::{Context, Goroutine, Handle, JoinHandle, Runtime, State};
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::{fs, io, thread};

/// Far fewer than a crowd, with room for the threads that a busy machine makes the monitor add.
pub const FEW_THREADS: usize = 12;

pub fn parks() -> bool {
    has_fibers() && gmp::is_intercepting()
}

/// Says so where the test harness does not capture it.
pub fn say_skipped(why: &str) {
    let line = format!("skipped in {}: {why}\n", thread::current().name().unwrap_or("a goroutine"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether the checks that follow must be left out, because blocking calls keep their threads in this run.
pub fn lacks_parking() -> bool {
    if !parks() {
        say_skipped("the checks that need interception and fibers");
    }
    !parks()
}

pub fn os_thread() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::gettid() }
}

/// Whether a thread of this process sleeps in the kernel.
pub fn is_asleep(thread: i32) -> bool {
    let stat = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('S'))
}

#[track_caller]
pub fn await_parked(goroutine: &Goroutine) {
    eventually(|| {
        assert_ne!(goroutine.state(), State::Dead, "{goroutine} has not waited");
        goroutine.state() == State::Waiting
    });
}

/// Starts a goroutine, and returns once it has parked.
#[track_caller]
pub fn parked<T: Send + 'static>(runtime: &Handle, wait: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let handle = runtime.spawn(wait);
    await_parked(handle.goroutine());
    handle
}

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Kill,
    Cancel,
}

/// Parks a goroutine in `wait`, stops it, and calls `afterwards`. Returns what `wait` does.
pub fn stopped<T: Send + 'static>(
    runtime: &Runtime,
    stop: Stop,
    wait: impl FnOnce() -> T + Send + 'static,
    afterwards: impl FnOnce(),
) -> T {
    let ((context, cancel), result) = (Context::background().with_cancel(), Arc::new(Mutex::new(None)));
    let own_result = result.clone();
    let waiter = parked(runtime, move || {
        let keep = || *own_result.lock().unwrap() = Some(wait());
        match stop {
            Stop::Kill => keep(),
            Stop::Cancel => with_context(&context, keep),
        }
        gmp::checkpoint();
    });
    match stop {
        Stop::Kill => waiter.goroutine().kill(),
        Stop::Cancel => cancel.cancel(),
    }
    afterwards();
    match stop {
        Stop::Kill => assert!(waiter.join().unwrap_err().is_killed(), "the kill unwinds at the next call into gmp"),
        Stop::Cancel => waiter.join().unwrap(),
    }
    result.lock().unwrap().take().expect("nothing unwinds out of the call")
}

pub fn with_each_stop(test: impl Fn(&Runtime, Stop) + Send + 'static) {
    if !lacks_parking() {
        with_procs(2, move |runtime| {
            test(runtime, Stop::Kill);
            test(runtime, Stop::Cancel);
        });
    }
}

/// Time for a wait that was wrongly ended to show it. A test that passes does not depend on it.
pub fn linger() {
    thread::sleep(ms(10));
}

/// Checks that goroutines and plain threads can wait together, for a thread and for a goroutine, and that the
/// goroutines park.
pub fn check_crowd(kind: impl Fn(&mut Crowd) + Send + Sync + 'static, size: usize) {
    allow_many_descriptors();
    let size = if lacks_parking() { 10 } else { size };
    with_procs(2, move |runtime| {
        host_crowd(runtime, &kind, size);
        runtime.run(|| host_crowd(runtime, &kind, size));
    });
}

fn host_crowd(runtime: &Handle, kind: impl Fn(&mut Crowd), size: usize) {
    let ((finish, finished), mut goroutines) = (mpsc::channel(), Vec::new());
    let mut start = |waiters: Vec<Waiter>| {
        for (index, wait) in waiters.into_iter().enumerate() {
            let (place, finish) = (Arc::new(AtomicI32::new(0)), finish.clone());
            let own_place = place.clone();
            let member = move || {
                own_place.store(os_thread(), SeqCst);
                wait();
                finish.send(()).unwrap();
            };
            if index % 5 == 1 {
                thread::spawn(member);
                eventually(|| is_asleep(place.load(SeqCst)));
                continue;
            }
            let handle = runtime.spawn(member);
            if parks() {
                await_parked(handle.goroutine());
            } else {
                eventually(|| is_asleep(place.load(SeqCst)));
            }
            goroutines.push(handle);
        }
        assert!(finished.try_recv().is_err(), "a member has not waited");
        let threads = runtime.metrics().threads;
        assert!(!parks() || threads <= FEW_THREADS, "{threads} threads serve {} goroutines", goroutines.len());
    };
    kind(&mut Crowd { size, start: &mut start });
    drop(finish);
    join_all(goroutines);
    assert_eq!(finished.iter().count(), size);
}
