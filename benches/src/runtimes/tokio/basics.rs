//! The groups `scheduler` and `basics`.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::{task, time};

use super::{Countdown, join_all, spawn_each};
use crate::measure::{Lateness, Meter};
use crate::tasks::{self, check_crunched, check_sum, crunch};
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Spawn => spawn(size).await,
        Workload::SpawnJoin => spawn_join(size).await,
        Workload::Skynet => skynet(size).await,
        Workload::Yield => yields(size).await,
        Workload::Pingpong => ring(2, size).await,
        Workload::Timeout => timeout(size).await,
        Workload::Ring => ring(RING_TASKS, size / RING_TASKS).await,
        Workload::Mpmc => mpmc(size).await,
        Workload::Select => select(size).await,
        Workload::Mutex => mutex(size).await,
        Workload::Fanout => fanout(size).await,
        Workload::Pipeline => pipeline(size).await,
        Workload::Syscall => tasks::syscalls(size, || task::block_in_place(tasks::getppid)),
        Workload::Park | Workload::ParkBytes => park(size).await,
        Workload::LateIdle => return lateness(size, 0).await,
        Workload::LateHogs => return lateness(size, HOGS).await,
        _ => return None,
    }
    meter.per_operation(size)
}

async fn spawn(size: u64) {
    let running = Countdown::new(size);
    for _ in 0..size {
        task::spawn(async { running.done() });
    }
    running.wait().await;
}

async fn spawn_join(size: u64) {
    for n in 0..size {
        assert_eq!(task::spawn(async move { n }).await.unwrap(), n);
    }
}

async fn skynet(size: u64) {
    fn spawn_node(parent: Sender<u64>, first: u64, leaves: u64) {
        task::spawn(async move {
            let mut sum = first;
            if leaves > 1 {
                let (tx, mut rx) = channel(BRANCHES as usize);
                let each = leaves / BRANCHES;
                (0..BRANCHES).for_each(|branch| spawn_node(tx.clone(), first + branch * each, each));
                sum = 0;
                for _ in 0..BRANCHES {
                    sum += rx.recv().await.unwrap();
                }
            }
            // There is always room, and `send` would make the future of every leaf larger.
            parent.try_send(sum).unwrap();
        });
    }
    let (tx, mut rx) = channel(1);
    spawn_node(tx, 0, size);
    check_sum(rx.recv().await.unwrap(), size, 1);
}

async fn yields(size: u64) {
    let yielders = spawn_each(YIELDERS, |_| async move {
        let mut count = 0;
        while count < size / YIELDERS {
            task::yield_now().await;
            count += 1;
        }
        count
    });
    assert_eq!(join_all(yielders).await.into_iter().sum::<u64>(), size);
}

/// The two ends of a chain of `length` tasks that each add one.
pub fn relays(length: u64) -> (Sender<u64>, Receiver<u64>) {
    let (head, mut tail) = channel(1);
    for _ in 0..length {
        let (tx, next) = channel(1);
        let mut rx = std::mem::replace(&mut tail, next);
        task::spawn(async move {
            while let Some(n) = rx.recv().await {
                tx.send(n + 1).await.unwrap();
            }
        });
    }
    (head, tail)
}

async fn ring(tasks: u64, laps: u64) {
    let (tx, mut rx) = relays(tasks - 1);
    for n in 0..laps {
        tx.send(n).await.unwrap();
        assert_eq!(rx.recv().await, Some(n + tasks - 1));
    }
}

pub async fn timeout(size: u64) {
    let (tx, mut rx) = relays(1);
    for n in 0..size {
        tx.send(n).await.unwrap();
        assert_eq!(time::timeout(REPLY_TIMEOUT, rx.recv()).await, Ok(Some(n + 1)));
    }
}

async fn mpmc(size: u64) {
    let (tx, rx) = async_channel::bounded(STREAM_CAPACITY);
    for tx in vec![tx; MPMC_PAIRS as usize] {
        task::spawn(async move {
            for n in 0..size / MPMC_PAIRS {
                tx.send(n).await.unwrap();
            }
        });
    }
    let receivers = spawn_each(MPMC_PAIRS, |_| {
        let rx = rx.clone();
        async move {
            let mut sum = 0;
            while let Ok(n) = rx.recv().await {
                sum += n;
            }
            sum
        }
    });
    check_sum(join_all(receivers).await.into_iter().sum(), size, MPMC_PAIRS);
}

async fn select(size: u64) {
    let [mut a, mut b, mut c, mut d] = [(); SELECT_CHANNELS as usize].map(|()| {
        let (tx, rx) = channel(SELECT_CAPACITY);
        task::spawn(async move {
            for n in 0..size / SELECT_CHANNELS {
                tx.send(n).await.unwrap();
            }
        });
        rx
    });
    let mut sum = 0;
    for _ in 0..size {
        sum += tokio::select! {
            Some(n) = a.recv() => n,
            Some(n) = b.recv() => n,
            Some(n) = c.recv() => n,
            Some(n) = d.recv() => n,
        };
    }
    check_sum(sum, size, SELECT_CHANNELS);
}

async fn mutex(size: u64) {
    let counter = Arc::new(Mutex::new(0));
    let lockers = spawn_each(LOCKERS, |_| {
        let counter = counter.clone();
        async move {
            for _ in 0..size / LOCKERS {
                *counter.lock().await += 1;
            }
        }
    });
    join_all(lockers).await;
    assert_eq!(*counter.lock().await, size);
}

async fn fanout(size: u64) {
    let crunchers = spawn_each(size, |index| async move { crunch(index + 1) });
    check_crunched(join_all(crunchers).await.into_iter().fold(0, |xor, x| xor ^ x), size, 1);
}

async fn pipeline(size: u64) {
    let (tx, mut rx) = channel(1);
    task::spawn(async move {
        for seed in 1..=size {
            tx.send(crunch(seed)).await.unwrap();
        }
    });
    let mut xor = 0;
    while let Some(x) = rx.recv().await {
        xor ^= crunch(x);
    }
    check_crunched(xor, size, 2);
}

async fn park(size: u64) {
    let unstarted = Countdown::new(size);
    for _ in 0..size {
        task::spawn(async {
            unstarted.done();
            std::future::pending::<()>().await;
        });
    }
    unstarted.wait().await;
}

async fn lateness(size: u64, hogs: u64) -> Option<f64> {
    spawn_each(hogs, |_| async { tasks::hog() });
    let mut lateness = Lateness::default();
    for _ in 0..size {
        let start = Instant::now();
        time::sleep(NAP).await;
        lateness.record(start);
    }
    tasks::stop_hogs();
    lateness.figure()
}
