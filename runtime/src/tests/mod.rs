//! Tests of the scheduler that need its insides. Those of its protocols are the loom models.

mod fairness;
mod misuse;

use crate::sched::{DEFAULT_STACK_LIMIT, Hooks, Scheduler, Settings};
use std::sync::Arc;
use std::task::Waker;

/// It has one P, and no thread until the test answers its request for one.
fn scheduler_without_monitor(hooks: Hooks) -> Arc<Scheduler> {
    let (name, max_goroutines, stack_size) = Default::default();
    let stack_limit = DEFAULT_STACK_LIMIT;
    let settings = Settings { name, procs: 1, max_threads: 1, max_goroutines, stack_size, stack_limit, hooks };
    Scheduler::new(settings, Waker::noop().clone(), None, Vec::new()).unwrap()
}
