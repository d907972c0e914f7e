//! The loader's list of threads whose stacks glibc did not allocate, `_dl_stack_user`, and its lock.
//!
//! The lock's place is published nowhere. It follows the list by 48 bytes in 2.34 to 2.43, and
//! [`ThreadList::prove_lock`] confirms that at start-up.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::*, fence};

#[repr(C)]
pub struct Link {
    next: *mut Link,
    previous: *mut Link,
}

#[derive(Clone, Copy)]
pub struct ThreadList {
    head: *mut Link,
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

const LOCK_OFFSET: usize = 48;

impl ThreadList {
    /// How much of the loader's memory, from the head on, is used.
    pub const EXTENT: usize = LOCK_OFFSET + size_of::<i32>();

    /// # Safety
    /// `head` is `_dl_stack_user`, and `EXTENT` bytes from there are the loader's.
    pub unsafe fn at(head: *mut Link) -> Option<Self> {
        // SAFETY: the caller's promise.
        let lock = unsafe { AtomicI32::from_ptr(head.byte_add(LOCK_OFFSET).cast()) };
        (FREE..=CONTENDED).contains(&lock.load(Relaxed)).then_some(Self { head, lock })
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

    /// Takes a thread out of the cache of stacks, if it is there. That list's head follows this one's.
    ///
    /// # Safety
    /// No other thread exists.
    pub unsafe fn keep_from_reuse(self, link: *mut Link) {
        // SAFETY: the head lies within `EXTENT`, where the lock's place confirms it, and the list is circular.
        unsafe {
            let cache = self.head.add(1);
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
