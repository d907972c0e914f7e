//! The queues that goroutines and timers wait in. Each is generic over its item, and knows nothing of the scheduler.

pub mod global_queue;
mod next_slot;
pub mod pinned_queue;
pub mod priority;
pub mod run_queue;
pub mod shared_queues;
pub mod timers;
