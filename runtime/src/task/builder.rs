//! A goroutine's settings.

use super::body::body;
use super::join::JoinHandle;
use super::runtime::{self, Handle};
use super::spawn::launch;
use crate::fiber::StackSize;
use crate::sched::{Body, Placement, Priority, Scheduler, SpawnOptions};
use std::io;
use std::panic::Location;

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

    /// Sets the goroutine's priority. The goroutines that it spawns do not inherit it.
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

    /// Runs the goroutine only on the OS thread of this worker. The number must be less than the runtime's `procs`.
    /// With [`use_caller`](crate::RuntimeBuilder::use_caller), worker 0 is the thread that is in `run` or `shutdown`.
    /// Goroutines that are pinned to it do not run between those calls, so joining one then waits for the next call.
    ///
    /// A worker that has pinned goroutines runs no others, and another thread takes over its ordinary work. The pinned
    /// goroutines take turns, by priority, at waits, yields and [checkpoints](crate::checkpoint). If one blocks the
    /// thread, the rest wait. A newly pinned goroutine also waits for any goroutine that is already blocking the
    /// thread. A pinned goroutine's children are not pinned.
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
        runtime::try_with_scheduler(|scheduler| self.spawn_at(scheduler, site, f))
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
        unsafe { self.launch(scheduler, site, body::<F, T>, Placement::Queued, f) }
    }

    /// # Safety
    /// As for [`launch`].
    pub(crate) unsafe fn launch<F: Send, T: Send>(
        self,
        scheduler: &Scheduler,
        site: &'static Location,
        body: Body,
        placement: Placement,
        f: F,
    ) -> io::Result<JoinHandle<T>> {
        let stack_size = self.stack_size.map(StackSize::at_least).transpose()?;
        stack_size.map_or(Ok(()), |size| scheduler.fibers.try_size(size))?;
        let reserve =
            |worker| scheduler.refuse_if_simulated("a pinned goroutine").and_then(|()| scheduler.reserve(worker));
        let reservation = self.worker.map(reserve).transpose()?;
        let placement = reservation.as_ref().map_or(placement, |reservation| Placement::In(reservation));
        let options =
            SpawnOptions { stack_size, priority: self.priority, placement, ..SpawnOptions::new(site, body, self.name) };
        // SAFETY: the caller's promises.
        unsafe { launch(scheduler, options, f) }.map_err(|refused| refused.refusal().into_refusal())
    }
}
