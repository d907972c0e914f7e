//! The one word that says whether the caller may park.
//!
//! To park is to leave the thread to another goroutine. Only a goroutine that is in user code may do so. Everything
//! that rules it out is counted in one fiber-local word, which is therefore zero exactly when parking is safe.

use crate::sys::sync::fiber_local;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// The caller is a plain thread, a worker between two goroutines, or a goroutine that acts as a plain thread.
const NO_GOROUTINE: u32 = 1;
/// The caller uses a P.
pub const PROCESSOR: u32 = 2;
/// The caller has begun a wait, so it may be in a run queue already.
pub const WAIT: u32 = 4;
/// The bits from this one up count the runtime's locks that the caller holds. A biased lock counts only in debug
/// builds, since that would cost a buffered message a fifth of its time. So what allocates under one uses [`forbid`].
pub const LOCK: u32 = 8;

fiber_local!(static OBSTACLES: Cell<u32> = const { Cell::new(NO_GOROUTINE) });

/// Unlike `with`, `try_with` is inlined into other crates. It cannot fail, since the word has no destructor.
#[inline(always)]
fn with_word<R: Default>(access: impl FnOnce(&Cell<u32>) -> R) -> R {
    OBSTACLES.try_with(access).unwrap_or_default()
}

/// Where the caller's word lies.
#[allow(dead_code, reason = "only the native backend asks")]
pub fn address() -> usize {
    with_word(|word| std::ptr::from_ref(word).addr())
}

#[inline(always)]
pub fn may_park() -> bool {
    with_word(Cell::get) == 0
}

/// Whether the caller is clear of the runtime's locks and Ps, and of any wait.
#[inline(always)]
pub fn is_outside_runtime() -> bool {
    with_word(Cell::get) & !NO_GOROUTINE == 0
}

/// Says whether the caller counts as a goroutine from now on.
#[inline(always)]
pub fn set_goroutine(is_goroutine: bool) {
    with_word(|word| word.set(word.get() & !NO_GOROUTINE | if is_goroutine { 0 } else { NO_GOROUTINE }));
}

/// Keeps the caller from parking while it exists. `CAUSE` is one of the constants above.
pub struct NoPark<const CAUSE: u32>(PhantomData<*const ()>);

impl<const CAUSE: u32> NoPark<CAUSE> {
    /// # Panics
    /// If the caller has one for the same cause, unless that is `LOCK`.
    #[inline(always)]
    pub fn new() -> Self {
        #[cold]
        fn nested(cause: u32) -> ! {
            panic!("gmp has {} inside another", if cause == WAIT { "begun a wait" } else { "made a processor guard" })
        }
        with_word(|word| {
            if CAUSE != LOCK && word.get() & CAUSE != 0 {
                nested(CAUSE);
            }
            word.set(word.get() + CAUSE);
        });
        Self(PhantomData)
    }
}

impl<const CAUSE: u32> Drop for NoPark<CAUSE> {
    #[inline(always)]
    fn drop(&mut self) {
        with_word(|word| word.set(word.get() - CAUSE));
    }
}

/// Calls `f`, which may reach a function that would park: the allocator may wait for a lock, and crossbeam's queues may
/// yield. There the thread blocks instead.
#[inline(always)]
pub fn forbid<R>(f: impl FnOnce() -> R) -> R {
    let _no_park = NoPark::<LOCK>::new();
    f()
}

/// A lock's guard, which keeps its holder from parking.
pub struct Locked<G>(G, NoPark<LOCK>);

impl<G> Locked<G> {
    pub fn new(guard: G) -> Self {
        Self(guard, NoPark::new())
    }
}

impl<G: Deref> Deref for Locked<G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        &self.0
    }
}

impl<G: DerefMut> DerefMut for Locked<G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.0
    }
}
