//! Starting goroutines.

use super::body::body;
use super::deadlock::Deadlock;
use super::error::JoinError;
use super::join::JoinHandle;
use super::runtime::{self, Handle};
use crate::fiber::StackSize;
use crate::sched::{Birth, Body, Priority, Scheduler, Shift, Start, current};
use std::io;
use std::panic::Location;
use std::time::Duration;

/// Starts a goroutine in the caller's runtime, or from a plain thread in the default one. [`go!`](crate::go) is the
/// shorter form.
///
/// ```
/// let answer = gmp::spawn(|| 6 * 7);
/// assert_eq!(answer.join().unwrap(), 42);
/// ```
///
/// # Panics
/// If the default runtime is needed and cannot start, as when `GOMAXPROCS` is malformed, if the runtime has its
/// [most goroutines](crate::RuntimeBuilder::max_goroutines), or in the child of a `fork`.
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
/// Whatever `F` and `T` borrow outlives the goroutine.
#[track_caller]
#[inline(always)]
pub(crate) unsafe fn spawn_unchecked<F: FnOnce() -> T + Send, T: Send>(f: F) -> Launched<T> {
    let birth = Birth::new(Location::caller(), body::<F, T>, None);
    // SAFETY: the caller's promise, and the body is for an `F`.
    with_current_scheduler(|own| unsafe { launch(own, birth, f) })
}

/// The caller's, or else the default one.
#[inline(always)]
pub(crate) fn with_current_scheduler<R>(access: impl FnOnce(&Scheduler) -> R) -> R {
    current::with_scheduler(|own| access(own.unwrap_or_else(|| runtime::expect_default())))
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
    let birth = Birth { stack_size, ..Birth::new(site, body::<F, T>, Some("main".into())) };
    scheduler.with_shift(|shift| {
        let birth = Birth { start: shift.map_or(Start::Queued, Start::OnShift), ..birth };
        // SAFETY: the body is for an `F`. Nothing returns or unwinds before `join_lent` has seen the goroutine end.
        let mut main = unsafe { launch(scheduler, birth, f) }.map_err(JoinHandle::refusal)?;
        let outcome = scheduler.guard_against_deadlock(main.goroutine().0.clone(), || {
            serve_until_finished(scheduler, shift, &mut main);
            main.join_lent(site)
        });
        Ok(match outcome {
            (_, Some(stuck)) => Err(JoinError::deadlocked(Deadlock::new(stuck))),
            (result, None) => result,
        })
    })
}

/// Works as worker 0, if the runtime wants that. A thread that finds the place taken keeps asking, since the other
/// may leave first.
fn serve_until_finished<T>(scheduler: &Scheduler, shift: Option<&Shift>, main: &mut JoinHandle<T>) {
    // SAFETY: the handle is borrowed exclusively.
    let serve = |shift: &Shift, main: &mut JoinHandle<T>| unsafe { shift.work_for(&main.goroutine().0) };
    shift.into_iter().for_each(|shift| serve(shift, main));
    while scheduler.uses_caller() && current::goroutine().is_none() && !main.wait_timeout(Duration::from_millis(2)) {
        scheduler.with_shift(|shift| shift.map(|shift| serve(shift, main)));
    }
}

#[track_caller]
pub(super) fn spawn_plain<F, T>(scheduler: &Scheduler, f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unless_over_cap(unsafe { launch(scheduler, Birth::new(Location::caller(), body::<F, T>, None), f) })
}

/// The error is a goroutine that the scheduler has turned away, and that has ended unstarted.
type Launched<T> = Result<JoinHandle<T>, JoinHandle<T>>;

/// For the forms of spawning that have no `Result`.
#[track_caller]
#[inline(always)]
pub(crate) fn unless_over_cap<T>(launched: Launched<T>) -> JoinHandle<T> {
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
/// The body expects an `F`, and leaves a `Result<T, JoinError>`. Whatever those borrow outlives the goroutine.
#[inline(always)]
pub(crate) unsafe fn launch<F: Send, T: Send>(scheduler: &Scheduler, birth: Birth, f: F) -> Launched<T> {
    // SAFETY: the caller's promises.
    unsafe { scheduler.spawn(birth, f).map(|own| JoinHandle::new(own)).map_err(|own| JoinHandle::new(own)) }
}

/// Starts a goroutine with a name, a stack size, a priority or a thread of its own.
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
    priority: Priority,
    worker: Option<usize>,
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

    /// Where the goroutine stands among those that want to run. Its children are `Normal` unless they are told
    /// otherwise.
    ///
    /// ```
    /// use gmp::{Builder, Priority};
    ///
    /// let runtime = gmp::Runtime::builder().procs(1).build()?;
    /// let order: Vec<_> = runtime.run(|| {
    ///     let (tx, rx) = gmp::chan::unbounded();
    ///     for (priority, tx) in [Priority::Low, Priority::Normal, Priority::High].into_iter().zip(vec![tx; 3]) {
    ///         Builder::new().priority(priority).spawn(move || tx.send(priority)).unwrap();
    ///     }
    ///     rx.iter().collect()
    /// });
    /// assert_eq!(order, [Priority::High, Priority::Normal, Priority::Low]);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Runs the goroutine only on the OS thread of this worker, which is below the runtime's `procs`. With
    /// [`use_caller`](crate::RuntimeBuilder::use_caller), worker 0 is the thread in `run` or `shutdown`, and its
    /// goroutines stand still between those calls: joining one then waits for the next.
    ///
    /// While a worker has pinned goroutines it runs no others, and another thread takes its place. They take turns at
    /// waits, yields and [checkpoints](crate::checkpoint), by priority; one that blocks the thread holds up the rest.
    /// The first waits for any goroutine that is blocking the thread. Children are not pinned.
    pub fn pin_to(mut self, worker: usize) -> Self {
        self.worker = Some(worker);
        self
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.worker.is_some()
    }

    /// Starts the goroutine in the caller's runtime, or from a plain thread in the default one.
    ///
    /// # Errors
    /// If the stack size is out of range or cannot be mapped, the runtime has its most goroutines, or the default
    /// runtime cannot start. If it is pinned: if there is no such worker or its thread cannot start, and with
    /// [`Unsupported`](io::ErrorKind::Unsupported) on the thread backend.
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
    /// As for [`spawn`](Self::spawn), and if the runtime has been shut down.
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
        // SAFETY: the body is for an `F`, and nothing is borrowed.
        unsafe { self.launch(scheduler, site, body::<F, T>, Start::Queued, f) }
    }

    /// # Safety
    /// As for [`launch`].
    pub(crate) unsafe fn launch<F: Send, T: Send>(
        self,
        scheduler: &Scheduler,
        site: &'static Location,
        body: Body,
        start: Start,
        f: F,
    ) -> io::Result<JoinHandle<T>> {
        let stack_size = self.stack_size.map(StackSize::at_least).transpose()?;
        stack_size.map_or(Ok(()), |size| scheduler.try_stack_size(size))?;
        let reservation = self.worker.map(|worker| scheduler.reserve(worker)).transpose()?;
        let start = reservation.as_ref().map_or(start, Start::Pinned);
        let birth = Birth { stack_size, priority: self.priority, start, ..Birth::new(site, body, self.name) };
        // SAFETY: the caller's promises.
        unsafe { launch(scheduler, birth, f) }.map_err(|refused| refused.refusal().into_refusal())
    }
}
