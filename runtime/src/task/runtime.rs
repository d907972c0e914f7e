//! Runtimes, and handles to them.

use super::error::JoinError;
use super::join::JoinHandle;
use super::leftovers::Leftovers;
use super::run::{run_on, try_run_on};
use super::runtime_builder::{RuntimeBuilder, check_procs};
use super::shutdown;
use super::spawn::spawn_plain;
use crate::fiber::Backend;
use crate::inspect::reporters;
use crate::sched::{Scheduler, current};
use crate::sys::{clock, sync::Mutex};
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

/// A scheduler with its own threads and goroutines. Most programs need not build one, since [`go!`](crate::go) starts a
/// default runtime.
///
/// It has all the methods of a [`Handle`]. Dropping it kills its goroutines, like a [`shutdown`](Self::shutdown) with a
/// limit of zero.
///
/// ```
/// let runtime = gmp::Runtime::builder().procs(2).name("jobs").build()?;
/// let sum = runtime.run(|| {
///     let left = gmp::go!(1 + 2);
///     left.join().unwrap() + 3
/// });
/// assert_eq!(sum, 6);
/// runtime.shutdown(std::time::Duration::from_secs(5))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Runtime {
    handle: Handle,
    is_shut_down: bool,
}

impl Runtime {
    /// A runtime with default settings.
    ///
    /// # Errors
    /// As for [`RuntimeBuilder::build`].
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    pub(super) fn own(scheduler: Arc<Scheduler>) -> Self {
        Self { handle: Handle(scheduler), is_shut_down: false }
    }

    /// A handle that can be cloned and kept. It does not keep the runtime running.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Lets the goroutines, and any that they spawn, finish for up to `limit`. Then it kills the rest. Spawns from
    /// outside the runtime are refused from the start. [`Sliced`](crate::Sliced) tasks finish too, and those that are
    /// left idle then end.
    ///
    /// It waits for the killed goroutines to unwind, and for the destructors of thread-locals. After the limit, it
    /// gives up if a quarter of a second passes in which none of them ends. A goroutine that is stuck in the kernel or
    /// in a loop keeps its stack and thread, and the runtime's last threads stay until it ends.
    ///
    /// # Errors
    /// If goroutines had to be killed, or it [gave up on a destructor](Leftovers::has_unfinished_destructors).
    pub fn shutdown(mut self, limit: Duration) -> Result<(), Leftovers> {
        self.is_shut_down = true;
        shutdown::shut_down(&self.handle.0, limit)
    }

    /// The same as [`shutdown`](Self::shutdown) with no limit: it waits for every goroutine and every destructor,
    /// for ever if one does.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// let sleeper = runtime.spawn(|| gmp::sleep(std::time::Duration::from_millis(10)));
    /// runtime.drain();
    /// assert!(sleeper.join().is_ok());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn drain(self) {
        _ = self.shutdown(Duration::MAX);
    }
}

impl Deref for Runtime {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if !self.is_shut_down {
            _ = shutdown::shut_down(&self.handle.0, Duration::ZERO);
        }
    }
}

/// A reference to a [`Runtime`], through which any thread or goroutine can spawn in it, inspect it or stop it.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Scheduler>);

impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

impl Handle {
    /// The calling goroutine's runtime, or on a plain thread the default one.
    ///
    /// # Panics
    /// If the default runtime is needed and cannot start.
    #[track_caller]
    pub fn current() -> Self {
        match Self::try_current() {
            Some(own) => own,
            None => Self(expect_default().share()),
        }
    }

    /// The calling goroutine's runtime, or `None` on a plain thread.
    pub fn try_current() -> Option<Self> {
        current::with_scheduler(|own| own.map(|own| Self(own.share())))
    }

