//! What the included files use of the runtime's `task`. Only a kill fails a goroutine, and no model joins a handle.

#[allow(clippy::needless_borrow, clippy::drop_non_drop, reason = "the real handles own what they point to")]
#[path = "../../runtime/src/task/later.rs"]
mod later;

pub use later::{spawn_later, spawn_notifier};
pub use runtime::Handle;
pub use spawn::spawn;

use crate::goroutines::default_scheduler;
use crate::sched::{Scheduler, Task, TaskRef};
use std::marker::PhantomData;
use std::{fmt, io};

mod runtime {
    pub struct Handle(pub &'static super::Scheduler);

    impl Handle {
        pub fn current() -> Self {
            Self(super::default_scheduler())
        }
    }
}

mod join {
    pub use super::JoinHandle;
}

mod spawn {
    use super::JoinHandle;

    pub fn spawn<T>(_: impl FnOnce() -> T) -> JoinHandle<T> {
        unimplemented!()
    }

    pub fn unless_over_cap<T>(launched: Result<JoinHandle<T>, JoinHandle<T>>) -> JoinHandle<T> {
        launched.unwrap_or_else(|refused| refused)
    }
}

pub fn try_with_scheduler<R>(access: impl FnOnce(&Scheduler) -> io::Result<R>) -> io::Result<R> {
    access(default_scheduler())
}

/// It keeps its reference for the whole run.
pub struct JoinHandle<T>(&'static Task, PhantomData<T>);

impl<T> JoinHandle<T> {
    pub unsafe fn new(task: TaskRef) -> Self {
        // SAFETY: the arena keeps its values for the whole run.
        Self(unsafe { task.into_raw().as_ref() }, PhantomData)
    }

    pub fn goroutine(&self) -> &Task {
        self.0
    }

    pub fn join(self) -> Result<T, JoinError> {
        unimplemented!()
    }
}

pub struct JoinError;

impl JoinError {
    pub fn is_killed(&self) -> bool {
        true
    }

    pub fn take_policy(&self) -> Option<Box<()>> {
        None
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("killed")
    }
}

pub mod body {
    use super::JoinError;
    use crate::goroutines::catch_kill;
    use crate::sched::{RunResult, SpawnError, Task};

    pub unsafe fn body<F: FnOnce() -> T, T>(task: &Task, error: Option<SpawnError>) -> RunResult {
        // SAFETY: the payload holds an `F`, which is the caller's to take.
        let closure = unsafe { task.payload.take::<F>() };
        drop(conclude(task, error, || closure));
        RunResult::End
    }

    pub fn conclude<F: FnOnce() -> T, T>(
        _: &Task,
        error: Option<SpawnError>,
        closure: impl FnOnce() -> F,
    ) -> Result<T, JoinError> {
        error.is_none().then(|| catch_kill(closure())).flatten().ok_or(JoinError)
    }

    pub unsafe fn deliver<T>(_: &Task, _result: Result<T, JoinError>) {}
}

/// No model holds a `KillGuard`.
pub fn is_kill_deferred() -> bool {
    false
}

pub fn holding<F>(f: F, _guard: impl Sized) -> F {
    f
}
