//! A handle to any goroutine, and what the running one can do with itself.

use crate::sched::{NoKillGuard, current};
use crate::sched::{Priority, Reason, State, TaskRef, worker};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::wait;
use std::cell::Cell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::time::Duration;

/// A handle to a goroutine, or to a plain thread that has called [`current`]. It stays valid after either has ended.
#[derive(Clone)]
pub struct Goroutine(pub(crate) TaskRef);

impl UnwindSafe for Goroutine {}
impl RefUnwindSafe for Goroutine {}

impl Goroutine {
    /// A number that no other goroutine of this process has or will have. Ids do not tell the order of spawning. Only
    /// in a [simulation](crate::sim) do they count from 1 in each run.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// The name from [`Builder::name`](crate::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// Where in the source it was spawned. A plain thread has no such place.
    pub fn spawn_site(&self) -> Option<&'static Location<'static>> {
        self.0.site()
    }

    /// The id of the goroutine that spawned it, unless a plain thread did.
    pub fn parent(&self) -> Option<u64> {
        self.0.label().parent()
    }

    /// See [`Builder::priority`](crate::Builder::priority).
    pub fn priority(&self) -> Priority {
        self.0.flags.priority()
    }

    /// What it was doing a moment ago.
    #[track_caller]
    pub fn state(&self) -> State {
        wait::announce("looks at a goroutine");
        self.0.state()
    }

    /// Ends its [`park`], or if it is not parked its next one. What the caller did before is then visible to it.
    #[track_caller]
    pub fn unpark(&self) {
        wait::announce("unparks a goroutine");
        self.0.unpark();
    }

    /// Makes the goroutine unwind and run its destructors. It does so at its next gmp call that can wait, even if that
    /// call would not have had to wait, and at any select, [`checkpoint`] or [`yield_now`]. If it is waiting in such a
    /// call, it unwinds now. If it has not started, its closure is dropped instead. Like a panic, the unwinding poisons
    /// any of std's locks that it holds.
    ///
    /// `kill` does not wait for the goroutine to end. A goroutine that catches the unwinding is unwound again at its
    /// next such call.
    ///
    /// A kill is postponed while the goroutine is already unwinding, and in the destructors of its goroutine-locals. In
    /// those places, a socket call that would wait fails instead. [`defer_kill`] postpones both the unwinding and that
    /// failure. With `panic = "abort"` nothing can unwind, so the goroutine stays parked for ever. A plain thread
    /// cannot be killed.
    ///
    /// ```
    /// let sleeper = gmp::spawn(|| gmp::sleep(std::time::Duration::MAX));
    /// sleeper.goroutine().kill();
    /// assert!(sleeper.join().unwrap_err().is_killed());
    /// ```
    #[track_caller]
    pub fn kill(&self) {
        wait::announce("kills a goroutine");
        self.0.kill();
    }

    /// Whether [`kill`](Self::kill) has been called, so that code under [`defer_kill`] can stop early.
    #[track_caller]
    pub fn is_killed(&self) -> bool {
        wait::announce("looks at a goroutine");
        self.0.wait_state.is_killed()
    }
}

impl PartialEq for Goroutine {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.0, &*other.0)
    }
}

impl Eq for Goroutine {}

impl Hash for Goroutine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

/// Its id, name and spawn site.
impl fmt::Display for Goroutine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Goroutine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}: {}", self.0.state())
    }
}

/// The calling goroutine. On a plain thread it stands for the thread, so that [`park`] works there too.
pub fn current() -> Goroutine {
    // SAFETY: the caller's goroutine or thread holds a reference.
    Goroutine(unsafe { TaskRef::acquire(&current::me()) })
}

/// Waits until [`Goroutine::unpark`] is called, or returns at once if it has been since the last `park`.
///
/// Unlike [`std::thread::park`] it never returns without cause. Still, check your condition in a loop, since the
/// `unpark` may be an old one.
///
/// ```
/// let parked = gmp::spawn(gmp::park);
/// parked.goroutine().unpark();
/// parked.join().unwrap();
/// ```
#[track_caller]
pub fn park() {
    wait::enter(Reason::Park);
    wait::park_until(Time::NEVER);
}

