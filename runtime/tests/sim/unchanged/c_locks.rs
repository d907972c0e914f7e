//! A recursive pthread mutex knows its holder by the thread, which all goroutines of a simulation share.

use crate::fixtures::{is_refused, passes};
use crate::support::ms;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

struct Recursive(Box<UnsafeCell<libc::pthread_mutex_t>>);

// SAFETY: a pthread mutex is made for sharing.
unsafe impl Sync for Recursive {}

impl Recursive {
    fn hold(&self, work: impl FnOnce()) {
        // SAFETY: the mutex is initialised, and does not move while it is held.
        assert_eq!(unsafe { libc::pthread_mutex_lock(self.0.get()) }, 0);
        work();
        // SAFETY: the same.
        unsafe { libc::pthread_mutex_unlock(self.0.get()) };
    }
}

fn recursive() -> Recursive {
    let lock = Recursive(Box::new(libc::PTHREAD_MUTEX_INITIALIZER.into()));
    let mut attributes = std::mem::MaybeUninit::uninit();
    // SAFETY: the first call initialises the attributes, and nobody else has the mutex yet.
    unsafe {
        libc::pthread_mutexattr_init(attributes.as_mut_ptr());
        libc::pthread_mutexattr_settype(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_RECURSIVE);
        assert_eq!(libc::pthread_mutex_init(lock.0.get(), attributes.as_ptr()), 0);
    }
    lock
}

#[test]
fn no_other_goroutine_gets_in_at_the_holders_steps() {
    needs_interception!();
    passes(|| {
        let (lock, is_inside) = (recursive(), AtomicBool::new(false));
        let work = || {
            assert!(!is_inside.swap(true, SeqCst));
            gmp::checkpoint();
            gmp::yield_now();
            std::thread::yield_now();
            is_inside.store(false, SeqCst);
        };
        gmp::scope(|s| (0..2).for_each(|_| _ = s.spawn(|| lock.hold(work))));
    });
}

#[test]
fn a_wait_of_the_holder_is_refused() {
    needs_interception!();
    let what = format!("a lock that records the thread, at tests/sim/unchanged/c_locks.rs:{}", line!() + 1);
    is_refused(&what, || recursive().hold(|| std::thread::sleep(ms(1))));
    is_refused("a lock that records the thread", || recursive().hold(|| gmp::sleep(ms(1))));
}
