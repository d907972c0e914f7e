//! What the included files use of the runtime's `task`.

pub use crate::sched::{Goroutine as JoinHandle, go as spawn, spawn_later, try_with_scheduler};

pub fn holding<T>(f: impl FnOnce() -> T, guard: impl Sized) -> impl FnOnce() -> T {
    move || (f(), drop(guard)).0
}
