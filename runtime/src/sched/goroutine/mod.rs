//! A goroutine as data: its [`Task`], the protocols for its waits and its end, and the rights to wake and to run it.

mod flags;
mod holder;
mod identity;
pub mod join_state;
mod label;
mod payload;
mod reason;
mod rights;
pub mod slicing;
mod state;
mod task;
pub mod task_slab;
pub mod thread_parker;
mod wait_info;
pub mod wait_state;
mod whereabouts;

pub use flags::TaskFlags;
pub use holder::{Holder, LockWait};
pub use identity::Identity;
pub use label::Label;
pub use payload::{Packed, Payload};
pub use reason::Reason;
pub use rights::{Alarm, Runnable, Wakeup};
pub use state::State;
pub use task::{Body, RunResult, SpawnError, Task, TaskSettings};
pub use wait_info::{LastWait, UNKNOWN_SITE, WaitInfo};
pub use wait_state::{EndedBy, Outcome};
pub use whereabouts::Whereabouts;
