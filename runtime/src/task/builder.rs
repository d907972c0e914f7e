//! Starting goroutines.

use super::body::body;
use super::deadlock::Deadlock;
use super::join::{JoinError, JoinHandle};
use super::runtime::{self, Handle};
use crate::fiber::StackSize;
use crate::sched::{Birth, Scheduler, current};
use std::io;
use std::panic::Location;

/// Starts a goroutine in the caller's runtime, or from a plain thread in the default one. [`go!`](crate::go) is the
/// shorter form.
///
/// ```
/// let answer = gmp::spawn(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
/// ```
///
/// # Panics
/// If the default runtime is needed and cannot start, as when `GOMAXPROCS` is malformed, or if the runtime has its
/// [most goroutines](crate::RuntimeBuilder::max_goroutines).
#[track_caller]
#[inline]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unless_over_cap(unsafe { spawn_unchecked(f) })
}

/// # Safety
/// As for `launch`.
#[track_caller]
#[inline(always)]
pub(crate) unsafe fn spawn_unchecked<F: FnOnce() -> T + Send, T: Send>(f: F) -> Launched<T> {
    let site = Location::caller();
    // SAFETY: the caller's promise.
    current::with_scheduler(|own| unsafe {
        launch(own.unwrap_or_else(|| runtime::expect_default()), site, None, None, f)
    })
}

/// Runs `f` as the main goroutine of the default runtime, with a stack of 8 MiB, and returns its result.
///
/// `f` may borrow. As in Go, goroutines that it has started are not waited for.
///
/// ```
/// let words = ["one", "two"];
/// let letters = gmp::run(|| words.concat().len());
/// assert_eq!(letters, 6);
/// ```
///
/// # Panics
/// If `f` does, or is killed, or [deadlocks](Handle::try_run), or if the default runtime cannot start.
#[track_caller]
pub fn run<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    run_on(runtime::expect_default(), f)
}

#[track_caller]
pub(super) fn run_on<F: FnOnce() -> T + Send, T: Send>(scheduler: &Scheduler, f: F) -> T {
    match try_run_on(scheduler, f) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => error.resume(),
        Err(refusal) => panic!("{}", refusal.into_refusal()),
    }
}

/// The outer error is for a goroutine that the scheduler has turned away.
#[track_caller]
pub(super) fn try_run_on<F: FnOnce() -> T + Send, T: Send>(
    scheduler: &Scheduler,
    f: F,
) -> Result<Result<T, JoinError>, JoinError> {
    let (site, stack_size) = (Location::caller(), Some(StackSize::MAIN.max(scheduler.stack_size)));
    // SAFETY: `join_lent` neither returns nor unwinds before the goroutine has ended.
    let main = unsafe { launch(scheduler, site, Some("main".into()), stack_size, f) }.map_err(JoinHandle::refusal)?;
    Ok(match scheduler.guard_against_deadlock(main.goroutine().0.clone(), || main.join_lent(site)) {
        (_, Some(stuck)) => Err(JoinError::deadlocked(Deadlock::new(stuck))),
        (result, None) => result,
    })
}

#[track_caller]
pub(super) fn spawn_plain<F, T>(scheduler: &Scheduler, f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unless_over_cap(unsafe { launch(scheduler, Location::caller(), None, None, f) })
}

/// The error is a goroutine that the scheduler has turned away, and that has ended unstarted.
type Launched<T> = Result<JoinHandle<T>, JoinHandle<T>>;

/// For the forms of spawning that have no `Result`.
#[track_caller]
#[inline(always)]
pub(super) fn unless_over_cap<T>(launched: Launched<T>) -> JoinHandle<T> {
    match launched {
        Ok(handle) => handle,
        Err(refused) => refused.unless_over_cap(),
    }
}

/// A closure that calls `f` and then drops `guard`. If it is never called, it drops them in the same order.
pub(crate) fn holding<T>(f: impl FnOnce() -> T, guard: impl Sized) -> impl FnOnce() -> T {
    // Captured as one tuple, since separate captures are dropped in no promised order.
    let both = (f, guard);
    move || {
        let both = both;
        both.0()
    }
}

/// # Safety
/// Whatever `F` and `T` borrow outlives the goroutine.
#[inline(always)]
unsafe fn launch<F: FnOnce() -> T + Send, T: Send>(
    scheduler: &Scheduler,
    site: &'static Location,
    name: Option<String>,
    stack_size: Option<StackSize>,
    f: F,
) -> Launched<T> {
    let birth = Birth { site, name: name.map(|name| Box::new(name.into())), stack_size, body: body::<F, T> };
    // SAFETY: the body is for an `F`, and leaves what a `JoinHandle<T>` expects.
    unsafe { scheduler.spawn(birth, f).map(|own| JoinHandle::new(own)).map_err(|own| JoinHandle::new(own)) }
}

/// Starts a goroutine with a name or a stack size of its own.
///
/// ```
/// let parser = gmp::Builder::new().name("parser").stack_size(16 << 20);
/// let name = parser.spawn(|| gmp::current().name().map(String::from))?;
/// assert_eq!(name.join().unwrap().as_deref(), Some("parser"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a builder starts nothing until `spawn`"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

impl Builder {
    /// No name, and the runtime's stack size.
    pub fn new() -> Self {
        Self::default()
    }

    /// A name for panic messages and reports.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The least size of the stack: from 16 KiB to 64 GiB, rounded up to a power of two and to at least 64 KiB. Only
    /// the pages that the goroutine touches cost memory.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Starts the goroutine in the caller's runtime, or from a plain thread in the default one.
    ///
    /// # Errors
    /// If the stack size is out of range or cannot be mapped, the runtime has its most goroutines, or the default
    /// runtime cannot start.
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let site = Location::caller();
        current::with_scheduler(|own| match own {
            Some(own) => self.spawn_at(own, site, f),
            None => self.spawn_at(runtime::default()?, site, f),
        })
    }

    /// Starts the goroutine in the given runtime.
    ///
    /// # Errors
    /// If the stack size is out of range or cannot be mapped, or the runtime has its most goroutines or has been
    /// shut down.
    #[track_caller]
    pub fn spawn_on<F, T>(self, runtime: &Handle, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.spawn_at(&runtime.0, Location::caller(), f)
    }

    fn spawn_at<F, T>(self, scheduler: &Scheduler, site: &'static Location, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let stack_size = self.stack_size.map(StackSize::at_least).transpose()?;
        stack_size.map_or(Ok(()), |size| scheduler.try_stack_size(size))?;
        // SAFETY: nothing is borrowed.
        unsafe { launch(scheduler, site, self.name, stack_size, f) }.map_err(|refused| refused.refusal().into_refusal())
    }
}
