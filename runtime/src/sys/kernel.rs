//! The runtime's own ways to block a thread.
//!
//! On Linux they make their system calls directly. They never pass through the C library, where a program or a tool
//! may have put functions of its own that call back into the runtime.

pub use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use rustix::thread::{self, MembarrierCommand};
    use std::io;
    use std::num::NonZero;
    use std::time::Duration;

    pub use rustix::thread::sched_yield as yield_now;
    pub use rustix_futex_sync::{Condvar, Mutex, MutexGuard};

    /// A signal may end it early.
    pub fn sleep(duration: Duration) {
        _ = thread::nanosleep(&duration.try_into().expect("the runtime's own sleeps are short"));
    }

    /// Calls `wait`, whose `timeout` then ends within a microsecond, in place of the kernel's default of 50. The setting
    /// is put back afterwards, because threads and processes that goroutines start would inherit it.
    pub fn with_precise_timers<R>(timeout: Duration, wait: impl FnOnce() -> R) -> R {
        const LONGEST_THAT_GAINS: Duration = Duration::from_millis(50);
        let Some(Ok(slack)) = (timeout < LONGEST_THAT_GAINS).then(thread::current_timer_slack) else { return wait() };
        _ = thread::set_current_timer_slack(NonZero::new(1000));
        let result = wait();
        _ = thread::set_current_timer_slack(NonZero::new(slack));
        result
    }

    /// Tells the kernel that the calling thread runs only for moments. From Linux 6.12 on, it then gets a busy core sooner,
    /// and seldom loses that to a thread which it wakes. Its share of the time stays the same, and its children start as before.
    pub fn ask_for_short_slices() {
        const SLICE_NANOS: u64 = 100_000;
        // A filter may kill the process for these calls, as systemd's `~@resources` does.
        if !matches!(thread::secure_computing_mode(), Ok(thread::SecureComputingMode::Disabled)) {
            return;
        }
        // SAFETY: the structure is plain numbers, and the kernel is told its size.
        unsafe {
            let (mut own, size) = (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
            let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, size, 0) == 0;
            // The flag that keeps the slice from children would also take a raised priority from them.
            if is_known && own.sched_policy == libc::SCHED_OTHER as u32 && own.sched_nice >= 0 {
                (own.sched_runtime, own.sched_flags) = (SLICE_NANOS, libc::SCHED_FLAG_RESET_ON_FORK as u64);
                libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
            }
        }
    }

    pub fn register_membarrier() -> io::Result<()> {
        Ok(thread::membarrier(MembarrierCommand::RegisterPrivateExpedited)?)
    }

    pub fn membarrier() -> io::Result<()> {
        Ok(thread::membarrier(MembarrierCommand::PrivateExpedited)?)
    }
}

/// The same on std. No user code can leave a lock's value half changed, so poison would mean nothing.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::sync::{self, PoisonError, TryLockError, WaitTimeoutResult};
    use std::time::Duration;

    pub use self::membarrier as register_membarrier;
    pub use std::sync::MutexGuard;
    pub use std::thread::{sleep, yield_now};

    #[derive(Default)]
    pub struct Mutex<T>(sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub const fn new(value: T) -> Self {
            Self(sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            match self.0.try_lock() {
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                other => other.ok(),
            }
        }
    }

    #[derive(Default)]
    pub struct Condvar(sync::Condvar);

    impl Condvar {
        pub const fn new() -> Self {
            Self(sync::Condvar::new())
        }

        pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
            self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
        }

        pub fn wait_timeout<'a, T>(
            &self,
            guard: MutexGuard<'a, T>,
            timeout: Duration,
        ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
            self.0.wait_timeout(guard, timeout).unwrap_or_else(PoisonError::into_inner)
        }

        pub fn notify_one(&self) {
            self.0.notify_one();
        }

        pub fn notify_all(&self) {
            self.0.notify_all();
        }
    }

    pub fn with_precise_timers<R>(_: Duration, wait: impl FnOnce() -> R) -> R {
        wait()
    }

    pub fn ask_for_short_slices() {}

    pub fn membarrier() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
