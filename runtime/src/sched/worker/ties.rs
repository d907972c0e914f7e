//! Goroutines that depend on their thread without having called `lock_os_thread`.
//!
//! A *tie* is something that a goroutine holds for a while and cannot take to another thread, such as a C lock that records
//! its thread. Ties are made often, even inside allocators, and few are held across a wait. So a tie is only counted. The
//! thread is locked when the goroutine is about to leave it, and unlocked with the last tie. A goroutine that ends with
//! a tie takes its thread with it.

use super::pinning::{lock_thread, release_thread};
use super::{run_loop, threads};
use crate::fiber::Backend;
use crate::sched::goroutine::{Runnable, SpawnError, TaskFlags};
use crate::sched::shared::seams::{self, Crossing};
use crate::sched::shared::{Scheduler, Worker, current};
use crate::sys;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The lowest bit of the caller's word says that its ties have locked the thread. The others count them.
const HAS_LOCKED: u16 = 1;
const ONE_TIE: u16 = 2;
/// A count that has got this far stays there, and the goroutine on its thread.
const MOST: u16 = u16::MAX - HAS_LOCKED;

#[inline(always)]
pub fn tie() {
    current::with_ties(|ties| ties.update(|word| word.checked_add(ONE_TIE).unwrap_or(word)));
}

/// It never switches. A goroutine that has gone on without a P finds one at its next call into the runtime.
#[inline(always)]
pub fn untie() {
    current::with_ties(|ties| match ties.get() {
        0 | MOST.. => {}
        word if word == ONE_TIE | HAS_LOCKED => {
            ties.set(0);
            release_thread();
        }
        word => ties.set(word - ONE_TIE),
    });
}

/// A tie that lasts as long as this does.
pub struct Tie(PhantomData<*const ()>);

impl Tie {
    pub fn new() -> Self {
        tie();
        Self(PhantomData)
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        untie();
    }
}

/// To be called before a goroutine begins a wait.
#[inline(always)]
pub fn lock_thread_for_wait() {
    #[cold]
    fn note_and_lock() {
        seams::note_crossing(Crossing::WaitWhileTied);
        lock_thread_if_tied();
    }
    if is_tied() {
        note_and_lock();
    }
}

/// To be called before a goroutine queues itself or ends.
#[inline(always)]
pub fn lock_thread_if_tied() {
    #[cold]
    fn lock_once() {
        current::with_ties(|ties| {
            if ties.get() & HAS_LOCKED == 0 && lock_thread().is_some() {
                ties.set(ties.get() | HAS_LOCKED);
            }
        });
    }
    if is_tied() {
        lock_once();
    }
}

#[inline(always)]
pub fn is_tied() -> bool {
    #[cfg(all(fibers, target_env = "musl"))]
    follow_file_locks();
    current::with_ties(Cell::get) != 0
}

/// musl's `flockfile` records the thread, and can have no hook. All the caller's such locks make one tie.
#[cfg(all(fibers, target_env = "musl"))]
#[inline(always)]
fn follow_file_locks() {
    thread_local!(static IS_TIED: Cell<bool> = const { Cell::new(false) });
    let holds = crate::fiber::holds_file_lock();
    if holds != IS_TIED.get() {
        IS_TIED.set(holds);
        if holds { tie() } else { untie() }
    }
}

/// What a goroutine has done to its thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// Affinity, niceness and the like. Its children are ordinary goroutines.
    Setting,
    /// A namespace or credentials, which its children must not escape.
    Confinement,
    /// A confinement that cannot be undone.
    Sandbox,
}

/// The calling goroutine stays on its thread, which ends with it. Pinned goroutines go on sharing theirs, and it ends
/// with the last of them.
///
/// A caller that has locked its thread does so only if the lock is still there at its end. By unlocking, it says that
/// it has undone the change.
pub fn keep_thread_for_life(change: Change) {
    // SAFETY: nothing here switches.
    let Some((worker, me)) = unsafe { current::worker() }.zip(current::goroutine()) else { return };
    let has_guard = worker.own().lock_depth.get() > (current::with_ties(Cell::get) & HAS_LOCKED).into();
    if has_guard && change != Change::Sandbox {
        worker.own().is_confined_while_locked.update(|was| was || change == Change::Confinement);
        return;
    }
    if me.flags.is(TaskFlags::PINNED) {
        worker.taint();
    } else if lock_thread().is_none() {
        return;
    }
    if change != Change::Setting && worker.scheduler().backend == Backend::Fibers {
        worker.own().is_confined.set(true);
    }
}

/// A confined goroutine is bound, and so has no P. Only the path of spawning that needs none has to ask.
pub(super) fn is_caller_confined() -> bool {
    // SAFETY: the worker is used only for this look.
    let caller = unsafe { current::worker() }.zip(current::goroutine());
    let is_confined = |worker: Worker| worker.own().is_confined.get() || worker.own().is_confined_while_locked.get();
    caller.is_some_and(|(worker, me)| is_confined(worker) && me.flags.is(TaskFlags::BOUND))
}

impl Scheduler {
    /// Gives a confined caller's child a thread for life, which inherits the confinement from the caller's.
    #[cold]
    pub(super) fn start_confined(&self, unstarted: Runnable) -> Result<(), (Runnable, SpawnError)> {
        static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
        if !HAS_REPORTED.swap(true, Relaxed) {
            sys::report(format_args!(
                "a goroutine has confined its thread, so each of its descendants will use an OS thread, which is slow. \
                 To confine the whole program, do so before the runtime starts"
            ));
        }
        let run = |worker: Worker, unstarted: Runnable| {
            worker.own().is_confined.set(true);
            worker.own().lock_depth.set(1);
            worker.lock_for(&unstarted);
            run_loop::run(worker, None, Some(unstarted));
        };
        self.idle.join();
        threads::start_with(self, unstarted, run).map_err(|(unstarted, error)| {
            self.idle.leave(self);
            (unstarted, SpawnError::Failed(Box::new(error)))
        })
    }
}
