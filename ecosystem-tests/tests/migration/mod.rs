//! Makes goroutines change threads, and does not leave it to chance.

use crate::support::*;
use gmp::go;

pub const WANDERERS: usize = 16;

fn tid() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::gettid() }
}

/// Returns on another thread than it was called on. Where a goroutine is a thread, it only waits.
pub fn migrate() {
    assert!(gmp::Handle::try_current().is_some(), "only a goroutine can migrate");
    let first = tid();
    loop {
        // A new goroutine is the next to run on this thread, and keeps it until the caller has run elsewhere.
        let ((wake, woken), (_moved, has_moved)) = (gmp::chan::bounded(1), std::sync::mpsc::channel::<()>());
        go!(move || (wake.send(()), gmp::blocking(|| has_moved.recv())));
        woken.recv().unwrap();
        if tid() != first || !has_fibers() {
            return;
        }
    }
}

/// Runs `test` as the main goroutine of a runtime with several Ps.
pub fn run(test: impl FnOnce() + Send + 'static) {
    has_fibers();
    with_procs(4, |runtime| runtime.run(test));
}

/// Runs [`WANDERERS`] goroutines that are all alive at once, and so each on a fiber of its own.
pub fn wanderers<T: Send>(body: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (body, met) = (&body, &gmp::sync::Barrier::new(WANDERERS));
    gmp::scope(|scope| {
        let handles = Vec::from_iter((0..WANDERERS).map(|index| scope.spawn(move || (met.wait(), body(index)).1)));
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}