/// The same as [`park`], for at most `timeout`. Returns `false` if no `unpark` came.
#[track_caller]
pub fn park_timeout(timeout: Duration) -> bool {
    wait::enter(Reason::Park);
    wait::park_until(clock::now() + timeout)
}

/// Waits for at least `duration`, leaving the thread to other goroutines. Any duration is valid.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// gmp::sleep(Duration::from_millis(2));
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// ```
#[track_caller]
pub fn sleep(duration: Duration) {
    current::note_wait(Reason::Sleep, Location::caller());
    if duration.is_zero() { yield_now() } else { wait::sleep_until(clock::now() + duration) }
}

/// Goes to the back of the queue, so that other goroutines can run. Unwinds if the goroutine has been killed.
#[inline(never)]
pub fn yield_now() {
    worker::yield_now();
    wait::unwind_if_killed();
}

/// For long loops: yields if the time slice is spent, and unwinds if the goroutine has been killed. Otherwise it is
/// a few loads.
///
/// A loop that never calls it does not delay other goroutines for long, but it keeps a thread to itself and cannot be
/// killed.
///
/// ```
/// let spinner = gmp::spawn(|| loop { gmp::checkpoint() });
/// spinner.goroutine().kill();
/// assert!(spinner.join().unwrap_err().is_killed());
/// ```
#[inline]
pub fn checkpoint() {
    worker::check_preempt();
    wait::unwind_if_killed();
}

/// Calls `f`, which may block in the kernel. If it does while other goroutines wait, they get another thread.
///
/// `f` runs in place, so it needs no bounds, and may wait, nest or panic. A call that returns quickly costs a few
/// nanoseconds more. Blocking without this is correct too, and takes a little longer to notice.
///
/// ```
/// let listing = gmp::run(|| gmp::blocking(|| std::fs::read_dir(".")));
/// assert!(listing.is_ok());
/// ```
#[inline]
pub fn blocking<T>(f: impl FnOnce() -> T) -> T {
    crate::sched::blocking(f)
}

/// Puts off any kill of the calling goroutine until the guard is dropped. It then takes effect at the next wait or
/// [`checkpoint`].
///
/// ```
/// let worker = gmp::spawn(|| {
///     let _whole = gmp::defer_kill();
///     gmp::current().kill();
///     gmp::sleep(std::time::Duration::from_millis(1));
///     "finished"
/// });
/// assert_eq!(worker.join().unwrap(), "finished");
/// ```
pub fn defer_kill() -> KillGuard {
    let owner = caller_id();
    if owner.is_some() {
        GUARDS.set((owner, guards_of(owner) + 1));
    }
    KillGuard { owner, _no_kill: NoKillGuard::new() }
}

// The id of the goroutine that last made a `KillGuard` on this fiber, and how many it holds.
thread_local!(static GUARDS: Cell<(Option<u64>, usize)> = const { Cell::new((None, 0)) });

fn caller_id() -> Option<u64> {
    current::goroutine().map(|me| me.id())
}

fn guards_of(goroutine: Option<u64>) -> usize {
    let (owner, count) = GUARDS.get();
    if owner == goroutine { count } else { 0 }
}

/// Whether the caller holds a [`KillGuard`]. The runtime's own reasons to put off a kill do not count.
pub(crate) fn is_kill_deferred() -> bool {
    guards_of(caller_id()) > 0
}

/// See [`defer_kill`].
#[must_use = "kills are put off only while the guard lives"]
pub struct KillGuard {
    owner: Option<u64>,
    _no_kill: NoKillGuard,
}

impl Drop for KillGuard {
    fn drop(&mut self) {
        if let Some(rest) = guards_of(self.owner).checked_sub(1) {
            GUARDS.set((self.owner, rest));
        }
    }
}

impl fmt::Debug for KillGuard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("KillGuard")
    }
}
