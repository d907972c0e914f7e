//! A condition variable.

use super::mutex::MutexGuard;
use crate::sched::NoKillGuard;
use crate::sched::{Outcome, Reason};
use crate::sys::spin_lock::SpinLock;
use crate::wait::queue::{End, Node, Queue, WaitEntry, WakeList};
use crate::wait::{self, Timeout, holding};
use std::fmt;
use std::time::{Duration, Instant};

/// Lets those who hold a [`Mutex`](super::Mutex) wait for a change to what it guards.
///
/// A wait ends only by a notification, a timeout or a kill, and in each case has the mutex again.
///
/// ```
/// use gmp::sync::{Condvar, Mutex};
///
/// let (is_ready, changed) = (Mutex::new(false), Condvar::new());
/// gmp::scope(|scope| {
///     scope.spawn(|| {
///         *is_ready.lock() = true;
///         changed.notify_one();
///     });
///     let mut is_ready = is_ready.lock();
///     while !*is_ready {
///         changed.wait(&mut is_ready);
///     }
/// });
/// ```
pub struct Condvar(SpinLock<Queue<()>>);

impl std::panic::UnwindSafe for Condvar {}
impl std::panic::RefUnwindSafe for Condvar {}

/// From a [`Condvar`]'s timed waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(self) -> bool {
        self.0
    }
}

impl Condvar {
    /// One on which nobody waits.
    pub const fn new() -> Self {
        Self(SpinLock::new(Queue::new()))
    }

    /// Releases the mutex, waits for a notification, and takes the mutex again.
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_within(guard, Timeout::NEVER);
    }

    /// The same as [`wait`](Self::wait), for at most `timeout`.
    #[doc(alias = "wait_timeout")]
    #[track_caller]
    pub fn wait_for<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> WaitTimeoutResult {
        self.wait_within(guard, Timeout::after(timeout))
    }

    /// The same as [`wait`](Self::wait), until `deadline` at most.
    #[track_caller]
    pub fn wait_until<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) -> WaitTimeoutResult {
        self.wait_within(guard, Timeout::at(deadline))
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, condition: impl FnMut(&mut T) -> bool) {
        self.wait_while_for(guard, condition, Duration::MAX);
    }

    /// Waits for as long as `condition` holds, but for at most `timeout`. It has timed out if the condition still
    /// holds.
    #[doc(alias = "wait_timeout_while")]
    #[track_caller]
    pub fn wait_while_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        let mut limit = Timeout::after(timeout);
        wait::unwind_if_killed();
        while condition(guard) {
            if self.wait_within(guard, Timeout::At(limit.deadline())).0 {
                return WaitTimeoutResult(condition(guard));
            }
        }
        WaitTimeoutResult(false)
    }

    #[track_caller]
    fn wait_within<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, mut limit: Timeout) -> WaitTimeoutResult {
        wait::enter(Reason::Condvar);
        let (mutex, deadline) = (&guard.lock.raw, limit.deadline());
        holding::note_released(&mutex.holder);
        let entry = WaitEntry { lock: &self.0, queue: |queue| queue };
        // SAFETY: the node is new, and the closure runs no user code and does not unwind. The guard holds the mutex,
        // and is borrowed until it does so again.
        let outcome = unsafe {
            entry.wait_with(self.0.lock(), End::Back, &Node::new(()), |waiters, wait| {
                drop(waiters);
                mutex.unlock();
                wait.block(deadline)
            })
        };
        let no_kill = NoKillGuard::new();
        holding::awaiting(&mutex.holder, || mutex.lock(Timeout::NEVER));
        holding::note_taken(&mutex.holder);
        drop(no_kill);
        if outcome == Outcome::KILLED {
            wait::unwind();
        }
        WaitTimeoutResult(outcome == Outcome::TIMED_OUT)
    }

    /// Wakes the one who has waited longest. Returns whether there was one.
    #[track_caller]
    pub fn notify_one(&self) -> bool {
        wait::announce("notifies one");
        let first = self.0.lock().pop();
        first.is_some()
    }

    /// Wakes all who wait. Returns how many there were.
    #[track_caller]
    pub fn notify_all(&self) -> usize {
        wait::announce("notifies all");
        let mut all = WakeList::new();
        self.0.lock().pop_all(&mut all, |()| true);
        all.count()
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("Condvar { .. }")
    }
}
