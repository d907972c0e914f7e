//! What a runtime's threads share: the scheduler with its Ps and Ms, and the guard through which an M uses its P.

pub mod current;
mod fibers;
mod guard;
pub mod lease;
mod machine;
mod no_kill;
mod poller;
mod processor;
mod scheduler;
pub mod seams;
mod settings;
mod shutdown;
mod stats;
mod task_ref;
mod threads;

pub use fibers::Spare;
pub use guard::ProcessorGuard;
pub use machine::{Machine, Role, Worker};
pub use no_kill::{NoKillGuard, catch_and_report};
pub use poller::{Listener, Poller};
pub use processor::{Flood, OwnedProcessor, Processor, Sighting};
pub use scheduler::Scheduler;
pub use settings::{DEFAULT_STACK_LIMIT, Hook, Hooks, Settings};
pub use task_ref::TaskRef;
pub use threads::{Reply, ThreadRequest, Threads};
