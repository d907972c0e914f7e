//! The workloads on gmp.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use gmp::{JoinHandle, Runtime, go};

use crate::measure::{Lateness, Meter};
use crate::tasks::{self, check_crunched, crunch};
use crate::workload::*;

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let runtime = Runtime::builder().procs(procs).build().unwrap();
    let figure = runtime.run(|| measure(workload, size));
    std::mem::forget(runtime);
    figure
}

fn measure(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Spawn => spawn_then(size, || ()),
        Workload::SpawnJoin => (0..size).for_each(|n| assert_eq!(join(go!(move || n)), n)),
        Workload::Yield => yields(size),
        Workload::Fanout => fanout(size),
        Workload::Syscall => tasks::syscalls(size, || gmp::blocking(tasks::getppid)),
        Workload::Park | Workload::ParkBytes => spawn_then(size, gmp::park),
        Workload::UnstartedBytes => return unstarted(size),
        Workload::LateIdle => return lateness(size, 0),
        Workload::LateHogs => return lateness(size, HOGS),
        _ => return None,
    }
    meter.per_operation(size)
}

fn join<T>(handle: JoinHandle<T>) -> T {
    handle.join().unwrap()
}

/// Starts `count` goroutines at once, and gives their values in order.
fn spawn_each<T: Send + 'static>(count: u64, task: impl Fn(u64) -> T + Clone + Send + 'static) -> Vec<T> {
    let handles: Vec<_> = (0..count).map(|index| go!(task.clone()(index))).collect();
    handles.into_iter().map(join).collect()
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
    runtime.spawn(std::thread::park);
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

fn fanout(size: u64) {
    let crunched = spawn_each(size, |index| crunch(index + 1));
    check_crunched(crunched.into_iter().fold(0, |xor, x| xor ^ x), size, 1);
}

fn lateness(size: u64, hogs: u64) -> Option<f64> {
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
