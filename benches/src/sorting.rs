//! The parts of `quicksort` that do not fork. `go/forks.go` has the same algorithm.

use crate::workload::Workload;
use crate::{measure, tasks};

/// Measures `sort` on `size` random numbers.
pub fn run(size: u64, sort: fn(&mut [u64])) -> Option<f64> {
    let random = std::iter::successors(Some(1), |&x| Some(tasks::xorshift(x, 1)));
    let mut items: Vec<u64> = random.take(size as usize).collect();
    let xor = |items: &[u64]| items.iter().fold(0, |xor, item| xor ^ item);
    let before = xor(&items);
    let figure = measure::only(Workload::Quicksort, size, || sort(&mut items));
    assert!(items.is_sorted() && xor(&items) == before, "wrongly sorted");
    figure
}

/// Hoare's partition, of two items or more.
pub fn partition(items: &mut [u64]) -> (&mut [u64], &mut [u64]) {
    let pivot = items[(items.len() - 1) / 2];
    let (mut low, mut high) = (0, items.len() - 1);
    loop {
        while items[low] < pivot {
            low += 1;
        }
        while items[high] > pivot {
            high -= 1;
        }
        if low >= high {
            return items.split_at_mut(high + 1);
        }
        items.swap(low, high);
        (low, high) = (low + 1, high - 1);
    }
}

/// Not std's sort, which is much faster than Go's and would hide the scheduler.
pub fn sequentially(items: &mut [u64]) {
    if items.len() > 1 {
        let (low, high) = partition(items);
        sequentially(low);
        sequentially(high);
    }
}
