//! The scheduler: goroutines (G) run on threads (M) that each hold a processor (P).
//!
//! | File | Its job |
//! |---|---|
//! | `scheduler`, `settings` | what all its threads share |
//! | `record`, `records`, `payload`, `life` | a G, where it comes from, its closure or result, and its end |
//! | `joiner`, `contain` | who waits for that end; running user code on another's behalf |
//! | `waiter`, `bell`, `timers` | how a wait ends; how a plain thread blocks; deadlines |
//! | `processor`, `run_queue`, `global_queue` | a P and the queues |
//! | `priority`, `lanes` | goroutines that come before or after the others |
//! | `machine`, `machines`, `lease`, `claim` | an M, its hold on a P, and what it may do with that P |
//! | `current`, `spawn`, `running`, `blocking` | the scheduler as the running G sees it |
//! | `dormant`, `slicing` | a G that starts later, or never; one that starts again and again |
//! | `berth`, `pinning`, `caller` | Gs that stay on one M; an M that is the user's thread |
//! | `tally`, `notes`, `reason`, `roll` | what is counted, and noted for reports; how those list goroutines |
//! | `trace` | a record of who ran where |
//! | `search`, `thief`, `idle` | an M without work |
//! | `poller`, `polling` | descriptors, and when they are asked about |
//! | `monitor`, `rescue`, `deadlock` | the thread that notices what has stopped moving |
//! | `simulation` | a scheduler that a test directs |
//! | `fibers`, `shutdown` | stacks between goroutines; the end of it all |

mod bell;
mod berth;
mod blocking;
mod caller;
mod claim;
mod contain;
pub mod current;
mod deadlock;
mod dormant;
mod fibers;
mod global_queue;
mod idle;
mod joiner;
mod lanes;
mod lease;
mod life;
mod machine;
mod machines;
mod monitor;
mod notes;
mod payload;
mod pinning;
mod poller;
mod polling;
mod priority;
mod processor;
mod reason;
mod record;
mod records;
mod recursion;
mod rescue;
pub mod roll;
mod run_queue;
pub mod running;
mod scheduler;
mod search;
mod settings;
mod shutdown;
mod simulation;
mod slicing;
mod spawn;
mod tally;
mod thief;
mod timers;
pub mod trace;
mod waiter;

pub use blocking::blocking;
pub use caller::Shift;
pub use contain::contain;
pub use deadlock::{DEADLOCK_HEADING, count_bystander};
pub use dormant::{Dormant, Fuse};
pub use idle::MOST_PROCS;
pub use joiner::Enlistment;
pub use life::Detached;
pub use notes::LastWait;
pub use payload::Payload;
pub use pinning::{Reservation, lock_thread, unlock_thread};
pub use poller::{Listener, Poller};
pub use polling::awaiting_descriptor;
pub use priority::Priority;
pub use reason::Reason;
pub use record::{Body, Identity, Record, Refusal, Sequel, Shared, State, Wakeup};
pub use recursion::promote;
pub use scheduler::Scheduler;
pub use settings::{DEFAULT_STACK_LIMIT, Hook, Hooks, Settings};
pub use simulation::{Act, Candidate, Fault, Stage, Step, fail_simulation, refuse_in_simulation, switch_point};
pub use slicing::Turn;
pub use spawn::{Birth, Start};
pub use waiter::Outcome;

use idle::Work;
use scheduler::Cap;
