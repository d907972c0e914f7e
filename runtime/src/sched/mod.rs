//! The scheduler: goroutines (G) run on threads (M) that each hold a processor (P).
//!
//! Each folder uses only those before it, which `.ci/layers` checks.
//!
//! | Folder | Its job |
//! |---|---|
//! | `queue` | the queues of goroutines and of timers |
//! | `goroutine` | a goroutine's task, and the protocols for its waits and its end |
//! | `idle` | which Ms spin, sleep and are woken |
//! | `shared` | the scheduler's data, and the guard through which an M uses its P |
//! | `policy` | which goroutine runs next, and where a runnable one is queued |
//! | `worker` | an M's loop; spawning, switching and ending |
//! | `monitor` | the thread that ends time slices and takes Ps from blocked goroutines |
//! | `modes` | features on top: the caller as a worker, deferred goroutines, the deadlock check, simulation |

pub mod queue;

pub mod goroutine;

pub mod idle;

pub mod shared;

pub mod policy;

pub mod worker;

pub mod monitor;

pub mod modes;

pub use goroutine::join_state::Detached;
pub use goroutine::slicing::Turn;
pub use goroutine::{
    Body, EndedBy, Identity, LastWait, Outcome, Payload, Reason, RunResult, SpawnError, State, Task, Wakeup,
    Whereabouts,
};
pub use idle::MOST_PROCS;
pub use modes::caller::CallerGuard;
#[cfg(unix)]
pub use modes::deadlock::EXPECTS_SIGNAL;
pub use modes::deadlock::{DEADLOCK_HEADING, Verdict, count_bystander};
pub use modes::deferred::{Deferred, StartGuard};
pub use modes::simulation::{
    Act, Candidate, Director, Fault, OwnCall, Step, Taken, fail_simulation, is_stopped_in_simulation, note_deadline,
    note_lock_released, note_lock_taken, prepare_simulated_descriptor, refuse_in_simulation, switch_point,
};
pub use modes::{Modes, snapshot};
pub use policy::pick::run_next;
pub use queue::priority::Priority;
pub use shared::{
    DEFAULT_STACK_LIMIT, Hooks, Listener, NoKillGuard, Poller, Scheduler, Settings, TaskRef, catch_and_report, current,
};
pub use worker::{
    JoinWaker, ON_WATCHED_END, Placement, SpawnOptions, awaiting_descriptor, blocking, lock_thread, unlock_thread,
};
