//! Starting goroutines.

use super::body::body;
use super::join::JoinHandle;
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
/// If the default runtime is needed and cannot start, as when `GOMAXPROCS` is malformed.
#[track_caller]
#[inline]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unsafe { spawn_unchecked(f) }
}

/// # Safety
/// Whatever `F` and `T` borrow outlives the goroutine.
#[track_caller]
#[inline(always)]
pub(crate) unsafe fn spawn_unchecked<F: FnOnce() -> T + Send, T: Send>(f: F) -> JoinHandle<T> {
    let site = Location::caller();
    current::with_scheduler(|own| {
        let scheduler = own.unwrap_or_else(|| runtime::expect_default());
        // SAFETY: the caller's promise.
        let (Ok(handle) | Err(handle)) = unsafe { launch(scheduler, site, None, None, f) };
        handle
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
/// If `f` does, or is killed, or if the default runtime cannot start.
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
    let stack_size = Some(StackSize::MAIN.max(scheduler.stack_size));
    // SAFETY: `join_lent` neither returns nor unwinds before the goroutine has ended.
    match unsafe { launch(scheduler, Location::caller(), Some("main".into()), stack_size, f) } {
        Ok(main) => main.join_lent().unwrap_or_else(|error| error.resume()),
        Err(_) => panic!("{SHUT_DOWN}"),
    }
}

const SHUT_DOWN: &str = "the runtime has been shut down";

#[inline(always)]
pub(super) fn spawn_plain<F, T>(scheduler: &Scheduler, site: &'static Location, f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    let (Ok(handle) | Err(handle)) = unsafe { launch(scheduler, site, None, None, f) };
    handle
}

/// The error is a goroutine that has ended unstarted, because the runtime has been shut down.
///
/// # Safety
/// Whatever `F` and `T` borrow outlives the goroutine.
#[inline(always)]
unsafe fn launch<F: FnOnce() -> T + Send, T: Send>(
    scheduler: &Scheduler,
    site: &'static Location,
    name: Option<String>,
    stack_size: Option<StackSize>,
    f: F,
) -> Result<JoinHandle<T>, JoinHandle<T>> {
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
    /// If the stack size is out of range or cannot be mapped, or the default runtime cannot start.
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
    /// If the stack size is out of range or cannot be mapped, or the runtime has been shut down.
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
        unsafe { launch(scheduler, site, self.name, stack_size, f) }.map_err(|_| io::Error::other(SHUT_DOWN))
    }
}
