//! Atomics and fences that sometimes pause, for the stress test. Only `--cfg gmp_chaos` compiles this.
//!
//! A race needs one thread to stall at one place while another gets through a whole protocol. Pausing everywhere
//! alike would mostly stall the busiest places. So a few places in the source are *hot* at a time, and pause often.

use super::kernel;
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::panic::Location;
use std::sync::LazyLock;
use std::sync::atomic::{self, Ordering, Ordering::Relaxed};
use std::time::Duration;

/// Decides which places are hot.
static ERA: LazyLock<atomic::AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());

/// Not `random_below`, whose sequence a simulation replays.
fn random() -> u64 {
    thread_local!(static DRAWS: Cell<u64> = const { Cell::new(0) });
    DRAWS.with(|draws| scramble(draws.replace(draws.get() + 1) ^ scramble(std::ptr::from_ref(draws).addr() as u64)))
}

fn scramble(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

/// A place at which another thread may overtake this one.
#[track_caller]
pub fn race_point() {
    let place = std::ptr::from_ref(Location::caller()).addr() as u64;
    let is_hot = scramble(place ^ ERA.load(Relaxed)).is_multiple_of(32);
    if !random().is_multiple_of(if is_hot { 4 } else { 8192 }) {
        return;
    }
    if random().is_multiple_of(64) {
        ERA.store(random(), Relaxed);
    }
    // std's sleep and yield are intercepted, and would switch to another goroutine.
    match random() % 64 {
        0 => kernel::sleep(Duration::from_micros(random() % 2000)),
        1..16 => kernel::sleep(Duration::from_micros(random() % 100)),
        16 => kernel::yield_now(),
        _ => super::sync::pause((random() % 256) as u32),
    }
}

#[track_caller]
fn between_race_points<R>(operation: impl FnOnce() -> R) -> R {
    race_point();
    let result = operation();
    race_point();
    result
}

#[track_caller]
pub fn fence(order: Ordering) {
    between_race_points(|| atomic::fence(order));
}

macro_rules! operations {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[track_caller]
        #[allow(dead_code, reason = "no type needs all of them")]
        pub fn $name(&self, $($argument: $type),*) -> $result {
            between_race_points(|| self.0.$name($($argument),*))
        }
    )*};
}

/// An operation that is not listed reaches std's type by `Deref`, and does not pause.
macro_rules! atomics {
    ($($name:ident$(<$t:ident>)?($value:ty) $($fetch:ident)*;)*) => {$(
        #[derive(Debug)]
        #[repr(transparent)]
        pub struct $name$(<$t>)?(atomic::$name$(<$t>)?);

        impl$(<$t>)? $name$(<$t>)? {
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            operations! {
                load(order: Ordering) -> $value;
                store(value: $value, order: Ordering) -> ();
                swap(value: $value, order: Ordering) -> $value;
                compare_exchange(old: $value, new: $value, won: Ordering, lost: Ordering) -> Result<$value, $value>;
                compare_exchange_weak(old: $value, new: $value, won: Ordering, lost: Ordering) -> Result<$value, $value>;
                fetch_update(won: Ordering, lost: Ordering, f: impl FnMut($value) -> Option<$value>)
                    -> Result<$value, $value>;
                $($fetch(value: $value, order: Ordering) -> $value;)*
            }
        }

        impl$(<$t>)? Default for $name$(<$t>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl$(<$t>)? std::ops::Deref for $name$(<$t>)? {
            type Target = atomic::$name$(<$t>)?;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl$(<$t>)? std::ops::DerefMut for $name$(<$t>)? {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }
    )*};
}

atomics! {
    AtomicBool(bool) fetch_and fetch_or;
    AtomicIsize(isize);
    AtomicPtr<T>(*mut T);
    AtomicU8(u8) fetch_add fetch_sub fetch_and fetch_or;
    AtomicU32(u32) fetch_add fetch_sub fetch_and fetch_or;
    AtomicU64(u64) fetch_add fetch_sub fetch_and fetch_or;
    AtomicUsize(usize) fetch_add fetch_sub fetch_and fetch_or;
}
