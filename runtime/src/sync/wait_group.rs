//! Go's `WaitGroup`.

use crate::sched::{Outcome, Reason};
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicIsize, Ordering::*};
use crate::task::{self, JoinHandle};
use crate::wait::queue::{Queue, WaitEntry, WakeList};
use crate::wait::{self, Timeout};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Counts work that is under way, and waits for the count to reach zero. Clones share the count.
///
/// ```
/// let group = gmp::sync::WaitGroup::new();
/// let (tx, rx) = gmp::chan::unbounded();
/// for n in 0..10 {
///     let tx = tx.clone();
///     group.go(move || tx.send(n).unwrap());
/// }
/// group.wait();
/// assert_eq!(rx.len(), 10);
/// ```
#[derive(Clone)]
pub struct WaitGroup(Arc<Group>);

impl std::panic::UnwindSafe for WaitGroup {}
impl std::panic::RefUnwindSafe for WaitGroup {}

struct Group {
    count: AtomicIsize,
    waiters: SpinLock<Queue<()>>,
}

impl WaitGroup {
    /// With a count of zero.
    pub fn new() -> Self {
        Self(Arc::new(Group { count: AtomicIsize::new(0), waiters: SpinLock::new(Queue::new()) }))
    }

    /// Spawns `f`, which counts until it has returned, panicked or been killed, and what it captured is dropped.
    #[track_caller]
    pub fn go<F, T>(&self, f: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        struct Member(WaitGroup);

        impl Drop for Member {
            fn drop(&mut self) {
                self.0.done();
            }
        }

        self.add(1);
        task::spawn(task::holding(f, Member(self.clone())))
    }

    /// Adds to the count. `delta` is of any integer type, and may be negative.
    ///
    /// # Panics
    /// If the count would become negative, or overflow. It then stays as it was.
    #[track_caller]
    #[inline]
    pub fn add(&self, delta: impl TryInto<isize>) {
        wait::announce("changes a wait group's count");
        const OVERFLOW: &str = "the WaitGroup's counter overflows";
        let Ok(delta) = delta.try_into() else { panic!("{OVERFLOW}") };
        let add = |count: isize| count.checked_add(delta).filter(|&sum| sum >= 0);
        match self.0.count.fetch_update(AcqRel, Relaxed, add) {
            Ok(before) if before + delta == 0 => self.release(),
            Ok(_) => {}
            Err(_) if delta < 0 => panic!("negative WaitGroup counter: `done` was called more often than `add`"),
            Err(_) => panic!("{OVERFLOW}"),
        }
    }

    /// Takes one from the count.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    #[inline]
    pub fn done(&self) {
        self.add(-1);
    }

    #[cold]
    fn release(&self) {
        let (mut all, mut waiters) = (WakeList::new(), self.0.waiters.lock());
        // If work has been added since, some of these may be waiting for that.
        if self.0.count.load(Acquire) == 0 {
            waiters.pop_all(&mut all, |()| true);
        }
        drop((waiters, all));
    }

    /// Waits until the count is zero.
    #[track_caller]
    pub fn wait(&self) {
        self.wait_within(Timeout::NEVER);
    }

    /// The same as [`wait`](Self::wait), for at most `timeout`. Returns `false` if the time ran out.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.wait_within(Timeout::after(timeout))
    }

    #[track_caller]
    fn wait_within(&self, limit: Timeout) -> bool {
        limit.enter(Reason::WaitGroup);
        let is_zero = self.reaches_zero(limit);
        wait::catch_up_with_shutdown();
        is_zero
    }

    fn reaches_zero(&self, limit: Timeout) -> bool {
        let waiters = self.0.waiters.lock();
        if self.0.count.load(Acquire) == 0 {
            return true;
        }
        match (WaitEntry { lock: &self.0.waiters, queue: |queue| queue }).wait(waiters, (), limit) {
            Outcome::KILLED => wait::unwind(),
            outcome => outcome == Outcome::WOKEN,
        }
    }
}

impl Default for WaitGroup {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("WaitGroup").field("count", &self.0.count).finish()
    }
}
