//! Goroutine-locals. Each is a thread-local, and so private to the fiber, that is emptied when the goroutine ends.

use crate::sched::{catch_and_report, current};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::{fmt, thread};

/// Declares values of which each goroutine has its own, with the syntax of [`thread_local!`].
///
/// A goroutine's value is created when the goroutine first uses it. Its values are dropped when it ends, in reverse
/// order of creation and before `join` returns. Their destructors may wait. On a plain thread, a value behaves as a
/// thread-local.
///
/// ```
/// use std::cell::Cell;
///
/// gmp::goroutine_local! {
///     static CALLS: Cell<u32> = Cell::new(0);
/// }
///
/// for _ in 0..3 {
///     let calls = gmp::spawn(|| CALLS.with(|calls| calls.replace(calls.get() + 1)));
///     assert_eq!(calls.join().unwrap(), 0);
/// }
/// ```
#[macro_export]
macro_rules! goroutine_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr);* $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::LocalKey<$type> = $crate::LocalKey::__new(|| $init, {
            ::std::thread_local! {
                static __GMP_SLOT: $crate::__private::Slot<$type> =
                    const { $crate::__private::Slot::new(::std::option::Option::None) };
            }
            &__GMP_SLOT
        });
    )*};
}

/// The `Rc` keeps a large value out of every fiber's static thread-locals.
pub type Slot<T> = RefCell<Option<Rc<T>>>;

/// A value declared by [`goroutine_local!`](crate::goroutine_local).
pub struct LocalKey<T: 'static> {
    init: fn() -> T,
    slot: &'static thread::LocalKey<Slot<T>>,
}

trait Clear {
    fn clear(&self, run_destructor: bool);
}

thread_local!(static IN_USE: RefCell<Vec<&'static dyn Clear>> = const { RefCell::new(Vec::new()) });

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(init: fn() -> T, slot: &'static thread::LocalKey<Slot<T>>) -> Self {
        Self { init, slot }
    }

    /// Calls `f` with the calling goroutine's value.
    ///
    /// # Panics
    /// On a plain thread whose thread-locals are being destroyed, as a `thread_local!` may.
    #[inline]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        f(&self.slot.with_borrow(Option::clone).unwrap_or_else(|| self.fill()))
    }

    /// `None` where [`with`](Self::with) would panic.
    pub(crate) fn try_with<R>(&'static self, f: impl FnOnce(&T) -> R) -> Option<R> {
        self.slot.try_with(|_| ()).ok().map(|()| self.with(f))
    }

    #[cold]
    fn fill(&'static self) -> Rc<T> {
        let value = Rc::new((self.init)());
        // The initialiser may have used this key too.
        drop(self.slot.replace(Some(value.clone())));
        // Also if the caller counts as a plain thread: it may be on a fiber all the same, which others will use.
        if IN_USE.try_with(|keys| keys.borrow_mut().push(self)).is_ok() {
            current::set_exit_hook(clear_all);
        }
        value
    }
}

impl<T: Copy> LocalKey<Cell<T>> {
    /// A copy of the value.
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }
}

impl<T> LocalKey<Cell<T>> {
    /// Replaces the value.
    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.set(value));
    }
}

impl<T> LocalKey<RefCell<T>> {
    /// Calls `f` with the value borrowed.
    pub fn with_borrow<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| f(&cell.borrow()))
    }

    /// Calls `f` with the value borrowed exclusively.
    pub fn with_borrow_mut<R>(&'static self, f: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| f(&mut cell.borrow_mut()))
    }
}

impl<T> Clear for LocalKey<T> {
    fn clear(&self, run_destructor: bool) {
        if run_destructor { drop(self.slot.take()) } else { std::mem::forget(self.slot.take()) }
    }
}

/// A destructor may use another local, or one that is gone, which is then made again and cleared in its turn. One
/// that keeps remaking itself would never let the goroutine end, so there is a limit, past which values are leaked.
fn clear_all() {
    const MOST_REMADE: usize = 1000;
    let mut left = IN_USE.with_borrow(Vec::len) + MOST_REMADE;
    while let Some(key) = IN_USE.with_borrow_mut(Vec::pop) {
        left = left.saturating_sub(1);
        catch_and_report(|| key.clear(left > 0));
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
