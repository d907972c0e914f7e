//! One context at most, which is only its channel. The real list is in a thread-local that loom's threads would share.

use crate::chan::watch::Watch;
use crate::chan::{Receiver, TryRecvError};
use std::cell::Cell;
use std::io;
use std::ptr::null;

struct Frame<'a>(&'a Receiver<()>, Watch<'a>);

loom::thread_local! {
    static FRAME: Cell<*const Frame<'static>> = Cell::new(null());
}

/// `f` does not unwind.
pub fn with_context<T>(done: &Receiver<()>, f: impl FnOnce() -> T) -> T {
    let frame = Frame(done, Watch::new(done));
    FRAME.with(|own| own.set((&raw const frame).cast()));
    (f(), FRAME.with(|own| own.set(null()))).0
}

fn frame<'a>() -> Option<&'a Frame<'static>> {
    // SAFETY: a frame is listed only while it is on this thread's stack, and is used only within it.
    unsafe { FRAME.with(Cell::get).as_ref() }
}

pub(super) fn is_any() -> bool {
    frame().is_some()
}

pub(super) fn check() -> io::Result<()> {
    match frame().map(|frame| frame.0.try_recv()) {
        Some(Err(TryRecvError::Disconnected)) => Err(io::ErrorKind::Other.into()),
        _ => Ok(()),
    }
}

pub(super) unsafe fn watches<'a>() -> impl Iterator<Item = &'a Watch<'static>> + Clone {
    frame().map(|frame| &frame.1).into_iter()
}
