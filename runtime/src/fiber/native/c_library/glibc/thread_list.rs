//! The loader's list of threads whose stacks glibc did not allocate, `_dl_stack_user`, and its lock.

use super::layout::{Found, check};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::*, fence};

#[repr(C)]
pub struct Link {
    next: *mut Link,
    previous: *mut Link,
}

#[derive(Clone, Copy)]
pub struct ThreadList {
    head: *mut Link,
    /// The head of the list of stacks that glibc keeps for reuse.
    cache: *mut Link,
    lock: &'static AtomicI32,
}

// SAFETY: the list is followed only under its lock.
unsafe impl Send for ThreadList {}
// SAFETY: as above.
unsafe impl Sync for ThreadList {}

// The states of glibc's low-level lock.
const FREE: i32 = 0;
const HELD: i32 = 1;
const CONTENDED: i32 = 2;

impl ThreadList {
    /// [`ThreadList::prove_lock`] must confirm the lock before anything else is called.
    ///
    /// # Safety
    /// `head` is `_dl_stack_user`, and the others are in the loader's memory.
    pub unsafe fn new(head: *mut Link, cache: *mut Link, lock: *mut i32) -> Found<Self> {
        // SAFETY: the caller's promise.
        let lock = unsafe { AtomicI32::from_ptr(lock) };
        check((FREE..=CONTENDED).contains(&lock.load(Relaxed)), "the list's lock").map(|()| Self { head, cache, lock })
    }

    /// Holds the lock while another thread makes a thread, for which glibc needs it. That thread must be seen to
    /// wait on this very word. `held` tells it when to start, and it sets `got_through` when it is done.
    pub fn prove_lock(self, held: impl FnOnce(), got_through: &AtomicBool) -> bool {
        self.locked(|| {
            held();
            while self.lock.load(Relaxed) != CONTENDED && !got_through.load(Relaxed) {
                std::thread::yield_now();
            }
            self.lock.load(Relaxed) == CONTENDED && !got_through.load(Relaxed)
        })
    }

    /// # Safety
    /// `link` is a control block's, is not listed, and stays valid until it is removed.
    pub unsafe fn insert(self, link: *mut Link) {
        // SAFETY: the lock is held, and the list is circular.
        self.locked(|| unsafe {
            let first = (*self.head).next;
            link.write(Link { next: first, previous: self.head });
            // `fork` takes no lock, and the child follows the list as it finds it.
            fence(Release);
            (*first).previous = link;
            (*self.head).next = link;
        });
    }

    /// # Safety
    /// `link` is in one of the lists that this lock guards. A `fork` empties them in the child, but the threads that
    /// retire fibers do not survive one.
    pub unsafe fn remove(self, link: *mut Link) {
        // SAFETY: the lock is held, and the caller's promise.
        self.locked(|| unsafe {
            let Link { next, previous } = link.read();
            (*previous).next = next;
            (*next).previous = previous;
        });
    }

    /// Takes a thread out of the cache of stacks, if it is there.
    ///
    /// # Safety
    /// No other thread exists.
    pub unsafe fn keep_from_reuse(self, link: *mut Link) {
        // SAFETY: the lock's place confirms the head's, and the list is circular.
        unsafe {
            let cache = self.cache;
            let cached = std::iter::successors(Some((*cache).next), |&link| Some((*link).next));
            if cached.take_while(|&cached| cached != cache).any(|cached| cached == link) {
                self.remove(link);
            }
        }
    }

    fn locked<R>(self, action: impl FnOnce() -> R) -> R {
        let futex = |operation: i32, value: i32| {
            // SAFETY: the word is static, and there is no timeout to point to.
            unsafe { libc::syscall(libc::SYS_futex, self.lock, operation | libc::FUTEX_PRIVATE_FLAG, value, 0usize) }
        };
        if self.lock.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            while self.lock.swap(CONTENDED, Acquire) != FREE {
                futex(libc::FUTEX_WAIT, CONTENDED);
            }
        }
        let result = action();
        if self.lock.swap(FREE, Release) == CONTENDED {
            futex(libc::FUTEX_WAKE, 1);
        }
        result
    }
}
