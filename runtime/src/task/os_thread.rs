//! Calls that must be made as the worker thread itself.

use super::panic_hook::Caught;
use crate::fiber::visit;
use crate::sched::current;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Calls `f` as the worker thread that is running the calling goroutine: with that thread's own thread-locals, which
/// all its goroutines share, and on its stack. This is for libraries that keep something large or scarce for each
/// thread, or that were set up on that very thread.
///
/// gmp treats `f` as code on a plain thread. A wait in it blocks the thread, and a yield or a kill is postponed until
/// it returns. `f` must not take a lock that its goroutine holds, not even a reentrant one such as stdout's, because it
/// counts as another thread. It spawns on the default runtime unless it uses a [`Handle`](crate::Handle). A panic in
/// `f` passes to the caller.
///
/// On a plain thread, within another such call, and with [`Backend::Threads`](crate::Backend::Threads), `f` runs in
/// place, by the same rules.
///
/// ```
/// use std::cell::RefCell;
///
/// // One for each worker, however many goroutines there are.
/// thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; 1 << 20]));
///
/// let text = String::from("borrowed");
/// let length = gmp::run(|| {
///     gmp::on_os_thread(|| {
///         SCRATCH.with_borrow_mut(|scratch| scratch[..text.len()].copy_from_slice(text.as_bytes()));
///         text.len()
///     })
/// });
/// assert_eq!(length, 8);
/// ```
///
/// What belongs to one side's thread-locals cannot be given to the other:
///
/// ```compile_fail,E0277
/// let shared = std::rc::Rc::new(1);
/// gmp::on_os_thread(move || drop(shared));
/// ```
///
/// ```compile_fail,E0277
/// gmp::on_os_thread(|| std::rc::Rc::new(1));
/// ```
pub fn on_os_thread<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    // std counts panics in a thread-local, so a panic must end with the thread-locals that it began with.
    let caught = || current::as_plain_thread(|| catch_unwind(AssertUnwindSafe(f)).map_err(Caught::new));
    // SAFETY: it does not unwind.
    let result = unsafe { visit::as_thread(caught) };
    if crate::sys::fork::is_child() {
        current::end_goroutine();
    }
    result.unwrap_or_else(|panic| panic.resume_from_os_thread())
}
