//! The workloads on tokio's multi-thread runtime.
//!
//! tokio has no unbuffered channel, so capacity 1 stands in, and none with several receivers, so async-channel does.

mod basics;
mod forks;
mod life;
mod locks;
mod messages;
mod outside;
mod programs;
mod services;
mod sockets;
mod timers;

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::{self, JoinHandle};

use super::futures;
use crate::measure::Meter;
use crate::tasks;
use crate::workload::*;

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let runtime = || lasting(procs);
    match workload.spec().group {
        Group::Scheduler | Group::Basics => inside(runtime(), basics::run(workload, size)),
        Group::Programs => inside(runtime(), programs::run(workload, size)),
        Group::Services => inside(runtime(), services::run(workload, size)),
        Group::Forks => inside(runtime(), forks::run(workload, size)),
        Group::Messages => inside(runtime(), messages::run(workload, size)),
        Group::Locks => inside(runtime(), locks::run(workload, size)),
        Group::Timers => inside(runtime(), timers::run(workload, size)),
        Group::Blocking => inside(runtime(), blocking(workload, size)),
        Group::Outside | Group::Idle => outside::run(runtime(), workload, size),
        Group::Sockets => inside(runtime(), sockets::run(size)),
        Group::Futures => match workload {
            Workload::FutureSpawn => inside(runtime(), basics::run(Workload::Spawn, size)),
            Workload::FutureJoin => inside(runtime(), basics::run(Workload::SpawnJoin, size)),
            _ => futures::run::<futures::Tokio>(workload, procs, size),
        },
        Group::Life => life::run(workload, procs, size),
        _ => None,
    }
}

/// Leaked, since shutting down is no part of most workloads.
pub fn lasting(procs: usize) -> &'static Runtime {
    Box::leak(Box::new(start(procs)))
}

fn start(procs: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(procs).enable_all().build().unwrap()
}

/// Runs `task` on a worker. The future of `block_on` runs outside them, where every wake-up would cross threads.
pub fn inside<T: Send + 'static>(runtime: &Runtime, task: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(task)).unwrap()
}

async fn blocking(workload: Workload, size: u64) -> Option<f64> {
    let (call, meter) = (tasks::blocking_call(workload), Meter::start(workload));
    let callers = spawn_each(CROWD, |_| async move {
        for _ in 0..size / CROWD {
            assert!(task::spawn_blocking(call).await.unwrap());
        }
    });
    join_all(callers).await;
    meter.per_operation(size)
}

/// Go's `WaitGroup`, for one use and one waiter.
pub struct Countdown {
    left: AtomicU64,
    zero: Notify,
}

impl Countdown {
    /// Leaked, so that tasks share it without counting references.
    pub fn new(count: u64) -> &'static Countdown {
        Box::leak(Box::new(Countdown { left: AtomicU64::new(count), zero: Notify::new() }))
    }

    pub fn done(&self) {
        // Relaxed: the waiter reads nothing that the tasks wrote.
        if self.left.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.zero.notify_one();
        }
    }

    pub async fn wait(&self) {
        self.zero.notified().await;
    }
}

fn spawn_each<F>(count: u64, task: impl Fn(u64) -> F) -> Vec<JoinHandle<F::Output>>
where
    F: Future<Output: Send> + Send + 'static,
{
    (0..count).map(|index| task::spawn(task(index))).collect()
}

async fn join_all<T>(handles: Vec<JoinHandle<T>>) -> Vec<T> {
    let mut values = Vec::with_capacity(handles.len());
    for handle in handles {
        values.push(handle.await.unwrap());
    }
    values
}
