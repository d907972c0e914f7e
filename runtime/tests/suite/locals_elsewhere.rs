//! `goroutine_local!`, when it is first used by code that counts as a plain thread.

use crate::support::*;
use gmp::{goroutine_local, on_os_thread};
use std::cell::Cell;

goroutine_local!(static USES: Cell<usize> = Cell::new(0));

/// Returns how many came before.
fn count_use() -> usize {
    USES.with(|uses| uses.replace(uses.get() + 1))
}

#[test]
fn a_value_that_is_made_in_on_os_thread_does_not_reach_the_next_goroutine() {
    with_procs(1, |runtime| {
        let visit = || (on_os_thread(count_use), count_use()).1;
        for round in 0..20 {
            // On fibers the first is the worker's, and on threads both are the goroutine's.
            assert_eq!(runtime.spawn(visit).join().unwrap(), usize::from(!has_fibers()), "in round {round}");
        }
    });
}
