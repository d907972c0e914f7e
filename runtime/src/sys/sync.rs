//! The loom seam: what the protocols use of `std` and crossbeam.

pub use crossbeam_deque::{Injector, Steal};
pub use crossbeam_utils::CachePadded;
pub use std::sync::atomic::Ordering;
#[cfg(not(gmp_chaos))]
pub use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence};
pub use std::sync::{Arc, OnceLock};
/// Declares a variable that each fiber and each thread has a copy of.
pub use std::thread_local as fiber_local;

#[cfg(gmp_chaos)]
pub use super::chaos::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence};
use super::parking::Locked;
use super::{clock, fork, kernel, time::Time};
use std::cell::Cell;
use std::time::Duration;

/// Slots in a P's ring. A power of two.
pub const RING_SLOTS: usize = 256;

/// How many uncontended unlocks of a mutex pay for one heavy barrier. A biased lock's streaks follow from it.
pub const QUIET_STREAK: u32 = 8192;

/// Whether a lock's waiter spins before it parks. On loom that would only repeat the attempt that came before.
pub const LOCKS_SPIN: bool = true;

/// Declares a constructor `const`, which it cannot be on loom's types.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_fn;

/// A mutex for the runtime's slow paths. It blocks the thread, so its holder must not park.
#[derive(Default)]
pub struct Mutex<T>(kernel::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(kernel::Mutex::new(value))
    }

    #[cfg_attr(gmp_chaos, track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        #[cfg(gmp_chaos)]
        super::chaos::race_point();
        self.try_lock().unwrap_or_else(|| {
            fork::expect_other_thread();
            MutexGuard::new(self.0.lock())
        })
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().map(MutexGuard::new)
    }
}

pub type MutexGuard<'a, T> = Locked<kernel::MutexGuard<'a, T>>;

/// An `UnsafeCell` whose accesses loom can see.
#[derive(Default)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Waits for another thread to get through a few instructions that contain no wait of their own.
///
/// That thread may have been descheduled, even in favour of this one, so spinning turns into yielding and then into
/// sleeping, which lets a thread of any priority through.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    const SPINS: u32 = 8;
    const YIELDS: u32 = Self::SPINS + 16;

    #[cold]
    pub fn wait(&mut self) {
        match self.0 {
            step @ ..Self::SPINS => pause(1 << step),
            Self::SPINS..Self::YIELDS => kernel::yield_now(),
            _ => {
                fork::expect_other_thread();
                kernel::sleep(Duration::from_micros(50));
            }
        }
        self.0 = self.0.saturating_add(1);
    }
}

/// Pauses after finding a lock held, for up to `longest` steps of [`pause`].
///
/// Two processors that both use a lock without a break get more done if they take long turns, since each change of
/// hands costs several cache misses. So the pause doubles while the caller keeps running into a lock at once, and is
/// short otherwise.
#[cold]
pub fn back_off(longest: u32) {
    const SHORTEST: u32 = 4;
    const SLACK: Duration = Duration::from_micros(2);
    thread_local!(static LAST: Cell<(u32, Time)> = const { Cell::new((0, Time(0))) });
    let ((length, soon), start) = (LAST.get(), clock::now());
    let length = if start < soon { 2 * length } else { 0 }.clamp(SHORTEST, longest);
    pause(length);
    // The other side's pauses are as long, so a turn that is not much longer has ended by the same contention.
    let end = clock::now();
    LAST.set((length, end + 4 * (end - start) + SLACK));
}

/// Idles the processor for `count` times 10 to 50 ns.
#[inline]
pub fn pause(count: u32) {
    (0..count).for_each(|_| std::hint::spin_loop());
}
