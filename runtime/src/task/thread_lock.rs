//! Go's `LockOSThread`.

use crate::sched;
use std::fmt;
use std::marker::PhantomData;

/// Keeps the calling goroutine on its present OS thread, and every other goroutine off it, until the guard is dropped
/// or the goroutine ends. Calls nest.
///
/// It is for libraries that keep state in the kernel's thread. With the feature `intercept`, gmp does the same by itself
/// for pthread locks and for most changes to the thread. Other goroutines go on, on other threads; only those that
/// are [pinned](crate::Builder::pin_to) to this one wait. On a plain thread, and on the thread backend, all that holds
/// anyway.
///
/// If the goroutine passes the guard to [`std::mem::forget`], the thread stays locked until the goroutine ends, and is
/// not used again. The goroutine may then change the thread's state, such as its affinity, permanently.
///
/// ```
/// gmp::run(|| {
///     let _locked = gmp::lock_os_thread();
///     let thread = gmp::on_os_thread(|| std::thread::current().id());
///     gmp::sleep(std::time::Duration::from_millis(1));
///     assert_eq!(gmp::on_os_thread(|| std::thread::current().id()), thread);
/// });
/// ```
pub fn lock_os_thread() -> ThreadGuard {
    ThreadGuard { holder: sched::lock_thread(), _not_send: PhantomData }
}

/// See [`lock_os_thread`]. Dropping the last one may move the goroutine to another thread at once.
#[must_use = "the thread is locked only while the guard lives"]
pub struct ThreadGuard {
    holder: Option<u64>,
    _not_send: PhantomData<*const ()>,
}

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            sched::unlock_thread(holder);
        }
    }
}

impl fmt::Debug for ThreadGuard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ThreadGuard")
    }
}
