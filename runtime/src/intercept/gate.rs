//! When a hook may park its caller. Where it may not, the call goes to the C library and blocks, which is always right.

use crate::net::cancel;
use crate::sched::goroutine::{Task, TaskFlags};
use crate::sched::{current, worker};
use crate::sys::{fork, interception, parking};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

pub use interception::note_signal_handler;

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// A plain thread, the runtime itself, or a goroutine that must keep its thread for now.
    Thread,
    Goroutine,
    /// A goroutine of a simulation.
    Simulated,
}

#[inline(always)]
fn caller(keeps_thread: impl FnOnce(&Task) -> bool) -> Caller {
    if parking::may_park() { goroutine_caller(keeps_thread) } else { Caller::Thread }
}

#[inline]
fn goroutine_caller(keeps_thread: impl FnOnce(&Task) -> bool) -> Caller {
    if !interception::is_on() || reasons() != 0 || current::goroutine().is_none_or(|me| keeps_thread(&me)) {
        return Caller::Thread;
    }
    // Elsewhere, every way to make a child ends the goroutine in it.
    if cfg!(static_libc) && crate::sys::fork::is_child() {
        return Caller::Thread;
    }
    current::with_scheduler(|own| match own {
        Some(own) if own.driver.is_some() => Caller::Simulated,
        Some(_) => Caller::Goroutine,
        None => Caller::Thread,
    })
}

/// For a hook that sleeps, yields or makes another call that nothing can cut off.
#[inline(always)]
pub fn may_park() -> bool {
    interception::note_call();
    caller(|me| me.is_blocking.load(Relaxed)) == Caller::Goroutine
}

/// For a hook whose wait a context can end. Under a context, a plain thread or a goroutine inside `blocking` waits in
/// the poller too, as it does for gmp's own sockets.
#[inline(always)]
pub fn may_use_poller() -> bool {
    may_park() || cancel::is_any() && may_wait_for_context()
}

#[cold]
fn may_wait_for_context() -> bool {
    let is_simulated = current::with_scheduler(|own| own.is_some_and(|own| own.driver.is_some()));
    interception::is_on() && parking::is_outside_runtime() && reasons() == 0 && !fork::is_child() && !is_simulated
}

/// The same, for a hook that would make system calls to learn whether `fd` blocks.
#[inline(always)]
pub fn may_use_poller_for(fd: libc::c_int) -> bool {
    may_use_poller() && !interception::is_known_nonblocking(fd)
}

/// A pinned goroutine parks on a futex even inside `blocking`, since the lock's holder may need the same thread.
#[inline(always)]
pub fn may_park_on_futex() -> bool {
    caller(|me| me.is_blocking.load(Relaxed) && !me.flags.is(TaskFlags::PINNED)) == Caller::Goroutine
}

/// Whether the caller can run on only one thread.
#[inline]
pub fn is_bound() -> bool {
    current::goroutine().is_some_and(|me| me.flags.is(TaskFlags::BOUND))
}

/// Preempts the caller if that is due, unless it is bound. A hook's caller may hold a std lock, and the next goroutine
/// on its thread could block there for that lock.
#[inline]
pub fn check_preempt() {
    if !is_bound() {
        worker::check_preempt();
    }
}

/// Makes a call that keeps the thread, as `gmp::blocking` does.
#[inline]
pub fn blocking<T>(call: impl FnOnce() -> T) -> T {
    let result = worker::blocking_in_place(call);
    check_preempt();
    result
}

pub fn holds_c_lock() -> bool {
    reasons() % SIGNAL_HANDLER >= LOCK
}

/// Whether the caller may take the runtime's locks, as it must to wake a goroutine.
#[inline]
pub fn may_enter_runtime() -> bool {
    parking::is_outside_runtime() && reasons() < SIGNAL_HANDLER
}

const ONE_REASON: u64 = 1;
const LOCK: u64 = 1 << 16;
const SIGNAL_HANDLER: u64 = 1 << 40;

/// The caller's reasons to keep its thread. A count that an earlier goroutine has left on the fiber is void.
#[derive(Clone, Copy)]
struct Reasons {
    generation: u64,
    count: u64,
}

thread_local!(static REASONS: Cell<Reasons> = const { Cell::new(Reasons { generation: 0, count: 0 }) });

#[inline(always)]
fn reasons() -> u64 {
    let Reasons { generation, count } = REASONS.get();
    if count != 0 && generation == current::generation() { count } else { 0 }
}

#[inline(always)]
fn set_reasons(count: u64) {
    REASONS.set(Reasons { generation: current::generation(), count });
}

/// The caller has taken a lock of C's. Its hooks block until it has released them all.
#[inline(always)]
pub fn count_lock() {
    set_reasons(reasons().saturating_add(LOCK));
}

/// C code may also release a lock that another thread has taken.
#[inline(always)]
pub fn uncount_lock() {
    let count = reasons();
    if count % SIGNAL_HANDLER >= LOCK {
        set_reasons(count - LOCK);
    }
}

/// While it exists, the caller's hooks block and do not park. gmp's own calls park as ever.
pub struct KeepThread(u64, PhantomData<*const ()>);

impl KeepThread {
    #[inline(always)]
    pub fn new() -> Self {
        Self::weighing(ONE_REASON)
    }

    /// The handler may have interrupted the runtime or the allocator, so its hooks stay out of both.
    pub fn for_signal_handler() -> Self {
        Self::weighing(SIGNAL_HANDLER)
    }

    #[inline(always)]
    fn weighing(weight: u64) -> Self {
        set_reasons(reasons().saturating_add(weight));
        Self(weight, PhantomData)
    }
}

impl Drop for KeepThread {
    #[inline(always)]
    fn drop(&mut self) {
        set_reasons(reasons().saturating_sub(self.0));
    }
}
