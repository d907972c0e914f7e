//! The workloads on may.
//!
//! Its channels are all unbounded. They stand in for unbuffered ones, but not in `mpmc`, which is about a full buffer.
//! Its `select!` cancels the receives that lose, and drops a message that one of them has already taken. It has no way
//! to announce a blocking call. It fails where many coroutines are alive at once, because each stack takes two of the
//! process's `vm.max_map_count` mappings.

use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::Arc;
use std::time::Instant;

use may::coroutine::{self, JoinHandle};
use may::sync::{Mutex, WaitGroup, mpsc, spsc};

use crate::echo;
use crate::measure::{Lateness, Meter};
use crate::tasks::{self, check_crunched, check_sum, crunch};
use crate::workload::*;

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    may::config().set_workers(procs);
    join(go(move || measure(workload, size)))
}

fn measure(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Spawn => spawn_then(size, || ()),
        Workload::SpawnJoin => spawn_join(size),
        Workload::Skynet => skynet(size),
        Workload::Yield => yields(size),
        Workload::Pingpong => ring(2, size),
        Workload::Timeout => timeout(size),
        Workload::Ring => ring(RING_TASKS, size / RING_TASKS),
        Workload::Mutex => mutex(size),
        Workload::Fanout => fanout(size),
        Workload::Pipeline => pipeline(size),
        Workload::Park | Workload::ParkBytes => spawn_then(size, park_for_ever),
        Workload::LateIdle => return lateness(size, 0),
        Workload::LateHogs => return lateness(size, HOGS),
        Workload::Echo => return echo::run(size, adopt, go, join),
        _ => return None,
    }
    meter.per_operation(size)
}

fn go<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    // SAFETY: may asks that a coroutine keep within its stack and hold no thread-local across a switch. The tasks that
    // come here are a few frames deep, use at most about 1 KiB of buffer, and have no thread-locals.
    unsafe { coroutine::spawn(task) }
}

fn adopt(socket: std::net::TcpStream) -> may::net::TcpStream {
    // SAFETY: the descriptor is an open TCP socket, and `into_raw_fd` gives up its ownership.
    unsafe { may::net::TcpStream::from_raw_fd(socket.into_raw_fd()) }
}

fn join<T>(handle: JoinHandle<T>) -> T {
    handle.join().unwrap()
}

/// Starts `count` tasks at once, and gives their values in order.
fn spawn_each<T: Send + 'static>(count: u64, task: impl Fn(u64) -> T + Clone + Send + 'static) -> Vec<T> {
    let start = |index| {
        let task = task.clone();
        go(move || task(index))
    };
    let handles: Vec<_> = (0..count).map(start).collect();
    handles.into_iter().map(join).collect()
}

/// Waits until `size` new tasks have started; each goes on with `rest`.
fn spawn_then(size: u64, rest: fn()) {
    let unstarted = WaitGroup::new();
    for _ in 0..size {
        let unstarted = unstarted.clone();
        go(move || {
            drop(unstarted);
            rest();
        });
    }
    unstarted.wait();
}

fn park_for_ever() {
    loop {
        coroutine::park();
    }
}

fn spawn_join(size: u64) {
    for n in 0..size {
        assert_eq!(join(go(move || n)), n);
    }
}

fn skynet(size: u64) {
    fn sum(first: u64, leaves: u64) -> u64 {
        if leaves == 1 {
            return first;
        }
        let (tx, rx) = mpsc::channel();
        let each = leaves / BRANCHES;
        for branch in 0..BRANCHES {
            let tx = tx.clone();
            go(move || tx.send(sum(first + branch * each, each)).unwrap());
        }
        rx.iter().take(BRANCHES as usize).sum()
    }
    check_sum(sum(0, size), size, 1);
}

fn yields(size: u64) {
    let counts = spawn_each(YIELDERS, move |_| (0..size / YIELDERS).map(|_| coroutine::yield_now()).count() as u64);
    assert_eq!(counts.into_iter().sum::<u64>(), size);
}

fn ring(tasks: u64, laps: u64) {
    let (head, mut tail) = spsc::channel();
    for _ in 1..tasks {
        let (tx, next) = spsc::channel();
        let rx = std::mem::replace(&mut tail, next);
        go(move || rx.iter().for_each(|n: u64| tx.send(n + 1).unwrap()));
    }
    for n in 0..laps {
        head.send(n).unwrap();
        assert_eq!(tail.recv(), Ok(n + tasks - 1));
    }
}

fn timeout(size: u64) {
    // Only `mpsc` can receive with a timeout.
    let ((ping, pinged), (pong, ponged)) = (spsc::channel(), mpsc::channel());
    go(move || pinged.iter().for_each(|n: u64| pong.send(n + 1).unwrap()));
    for n in 0..size {
        ping.send(n).unwrap();
        assert_eq!(ponged.recv_timeout(REPLY_TIMEOUT), Ok(n + 1));
    }
}

fn mutex(size: u64) {
    let counter = Arc::new(Mutex::new(0));
    let shared = counter.clone();
    spawn_each(LOCKERS, move |_| (0..size / LOCKERS).for_each(|_| *shared.lock().unwrap() += 1));
    assert_eq!(*counter.lock().unwrap(), size);
}

fn fanout(size: u64) {
    let crunched = spawn_each(size, |index| crunch(index + 1));
    check_crunched(crunched.into_iter().fold(0, |xor, x| xor ^ x), size, 1);
}

fn pipeline(size: u64) {
    let (tx, rx) = spsc::channel();
    go(move || (1..=size).for_each(|seed| tx.send(crunch(seed)).unwrap()));
    check_crunched(rx.iter().take(size as usize).fold(0, |xor, x| xor ^ crunch(x)), size, 2);
}

fn lateness(size: u64, hogs: u64) -> Option<f64> {
    for _ in 0..hogs {
        go(tasks::hog);
    }
    let mut lateness = Lateness::default();
    for _ in 0..size {
        let start = Instant::now();
        coroutine::sleep(NAP);
        lateness.record(start);
    }
    tasks::stop_hogs();
    lateness.figure()
}