    /// Runs `f` as a goroutine with a stack of at least 8 MiB, and returns its result. `f` may borrow. Goroutines
    /// that it has started go on.
    ///
    /// # Panics
    /// Where [`try_run`](Self::try_run) fails.
    #[track_caller]
    pub fn run<F, T>(&self, f: F) -> T
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        run_on(&self.0, f)
    }

    /// The same as [`run`](Self::run), and returns what that would panic with.
    ///
    /// A deadlock is reported only when it is certain. Every goroutine of the runtime must be waiting, and none for a
    /// timer or a socket. Also, either the runtime is [sealed](RuntimeBuilder::sealed), or the process has no other
    /// thread that could wake a goroutine.
    ///
    /// At a deadlock `f` is killed, and this returns once `f` has unwound. The other goroutines keep waiting, unless a
    /// destructor in `f` waits for them. In that case the report is printed, and they are killed too. With
    /// `panic = "abort"` the report is printed, and the process aborts.
    ///
    /// ```
    /// let runtime = gmp::Runtime::builder().sealed(true).build()?;
    /// let (_tx, rx) = gmp::chan::bounded::<u32>(0);
    /// let error = runtime.try_run(|| rx.recv()).unwrap_err();
    /// assert_eq!(error.deadlock().unwrap().goroutines()[0].reason, gmp::Reason::Receive);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `f` panics, is killed, deadlocks or cannot start, as after a shutdown.
    #[track_caller]
    pub fn try_run<F, T>(&self, f: F) -> Result<T, JoinError>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        try_run_on(&self.0, f)?
    }

    /// Kills every goroutine of the runtime, and any that they spawn, and waits up to `limit` for them to end. The
    /// runtime then takes no more work.
    ///
    /// # Errors
    /// If some goroutines have not ended in time, as when one is blocked in the kernel or loops without a
    /// [`checkpoint`](crate::checkpoint). The error lists them, and each still unwinds when it can.
    pub fn stop(&self, limit: Duration) -> Result<(), Leftovers> {
        shutdown::stop(&self.0, limit)
    }

    /// Starts a goroutine in this runtime. If that has been shut down, `f` is dropped and the goroutine counts as
    /// killed.
    ///
    /// # Panics
    /// If the runtime has its [most goroutines](RuntimeBuilder::max_goroutines).
    #[track_caller]
    pub fn spawn<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        spawn_plain(&self.0, f)
    }

    /// The runtime's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The runtime's number of [Ps](RuntimeBuilder::procs).
    pub fn procs(&self) -> usize {
        self.0.procs()
    }

    /// Changes the runtime's number of [Ps](RuntimeBuilder::procs). It may be called from anywhere, under any load.
    ///
    /// It returns once the workers have given up the Ps that are being removed, which takes a few milliseconds. If a
    /// worker holds one while it runs a [hook](RuntimeBuilder::on_worker_start), this waits a quarter of a second at
    /// most. The goroutines and timers of a removed P pass to the other Ps.
    ///
    /// A worker keeps its thread, so goroutines that are pinned to it go on.
    ///
    /// ```
    /// let runtime = gmp::Runtime::builder().procs(8).build()?;
    /// runtime.set_procs(2)?;
    /// assert_eq!(runtime.procs(), 2);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `procs` is from 1 to 4096.
    pub fn set_procs(&self, procs: usize) -> io::Result<()> {
        self.0.set_procs(check_procs(procs)?);
        // A worker's hook holds a P that cannot be taken from it, and may be the caller.
        shutdown::poll_until(clock::now() + Duration::from_millis(250), || self.0.idle.has_resized());
        Ok(())
    }

    /// How goroutines get their stacks.
    pub fn backend(&self) -> Backend {
        self.0.backend
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Handle").field("name", &self.name()).field("procs", &self.procs()).finish()
    }
}

/// The runtime for goroutines that plain threads spawn. It is never shut down, so the process can exit at any time.
fn default() -> io::Result<&'static Scheduler> {
    static DEFAULT: OnceLock<Runtime> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    if let Some(runtime) = DEFAULT.get() {
        return Ok(&runtime.0);
    }
    let _alone = STARTING.lock();
    if DEFAULT.get().is_none() {
        let runtime = Runtime::new()?;
        reporters::trace_until_exit(&runtime.0)?;
        _ = DEFAULT.set(runtime);
    }
    default()
}

/// Gives `access` the caller's scheduler, or else the default one, if that can start.
#[inline]
pub(crate) fn try_with_scheduler<R>(access: impl FnOnce(&Scheduler) -> io::Result<R>) -> io::Result<R> {
    current::with_scheduler(|own| access(if let Some(own) = own { own } else { default()? }))
}

#[track_caller]
pub(super) fn expect_default() -> &'static Scheduler {
    match default() {
        Ok(scheduler) => scheduler,
        Err(error) => panic!("the default runtime cannot start: {error}"),
    }
}
