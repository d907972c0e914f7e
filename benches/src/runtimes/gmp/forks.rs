//! The group `forks`.

use gmp::go;

use super::{join, spawn_each};
use crate::measure::Meter;
use crate::workload::*;
use crate::{sorting, tasks};

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Fib => assert_eq!(fib(tasks::fib_depth(size)), size),
        Workload::Quicksort => return sorting::run(size, quicksort),
        Workload::Uneven => {
            let values = spawn_each(size, |index| tasks::uneven(index + 1));
            tasks::check_uneven(values.into_iter().fold(0, |xor, x| xor ^ x), size);
        }
        Workload::Scope => tasks::scopes(size, |slots| {
            gmp::scope(|scope| slots.iter_mut().for_each(|slot| drop(scope.spawn(|| *slot += 1))));
        }),
        _ => return None,
    }
    meter.per_operation(size)
}

fn fib(depth: u32) -> u64 {
    if depth < 2 {
        return 1;
    }
    let forked = go!(fib(depth - 1));
    fib(depth - 2) + join(forked)
}

fn quicksort(items: &mut [u64]) {
    if items.len() <= SORT_CUTOFF {
        return sorting::sequentially(items);
    }
    let (low, high) = sorting::partition(items);
    gmp::scope(|scope| {
        scope.spawn(|| quicksort(low));
        quicksort(high);
    });
}
