//! [`PanicPolicy::Abort`] ends the process before a panic has run any destructor.
//!
//! A destructor tells others that the goroutine is through: it closes a channel, releases a lock or counts a wait group
//! down. If the abort came after the unwinding, they would go on meanwhile with work that is half done. The panic hook
//! cannot abort, since the goroutine may catch the panic itself. So the goroutine runs inside `uncaught::watch`, which
//! tells of a panic once it is known that nothing will catch it.
//!
//! If the goroutine still has a handle then, it may yet be joined, so it unwinds. It first seals its result, which
//! makes a drop of the handle answer for the panic, and lists itself in `UNWINDING` until that result is really there.

use super::error::JoinError;
use super::panic_policy::PanicPolicy;
use super::uncaught::{self, Panic};
use crate::sched::Task;
use crate::sys::{self, sync::Mutex};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether any runtime has had this policy. Other programs pay one load for each goroutine.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
/// The goroutines that have sealed a result which they have yet to store.
static UNWINDING: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// A goroutine's key in `UNWINDING`. Its id would not do, since a simulation gives out the ids of real goroutines again.
fn address(task: &Task) -> usize {
    std::ptr::from_ref(task).addr()
}

/// Called before a runtime with this policy starts.
pub(super) fn prepare() {
    IS_IN_USE.store(true, Relaxed);
}

/// Whether the calling goroutine's runtime has this policy.
#[inline]
pub fn is_policy() -> bool {
    IS_IN_USE.load(Relaxed) && matches!(PanicPolicy::current(), PanicPolicy::Abort)
}

/// Calls `f`, and aborts at once if a panic is about to leave it and the goroutine has no handle.
///
/// # Safety
/// `task` is the calling goroutine's. If `f` unwinds, the caller goes on to `deliver` an error.
pub unsafe fn unless_joinable<T>(task: &Task, f: impl FnOnce() -> T) -> T {
    let on_panic = |panic: Panic| {
        // A kill unwinds in the same way, and must run the destructors.
        if task.wait_state.is_killed() {
            return;
        }
        UNWINDING.lock().insert(address(task));
        // SAFETY: the caller is the goroutine, which alone may seal.
        if !unsafe { task.join_state() }.seal() {
            panic.stop(|payload| abort(JoinError::unwound(task, payload)));
        }
    };
    let (mut f, mut value) = (Some(f), None);
    uncaught::watch(&mut || value = f.take().map(|f| f()), &on_panic);
    value.expect("`watch` has called it")
}

/// The goroutine has stored its error.
#[cold]
pub(super) fn note_delivered(task: &Task) {
    if IS_IN_USE.load(Relaxed) {
        UNWINDING.lock().remove(&address(task));
    }
}

/// For the drop of a handle that has found the result sealed. If this returns, the result is stored.
#[inline]
pub(super) fn if_unwinding(task: &Task) {
    if IS_IN_USE.load(Relaxed) && UNWINDING.lock().contains(&address(task)) {
        abort(format_args!("{task} panicked"));
    }
}

pub(super) fn abort(what: impl std::fmt::Display) -> ! {
    sys::fatal(format_args!("{what}, and nobody joins it"))
}
