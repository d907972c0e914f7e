//! The group `forks`. A task cannot borrow, which rules out `quicksort` and `scope`.

use tokio::task::{self, JoinHandle};

use super::{join_all, spawn_each};
use crate::measure::Meter;
use crate::tasks;
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Fib => assert_eq!(fib(tasks::fib_depth(size)).await.unwrap(), size),
        Workload::Uneven => {
            let values = join_all(spawn_each(size, |index| async move { tasks::uneven(index + 1) })).await;
            tasks::check_uneven(values.into_iter().fold(0, |xor, x| xor ^ x), size);
        }
        _ => return None,
    }
    meter.per_operation(size)
}

/// The half that is not forked is a loop, since a recursive future would need a box for each call.
fn fib(mut depth: u32) -> JoinHandle<u64> {
    task::spawn(async move {
        let mut forked = Vec::with_capacity(depth as usize / 2);
        while depth >= 2 {
            forked.push(fib(depth - 1));
            depth -= 2;
        }
        let mut sum = 1;
        for half in forked.into_iter().rev() {
            sum += half.await.unwrap();
        }
        sum
    })
}
