//! The group `late_high`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use gmp::{Builder, Priority, Runtime, chan};

use super::{basics, join};
use crate::measure::Lateness;
use crate::tasks::{self, ThreadCountdown};
use crate::workload::*;

static SPELLS_WORKED: AtomicU64 = AtomicU64::new(0);

pub fn run(runtime: &Runtime, workload: Workload, size: u64) -> Option<f64> {
    let unstarted = ThreadCountdown::new(BUSY_TASKS);
    (0..BUSY_TASKS).for_each(|_| drop(runtime.spawn(|| keep_busy(unstarted))));
    unstarted.wait();

    let (high, before) = (Builder::new().priority(Priority::High), SPELLS_WORKED.load(Ordering::Relaxed));
    let figure = if workload == Workload::LateHighSleep {
        join(high.spawn_on(runtime, move || basics::lateness(size, 0)).unwrap())
    } else {
        woken(runtime, high, size)
    };
    assert!(SPELLS_WORKED.load(Ordering::Relaxed) > before, "the others starved");
    figure
}

fn keep_busy(unstarted: &ThreadCountdown) {
    unstarted.done();
    loop {
        gmp::yield_now();
        let start = Instant::now();
        while start.elapsed() < BUSY_SPELL {
            std::hint::spin_loop();
        }
        SPELLS_WORKED.fetch_add(1, Ordering::Relaxed);
    }
}

fn woken(runtime: &Runtime, high: Builder, size: u64) -> Option<f64> {
    let (tx, rx) = chan::unbounded::<Instant>();
    let receiver = high.spawn_on(runtime, move || {
        let mut lateness = Lateness::default();
        (0..size).for_each(|_| lateness.record_delay(rx.recv().unwrap().elapsed()));
        lateness.figure()
    });
    tasks::trickle(size, thread::sleep, |_| tx.send(Instant::now()).unwrap());
    join(receiver.unwrap())
}
