//! The group `locks`. tokio has no condition variable, so its own barrier stands in for the one made of that.

use tokio::sync::{Barrier, RwLock};

use super::{join_all, spawn_each};
use crate::measure::Meter;
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::RwlockRead => rwlock(size, u64::MAX).await,
        Workload::RwlockMixed => rwlock(size, WRITE_PERIOD).await,
        Workload::Condvar => barrier(size, 2).await,
        Workload::Condvar100 => barrier(size, CROWD).await,
        _ => return None,
    }
    meter.per_operation(size)
}

async fn rwlock(size: u64, write_period: u64) {
    let (lock, each) = (&*Box::leak(Box::new(RwLock::new(1))), size / LOCKERS);
    let read = move |times| async move {
        for _ in 0..times {
            assert_ne!(*lock.read().await, 0);
        }
    };
    let lockers = spawn_each(LOCKERS, |_| async move {
        for _ in 0..each / write_period {
            read(write_period - 1).await;
            *lock.write().await += 1;
        }
        read(each % write_period).await;
    });
    join_all(lockers).await;
    assert_eq!(*lock.read().await, 1 + each / write_period * LOCKERS);
}

async fn barrier(size: u64, tasks: u64) {
    let barrier = &*Box::leak(Box::new(Barrier::new(tasks as usize)));
    let arrivers = spawn_each(tasks, |_| async move {
        let mut led = 0;
        for _ in 0..size / tasks {
            led += u64::from(barrier.wait().await.is_leader());
        }
        led
    });
    assert_eq!(join_all(arrivers).await.into_iter().sum::<u64>(), size / tasks);
}
