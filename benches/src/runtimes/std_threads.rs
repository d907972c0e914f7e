//! The workloads on std, with a plain thread for each task.

use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::thread;

use crate::echo;
use crate::measure::Meter;
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::RwlockRead => rwlock(size, u64::MAX),
        Workload::RwlockMixed => rwlock(size, WRITE_PERIOD),
        Workload::Condvar => barrier(size, 2),
        Workload::Condvar100 => barrier(size, CROWD),
        Workload::OneCpuPingpong => pingpong(size),
        Workload::ThreadsEcho => {
            return echo::run(size, |socket| socket, thread::spawn, |client| client.join().unwrap());
        }
        _ => return crate::intercept::on_threads(workload, size),
    }
    meter.per_operation(size)
}

fn together(threads: u64, task: impl Fn() + Sync) {
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(&task))));
}

fn pingpong(size: u64) {
    let ((ping, pinged), (pong, ponged)) = (mpsc::channel::<u64>(), mpsc::channel());
    thread::spawn(move || pinged.iter().try_for_each(|n| pong.send(n + 1)));
    for n in 0..size {
        ping.send(n).unwrap();
        assert_eq!(ponged.recv(), Ok(n + 1));
    }
}

fn rwlock(size: u64, write_period: u64) {
    let (lock, each) = (RwLock::new(1), size / LOCKERS);
    together(LOCKERS, || {
        for _ in 0..each / write_period {
            (1..write_period).for_each(|_| assert_ne!(*lock.read().unwrap(), 0));
            *lock.write().unwrap() += 1;
        }
        (0..each % write_period).for_each(|_| assert_ne!(*lock.read().unwrap(), 0));
    });
    assert_eq!(lock.into_inner().unwrap(), 1 + each / write_period * LOCKERS);
}

fn barrier(size: u64, tasks: u64) {
    let (arrivals, all_there) = (Mutex::new(0), Condvar::new());
    together(tasks, || {
        for round in 1..=size / tasks {
            let mut arrivals = arrivals.lock().unwrap();
            *arrivals += 1;
            if *arrivals == round * tasks {
                all_there.notify_all();
            }
            drop(all_there.wait_while(arrivals, |arrivals| *arrivals < round * tasks).unwrap());
        }
    });
    assert_eq!(arrivals.into_inner().unwrap(), size);
}
