//! Goroutines and runtimes, as users call them.

pub(crate) mod abort;
pub(crate) mod body;
mod builder;
mod deadlock;
mod error;
pub(crate) mod go;
mod goroutine;
mod inspecting;
mod join;
mod later;
mod leftovers;
pub(crate) mod local;
mod os_thread;
pub(crate) mod panic_hook;
mod panic_policy;
mod run;
mod runtime;
mod runtime_builder;
mod shutdown;
mod spawn;
mod thread_lock;
mod uncaught;

pub use builder::Builder;
pub use deadlock::{Deadlock, Waiting};
pub use error::JoinError;
pub(crate) use goroutine::is_kill_deferred;
pub use goroutine::{
    Goroutine, KillGuard, blocking, checkpoint, current, defer_kill, park, park_timeout, sleep, yield_now,
};
pub use join::{JoinFuture, JoinHandle};
pub(crate) use later::{spawn_later, spawn_notifier};
pub use leftovers::{Leftover, Leftovers};
pub use local::LocalKey;
pub use os_thread::on_os_thread;
pub use panic_policy::PanicPolicy;
pub use run::run;
pub(crate) use runtime::try_with_scheduler;
pub use runtime::{Handle, Runtime};
pub use runtime_builder::RuntimeBuilder;
pub use spawn::spawn;
pub(crate) use spawn::{holding, launch, spawn_unchecked, unless_over_cap, with_current_scheduler};
pub use thread_lock::{ThreadGuard, lock_os_thread};
