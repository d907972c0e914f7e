//! The groups `scheduler` and `basics`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use gmp::chan::{Receiver, bounded};
use gmp::sync::Mutex;
use gmp::{Runtime, go, select};

use super::{join, spawn_each, together};
use crate::measure::{Lateness, Meter};
use crate::tasks::{self, check_crunched, check_sum, crunch};
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Spawn => spawn_then(size, || ()),
        Workload::SpawnJoin => (0..size).for_each(|n| assert_eq!(join(go!(move || n)), n)),
        Workload::Skynet => check_sum(skynet(0, size), size, 1),
        Workload::Yield => yields(size),
        Workload::Pingpong => ring(2, size, |rx| rx.recv().unwrap()),
        Workload::Timeout => timeout(size),
        Workload::Ring => ring(RING_TASKS, size / RING_TASKS, |rx| rx.recv().unwrap()),
        Workload::Mpmc => mpmc(size),
        Workload::Select => select(size),
        Workload::Mutex => mutex(size),
        Workload::Pipeline => pipeline(size),
        Workload::Fanout => fanout(size),
        Workload::Syscall => tasks::syscalls(size, || gmp::blocking(tasks::getppid)),
        Workload::Checkpoint => (0..size).for_each(|_| gmp::checkpoint()),
        Workload::Park | Workload::ParkBytes => spawn_then(size, gmp::park),
        Workload::UnstartedBytes => return unstarted(size),
        Workload::LateIdle => return lateness(size, 0),
        Workload::LateHogs => return lateness(size, HOGS),
        _ => return None,
    }
    meter.per_operation(size)
}

/// Waits until `size` new goroutines have started; each goes on with `rest`.
fn spawn_then(size: u64, rest: fn()) {
    let (unstarted, waiter) = &*Box::leak(Box::new((AtomicU64::new(size), gmp::current())));
    for _ in 0..size {
        go!({
            if unstarted.fetch_sub(1, Ordering::AcqRel) == 1 {
                waiter.unpark();
            }
            rest();
        });
    }
    gmp::park();
    assert_eq!(unstarted.load(Ordering::Acquire), 0);
}

/// The spawner would be preempted and the goroutines run, so they go to a runtime whose one thread is occupied.
fn unstarted(size: u64) -> Option<f64> {
    let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
    runtime.spawn(|| gmp::blocking(std::thread::park));
    let meter = Meter::start(Workload::UnstartedBytes);
    (0..size).for_each(|n| drop(runtime.spawn(move || n)));
    let figure = meter.per_operation(size);
    assert_eq!(runtime.metrics().goroutines as u64, size + 1);
    std::mem::forget(runtime);
    figure
}

fn yields(size: u64) {
    let counts = spawn_each(YIELDERS, move |_| (0..size / YIELDERS).map(|_| gmp::yield_now()).count() as u64);
    assert_eq!(counts.into_iter().sum::<u64>(), size);
}

fn skynet(first: u64, leaves: u64) -> u64 {
    if leaves == 1 {
        return first;
    }
    let (tx, rx) = bounded(BRANCHES as usize);
    let each = leaves / BRANCHES;
    for branch in 0..BRANCHES {
        let tx = tx.clone();
        go!(move || tx.send(skynet(first + branch * each, each)).unwrap());
    }
    rx.iter().take(BRANCHES as usize).sum()
}

fn ring(tasks: u64, laps: u64, await_lap: impl Fn(&Receiver<u64>) -> u64) {
    let (head, mut tail) = bounded(0);
    for _ in 1..tasks {
        let (tx, next) = bounded(0);
        let rx = std::mem::replace(&mut tail, next);
        go!(move || rx.iter().for_each(|n: u64| tx.send(n + 1).unwrap()));
    }
    // Otherwise the first send waits, and from then on only sends do, so that no timeout is ever set.
    gmp::yield_now();
    for n in 0..laps {
        head.send(n).unwrap();
        assert_eq!(await_lap(&tail), n + tasks - 1);
    }
}

pub fn timeout(size: u64) {
    ring(2, size, |rx| rx.recv_timeout(REPLY_TIMEOUT).unwrap());
}

fn mpmc(size: u64) {
    let (tx, rx) = bounded(STREAM_CAPACITY);
    for tx in vec![tx; MPMC_PAIRS as usize] {
        go!(move || (0..size / MPMC_PAIRS).for_each(|n| tx.send(n).unwrap()));
    }
    check_sum(spawn_each(MPMC_PAIRS, move |_| rx.iter().sum::<u64>()).into_iter().sum(), size, MPMC_PAIRS);
}

fn select(size: u64) {
    // The senders are kept, since a disconnected channel is always ready.
    let [(_a, a), (_b, b), (_c, c), (_d, d)] = [(); SELECT_CHANNELS as usize].map(|()| {
        let (tx, rx) = bounded(SELECT_CAPACITY);
        let kept = tx.clone();
        go!(move || (0..size / SELECT_CHANNELS).for_each(|n| tx.send(n).unwrap()));
        (kept, rx)
    });
    let mut sum = 0;
    for _ in 0..size {
        sum += select! {
            recv(a) -> n => n.unwrap(),
            recv(b) -> n => n.unwrap(),
            recv(c) -> n => n.unwrap(),
            recv(d) -> n => n.unwrap(),
        };
    }
    check_sum(sum, size, SELECT_CHANNELS);
}

fn mutex(size: u64) {
    let counter = Mutex::new(0);
    together(LOCKERS, || (0..size / LOCKERS).for_each(|_| *counter.lock() += 1));
    assert_eq!(counter.into_inner(), size);
}

fn pipeline(size: u64) {
    let (tx, rx) = bounded(0);
    go!(move || (1..=size).for_each(|seed| tx.send(crunch(seed)).unwrap()));
    check_crunched(rx.iter().fold(0, |xor, x| xor ^ crunch(x)), size, 2);
}

fn fanout(size: u64) {
    let crunched = spawn_each(size, |index| crunch(index + 1));
    check_crunched(crunched.into_iter().fold(0, |xor, x| xor ^ x), size, 1);
}

pub fn lateness(size: u64, hogs: u64) -> Option<f64> {
    for _ in 0..hogs {
        go!(tasks::hog());
    }
    let mut lateness = Lateness::default();
    for _ in 0..size {
        let start = Instant::now();
        gmp::sleep(NAP);
        lateness.record(start);
    }
    tasks::stop_hogs();
    lateness.figure()
}
