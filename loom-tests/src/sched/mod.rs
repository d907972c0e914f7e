//! The scheduler's real protocol files, and stand-ins for the parts that need fibers: here each goroutine is one of
//! loom's threads.

#[path = "../../../runtime/src/sched/bell.rs"]
pub mod bell;
#[path = "../../../runtime/src/sched/berth.rs"]
pub mod berth;
#[path = "../../../runtime/src/sched/contain.rs"]
mod contain;
#[path = "../../../runtime/src/sched/global_queue.rs"]
pub mod global_queue;
#[path = "../../../runtime/src/sched/idle/mod.rs"]
pub mod idle;
#[path = "../../../runtime/src/sched/joiner.rs"]
mod joiner;
#[path = "../../../runtime/src/sched/lease.rs"]
pub mod lease;
#[path = "../../../runtime/src/sched/life.rs"]
pub mod life;
#[path = "../../../runtime/src/sched/payload.rs"]
pub mod payload;
#[path = "../../../runtime/src/sched/poller.rs"]
pub mod poller;
#[path = "../../../runtime/src/sched/priority.rs"]
pub mod priority;
#[path = "../../../runtime/src/sched/reason.rs"]
mod reason;
#[path = "../../../runtime/src/sched/run_queue.rs"]
pub mod run_queue;
#[path = "../../../runtime/src/sched/slicing.rs"]
pub mod slicing;
#[path = "../../../runtime/src/sched/timers.rs"]
pub mod timers;
#[path = "../../../runtime/src/sched/waiter.rs"]
pub mod waiter;

pub mod current;
mod later;
mod polling;
mod record;
pub mod running;
mod spawn;

pub use contain::contain;
pub use current::Scheduler;
pub use joiner::Enlistment;
pub use later::{Dormant, spawn_later};
pub use payload::Payload;
pub use poller::{Listener, Poller};
pub use polling::{awaiting_descriptor, open_poller, refuse_in_simulation, try_with_scheduler};
pub use priority::Priority;
pub use reason::Reason;
pub use record::{Record, Shared, Wakeup};
pub use spawn::{Birth, Goroutine, Refusal, Sequel, catch_kill, go};
pub use waiter::Outcome;

/// There are no queues to reorder.
pub fn promote(_: *const Record, _: usize) {}

/// No model is a simulation.
pub fn switch_point(_: &str, _: Option<&std::panic::Location>) {}
