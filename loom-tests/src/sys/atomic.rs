//! Loom's atomics, with two of their gaps closed.
//!
//! Loom tries a write ahead of only the *last* access to its atomic. So when one thread loads, and another then loads
//! and writes, as every `fetch_update` does, it never tries the write first. Here each load leaves a mark, and the
//! next write touches those that loom has forgotten.
//!
//! Loom also leaves a store unordered against another thread's read-modify-write of the value that it replaces, so
//! that a released spin lock can look held for ever. Here a store is a swap.

use crate::model::Ghost;
use loom::sync::atomic::{self, Ordering};
use std::cell::Cell;

thread_local! {
    static CHECKERS: Cell<usize> = const { Cell::new(0) };
}

/// Within `drops`, dropping an atomic counts as a plain write to it. Elsewhere it cannot, since loom does not see how
/// `Arc` orders the last drop. If `drops` takes a step, this holds for whichever threads run meanwhile.
pub fn checking_drops(drops: impl FnOnce()) {
    CHECKERS.set(CHECKERS.get() + 1);
    drops();
    CHECKERS.set(CHECKERS.get() - 1);
}

/// Notifying a condition variable on which nobody waits is a step that orders nothing.
#[derive(Default)]
struct Marks(Ghost<Vec<loom::sync::Condvar>>);

impl Marks {
    fn read<R>(&self, load: impl FnOnce() -> R) -> R {
        let mark = loom::sync::Condvar::new();
        mark.notify_one();
        let value = load();
        let mut marks = self.0.take();
        marks.push(mark);
        self.0.set(marks);
        value
    }

    fn write<R>(&self, write: impl FnOnce() -> R) -> R {
        self.0.take().iter().rev().skip(1).for_each(|mark| mark.notify_one());
        write()
    }
}

macro_rules! atomic {
    ($name:ident $(<$target:ident>)?, $value:ty $(, $operation:ident)*) => {
        pub struct $name$(<$target>)? {
            atomic: atomic::$name$(<$target>)?,
            marks: Marks,
        }

        impl$(<$target>)? $name$(<$target>)? {
            #[track_caller]
            pub fn new(value: $value) -> Self {
                Self { atomic: atomic::$name::new(value), marks: Marks::default() }
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.marks.read(|| self.atomic.load(order))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                self.swap(value, order);
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                self.marks.write(|| self.atomic.swap(value, order))
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.marks.write(|| self.atomic.compare_exchange(old, new, success, failure))
            }

            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                loop {
                    match self.compare_exchange(old, update(old).ok_or(old)?, success, failure) {
                        Ok(old) => return Ok(old),
                        Err(newer) => old = newer,
                    }
                }
            }

            $(pub fn $operation(&self, value: $value, order: Ordering) -> $value {
                self.marks.write(|| self.atomic.$operation(value, order))
            })*
        }

        impl$(<$target>)? Default for $name$(<$target>)? {
            fn default() -> Self {
                Self::new(Default::default())
            }
        }

        impl$(<$target>)? std::fmt::Debug for $name$(<$target>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(stringify!($name))
            }
        }

        impl$(<$target>)? Drop for $name$(<$target>)? {
            fn drop(&mut self) {
                self.marks.0.take();
                if CHECKERS.get() > 0 {
                    self.atomic.with_mut(|_| ());
                }
            }
        }
    };
}

atomic!(AtomicIsize, isize);
atomic!(AtomicPtr<T>, *mut T);
atomic!(AtomicU8, u8, fetch_add, fetch_sub, fetch_and, fetch_or);
atomic!(AtomicU32, u32, fetch_add, fetch_sub, fetch_and, fetch_or);
atomic!(AtomicU64, u64, fetch_add, fetch_sub, fetch_and, fetch_or);
atomic!(AtomicUsize, usize, fetch_add, fetch_sub, fetch_and, fetch_or);

/// Loom's own has no `with_mut`.
#[derive(Debug, Default)]
pub struct AtomicBool(AtomicU8);

impl AtomicBool {
    pub fn new(value: bool) -> Self {
        Self(AtomicU8::new(value.into()))
    }

    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(order) != 0
    }

    pub fn store(&self, value: bool, order: Ordering) {
        self.0.store(value.into(), order);
    }

    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value.into(), order) != 0
    }
}
