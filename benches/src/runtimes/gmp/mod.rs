//! The workloads on gmp.

mod basics;
mod fairness;
mod forks;
mod from_tokio;
mod life;
mod locks;
mod messages;
mod outside;
mod pinning;
mod priority;
mod programs;
mod services;
mod sim;
mod slices;
mod timers;

use std::thread;

use gmp::chan::{Select, bounded, unbounded};
use gmp::net::TcpStream;
use gmp::{JoinHandle, Runtime, go, spawn};

use super::{block_on, futures, two_threads};
use crate::workload::*;
use crate::{echo, measure, script, tasks};

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let runtime = || lasting(procs);
    let inside = |run: fn(Workload, u64) -> Option<f64>| runtime().run(|| run(workload, size));
    match workload.spec().group {
        Group::Scheduler | Group::Basics => inside(basics::run),
        Group::Programs => inside(programs::run),
        Group::Services => inside(services::run),
        Group::Fairness => fairness::run(runtime(), workload, procs as u64, size),
        Group::Floor | Group::Http | Group::HttpBlocking => None,
        Group::Threads => {
            two_threads::run(workload, size, bounded, |tx, n| tx.send(n).unwrap(), |rx| rx.recv().unwrap())
        }
        Group::Script => script::run(workload, procs, size),
        Group::Slices => inside(slices::run),
        Group::LateHigh => priority::run(runtime(), workload, size),
        Group::Pinning => inside(pinning::run),
        Group::Forks => inside(forks::run),
        Group::Messages => inside(messages::run),
        Group::Locks => inside(locks::run),
        Group::Timers => inside(timers::run),
        Group::Blocking => inside(blocking),
        Group::Outside | Group::Idle | Group::OneCpu => outside::run(runtime(), workload, size),
        // Only streams that gmp has made itself, as Go's are made by Go, skip the read that follows a short one.
        Group::Sockets => inside(|_, size| echo::run_on(echo::connections!(gmp::net, CONNECTIONS), size, spawn, join)),
        Group::ThreadSockets => echo::run(size, TcpStream::from, thread::spawn, |client| client.join().unwrap()),
        Group::Futures => match workload {
            Workload::FutureSpawn | Workload::FutureJoin => from_tokio::run(runtime(), workload, size),
            _ => futures::run::<futures::Gmp>(workload, procs, size),
        },
        Group::BlockOn if workload == Workload::BlockOnThreads => {
            block_on::run::<block_on::Gmp>(workload, size, |task| drop(thread::spawn(task)))
        }
        Group::BlockOn => {
            inside(|workload, size| block_on::run::<block_on::Gmp>(workload, size, |task| drop(spawn(task))))
        }
        Group::Crowds | Group::StdSockets | Group::StdWaits | Group::Deadline | Group::PlainCalls => {
            crate::intercept::on_gmp(runtime(), workload, size)
        }
        Group::Sim => sim::run(workload, size),
        Group::Life => life::run(workload, procs, size),
    }
}

/// Leaked, since shutting down is no part of most workloads.
pub fn lasting(procs: usize) -> &'static Runtime {
    Box::leak(Box::new(start(procs)))
}

fn start(procs: usize) -> Runtime {
    Runtime::builder().procs(procs).build().unwrap()
}

fn blocking(workload: Workload, size: u64) -> Option<f64> {
    let call = tasks::blocking_call(workload);
    measure::only(workload, size, || together(CROWD, || (0..size / CROWD).for_each(|_| assert!(gmp::blocking(call)))))
}

fn join<T>(handle: JoinHandle<T>) -> T {
    handle.join().unwrap()
}

/// Starts `count` goroutines at once, and gives their values in order.
fn spawn_each<T: Send + 'static>(count: u64, task: impl Fn(u64) -> T + Clone + Send + 'static) -> Vec<T> {
    let handles: Vec<_> = (0..count).map(|index| go!(task.clone()(index))).collect();
    handles.into_iter().map(join).collect()
}

/// Runs `task` in `count` goroutines at once.
fn together(count: u64, task: impl Fn() + Sync) {
    gmp::scope(|scope| (0..count).for_each(|_| drop(scope.spawn(&task))));
}
