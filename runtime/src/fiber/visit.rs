//! Calls that a fiber makes as the OS thread that runs it. Where a fiber is a thread, they are plain calls.

use super::native::host;
use super::segment;
use crate::sys::fork;

pub use host::with_thread_locals;

/// Calls `f` with the thread's own thread-locals and on its own stack. The two go together: a library that has noted
/// its thread's stack, to collect garbage or to limit recursion, takes any other for an overflow.
///
/// # Safety
/// `f` does not unwind.
pub unsafe fn as_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    let Some(top) = host::free_stack() else { return f() };
    let visit = || {
        // Has the stack's bounds found, for the report of an overflow.
        segment::remaining();
        f()
    };
    // SAFETY: nothing has switched. `visit` does not unwind, and it and its result are `Send`.
    let result = unsafe { with_thread_locals(|| host::on_stack(top, visit)) };
    if fork::is_child() {
        // SAFETY: a fiber that forks has no host afterwards, and this one had. So it was `f` that forked.
        unsafe { host::return_from_fork() };
    }
    result
}
