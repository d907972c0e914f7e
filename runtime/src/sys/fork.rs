//! The child of a `fork` has a copy of every runtime's memory, with locks held and queues full, and none of its
//! threads. No runtime can run there, so what needs one says why, where it would otherwise hang.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// From now on a child knows that it is one.
pub fn watch() -> io::Result<()> {
    IS_WATCHED.store(true, Relaxed);
    in_each_child(note_child)
}

/// The caller is a new child's one thread. If the parent has never started a runtime, the child still may.
pub extern "C" fn note_child() {
    IS_CHILD.store(IS_WATCHED.load(Relaxed), Relaxed);
}

/// Has `handler` called in each child, on its one thread, before `fork` returns there.
pub fn in_each_child(handler: extern "C" fn()) -> io::Result<()> {
    #[cfg(unix)]
    // SAFETY: the handler is a safe function.
    match unsafe { libc::pthread_atfork(None, None, Some(handler)) } {
        0 => {}
        error => return Err(io::Error::from_raw_os_error(error)),
    }
    Ok(())
}

#[inline]
pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Fails in a child, which cannot do `what`.
pub fn check(what: &str) -> io::Result<()> {
    if is_child() { Err(error(what)) } else { Ok(()) }
}

pub fn error(what: &str) -> io::Error {
    let message = format!("cannot {what} in the child of a fork, which has none of the runtime's threads");
    io::Error::new(io::ErrorKind::Unsupported, message)
}

/// The goroutine that forked has nobody to return to.
#[cold]
pub fn end_of_goroutine() -> ! {
    super::fatal(format_args!("a goroutine has ended in the child of a fork, which must exec or exit instead"))
}

/// For a caller that is about to wait for another thread, with no limit. In a child that has none it ends the process.
#[inline]
pub fn expect_other_thread() {
    if is_child() && super::os_thread::count() == Some(1) {
        super::fatal(format_args!("the child of a fork waits for a goroutine or thread that only its parent has"));
    }
}
