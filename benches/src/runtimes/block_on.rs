//! The group `block_on`.

use std::hint::black_box;

use futures_lite::future;

use crate::measure::Meter;
use crate::tasks::Task;
use crate::workload::Workload;

pub trait Executor {
    fn block_on<F: Future>(future: F) -> F::Output;
}

pub struct Gmp;

impl Executor for Gmp {
    fn block_on<F: Future>(future: F) -> F::Output {
        gmp::block_on(future)
    }
}

pub struct FuturesLite;

impl Executor for FuturesLite {
    fn block_on<F: Future>(future: F) -> F::Output {
        future::block_on(future)
    }
}

pub fn run<E: Executor>(workload: Workload, size: u64, spawn: fn(Task)) -> Option<f64> {
    let yield_once = async |n| {
        future::yield_now().await;
        n
    };
    let meter = Meter::start(workload);
    match workload {
        Workload::BlockOnReady => (0..size).for_each(|n| assert_eq!(E::block_on(async { black_box(n) }), n)),
        Workload::BlockOnYield => (0..size).for_each(|n| assert_eq!(E::block_on(yield_once(n)), n)),
        Workload::BlockOnPingpong | Workload::BlockOnThreads => pingpong::<E>(size, spawn),
        _ => return None,
    }
    meter.per_operation(size)
}

fn pingpong<E: Executor>(size: u64, spawn: fn(Task)) {
    let ((ping, pinged), (pong, ponged)) = (async_channel::bounded::<u64>(1), async_channel::bounded(1));
    spawn(Box::new(move || {
        while let Ok(n) = E::block_on(pinged.recv()) {
            E::block_on(pong.send(n + 1)).unwrap();
        }
    }));
    for n in 0..size {
        E::block_on(ping.send(n)).unwrap();
        assert_eq!(E::block_on(ponged.recv()), Ok(n + 1));
    }
}
