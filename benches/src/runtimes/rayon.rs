//! The workloads on rayon, whose tasks cannot wait for anything but their own children.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::measure::{self, Meter};
use crate::workload::*;
use crate::{sorting, tasks};

pub fn run(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let builder = || ThreadPoolBuilder::new().num_threads(procs);
    let start = || builder().build().unwrap();
    let join = |pool: &ThreadPool, n| assert_eq!(pool.install(|| n), n);
    match workload {
        Workload::FirstStart => measure::only(workload, size, || join(Box::leak(Box::new(start())), 1)),
        // Dropping a pool does not wait for its threads; this does.
        Workload::StartStop => measure::only(workload, size, || {
            (0..size).for_each(|n| builder().build_scoped(|thread| thread.run(), |pool| join(pool, n)).unwrap());
        }),
        Workload::OutsideJoin => {
            let pool = start();
            measure::only(workload, size, || (0..size).for_each(|n| join(&pool, n)))
        }
        Workload::OutsideSpawn => outside_spawn(&start(), size),
        _ => start().install(|| inside(workload, size)),
    }
}

fn outside_spawn(pool: &ThreadPool, size: u64) -> Option<f64> {
    let countdown = tasks::ThreadCountdown::new(size);
    measure::only(Workload::OutsideSpawn, size, || {
        (0..size).for_each(|_| pool.spawn(|| countdown.done()));
        countdown.wait();
    })
}

fn inside(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Fib => assert_eq!(fib(tasks::fib_depth(size)), size),
        Workload::Quicksort => return sorting::run(size, quicksort),
        Workload::Uneven => {
            let xor = (1..size + 1).into_par_iter().map(tasks::uneven).reduce(|| 0, |a, b| a ^ b);
            tasks::check_uneven(xor, size);
        }
        Workload::Scope => tasks::scopes(size, |slots| {
            rayon::scope(|scope| slots.iter_mut().for_each(|slot| scope.spawn(|_| *slot += 1)));
        }),
        _ => return None,
    }
    meter.per_operation(size)
}

fn fib(depth: u32) -> u64 {
    if depth < 2 {
        return 1;
    }
    let (a, b) = rayon::join(|| fib(depth - 1), || fib(depth - 2));
    a + b
}

fn quicksort(items: &mut [u64]) {
    if items.len() <= SORT_CUTOFF {
        return sorting::sequentially(items);
    }
    let (low, high) = sorting::partition(items);
    rayon::join(|| quicksort(low), || quicksort(high));
}
