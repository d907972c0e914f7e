//! Why a goroutine has no result.

use super::deadlock::Deadlock;
use super::panic_hook::Caught;
use super::panic_policy::PanicPolicy;
use crate::sched::{Fault, Identity, SpawnError, Task, current, fail_simulation};
use crate::sys::sync::Mutex;
use crate::wait::Killed;
use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::{fmt, io, panic, thread};

/// Why a goroutine has no result. Its message names the goroutine and where it was spawned, and the place
/// of a panic.
pub struct JoinError(Box<(Identity<'static>, Cause)>);

enum Cause {
    /// The mutex makes the error `Sync`.
    Panic(Mutex<Panic>),
    Killed,
    Refused(Box<io::Error>),
    Deadlock(Deadlock),
}

struct Panic {
    caught: Caught,
    /// Until someone answers for it.
    policy: PanicPolicy,
}

impl JoinError {
    #[cold]
    pub(crate) fn unwound(task: &Task, payload: Box<dyn Any + Send>) -> Self {
        if payload.is::<Killed>() || crate::sched::is_stopped_in_simulation() {
            return Self::new(task, Cause::Killed);
        }
        let panic = Panic { caught: Caught::new(payload), policy: PanicPolicy::current() };
        let error = Self::new(task, Cause::Panic(Mutex::new(panic)));
        fail_simulation(|| Fault::Panic(error.to_string()));
        error
    }

    #[cold]
    pub(crate) fn refused(task: &Task, refusal: SpawnError) -> Self {
        match refusal {
            SpawnError::Killed => Self::new(task, Cause::Killed),
            SpawnError::Failed(error) => Self::new(task, Cause::Refused(error)),
        }
    }

    fn new(task: &Task, cause: Cause) -> Self {
        Self(Box::new((task.identity().into_owned(), cause)))
    }

    /// Drops a result that nobody has joined.
    #[inline]
    pub(super) fn discard<T>(result: Result<T, Self>) {
        if let Err(error) = result {
            error.take_policy().apply(error);
        }
    }

    /// For one who answers for the panic, if it is one.
    pub(crate) fn take_policy(&self) -> PanicPolicy {
        if let Cause::Panic(panic) = &self.0.1 { std::mem::take(&mut panic.lock().policy) } else { PanicPolicy::Report }
    }

    /// An error like this one, for one of several joiners. A panic's payload goes with it, and its message stays.
    pub(crate) fn share(&self) -> Self {
        let cause = match &self.0.1 {
            Cause::Panic(panic) => {
                let mut panic = panic.lock();
                let payload = panic.caught.message().map_or(Box::new(()) as _, |text| Box::new(text.to_owned()) as _);
                let caught = Caught { payload, place: panic.caught.place.clone() };
                Cause::Panic(Mutex::new(std::mem::replace(&mut *panic, Panic { caught, policy: PanicPolicy::Report })))
            }
            Cause::Killed => Cause::Killed,
            Cause::Refused(error) => Cause::Refused(Box::new(io::Error::new(error.kind(), error.to_string()))),
            Cause::Deadlock(deadlock) => Cause::Deadlock(deadlock.clone()),
        };
        Self(Box::new((self.0.0.clone(), cause)))
    }

    /// Whether the goroutine panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0.1, Cause::Panic(_))
    }

    /// Whether it was ended by [`Goroutine::kill`](crate::Goroutine::kill) or by its runtime's shutdown, even before it
    /// started.
    pub fn is_killed(&self) -> bool {
        matches!(self.0.1, Cause::Killed)
    }

    /// Who waited where, if this is [`Handle::try_run`](crate::Handle::try_run)'s report of a deadlock.
    pub fn deadlock(&self) -> Option<&Deadlock> {
        if let Cause::Deadlock(deadlock) = &self.0.1 { Some(deadlock) } else { None }
    }

    pub(super) fn deadlocked(deadlock: Deadlock) -> Self {
        Self(Box::new((Identity::default(), Cause::Deadlock(deadlock))))
    }

    /// For a goroutine that the scheduler has turned away.
    pub(super) fn into_refusal(self) -> io::Error {
        match self.0.1 {
            Cause::Refused(error) => *error,
            _ => io::Error::other("the runtime has been shut down"),
        }
    }

    /// What the goroutine panicked with, for [`std::panic::resume_unwind`].
    ///
    /// # Panics
    /// If it did not panic.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        match self.try_into_panic() {
            Ok(payload) => payload,
            Err(other) => panic!("into_panic was called, but {other}"),
        }
    }

    /// What the goroutine panicked with, or else the error itself.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match &self.0.1 {
            Cause::Panic(panic) => Ok(std::mem::replace(&mut panic.lock().caught.payload, Box::new(()))),
            _ => Err(self),
        }
    }

    /// Panics as the goroutine did, or with the reason why it has no result.
    #[track_caller]
    pub(super) fn resume(self) -> ! {
        let Cause::Panic(panic) = &self.0.1 else { panic!("{self}") };
        let place = panic.lock().caught.place.clone();
        // The hook has printed the panic, but not where the test harness looks. Tests run on threads of their own.
        if place.is_some() && current::goroutine().is_none() && thread::current().name() != Some("main") {
            // Only std's macros write to the harness. They panic if stderr is broken.
            _ = panic::catch_unwind(AssertUnwindSafe(|| eprintln!("gmp: {self}")));
        }
        Caught { payload: self.into_panic(), place }.resume()
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (who, cause) = &*self.0;
        match cause {
            Cause::Deadlock(deadlock) => deadlock.fmt(f),
            Cause::Killed => write!(f, "{who} was killed"),
            Cause::Refused(error) => write!(f, "{who} could not start: {error}"),
            Cause::Panic(panic) => {
                let (message, place) = {
                    let caught = &panic.lock().caught;
                    (caught.message().map(String::from), caught.place.clone())
                };
                match place {
                    Some(place) => write!(f, "{who}, at {place}, panicked")?,
                    None => write!(f, "{who} panicked")?,
                }
                message.map_or(Ok(()), |message| write!(f, ": {message}"))
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

/// The source is the [`io::Error`] that says why a goroutine could not start. Other failures have none.
impl std::error::Error for JoinError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Cause::Refused(error) = &self.0.1 { Some(&**error) } else { None }
    }
}
