//! What the included files use of the runtime's `task`. Only a kill fails a goroutine, and no model joins a handle.

pub use crate::sched::{spawn_later, try_with_scheduler};

use crate::sched::{Record, Scheduler, Shared};
use std::fmt;
use std::marker::PhantomData;

pub struct Handle(pub Scheduler);

pub struct JoinHandle<T>(Shared, PhantomData<T>);

impl<T> JoinHandle<T> {
    pub unsafe fn new(record: Shared) -> Self {
        Self(record, PhantomData)
    }

    pub fn goroutine(&self) -> &Record {
        &self.0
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
    use crate::sched::{Record, Refusal, catch_kill};

    pub fn conclude<F: FnOnce() -> T, T>(
        _: &Record,
        refusal: Option<Refusal>,
        closure: impl FnOnce() -> F,
    ) -> Result<T, JoinError> {
        refusal.is_none().then(|| catch_kill(closure())).flatten().ok_or(JoinError)
    }

    pub unsafe fn deliver<T>(_: &Record, _result: Result<T, JoinError>) {}
}

pub fn spawn<T>(_: impl FnOnce() -> T) -> JoinHandle<T> {
    unimplemented!()
}

/// No model holds a `KillGuard`.
pub fn is_kill_deferred() -> bool {
    false
}

pub fn holding<F>(f: F, _guard: impl Sized) -> F {
    f
}
