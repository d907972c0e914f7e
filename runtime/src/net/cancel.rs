//! Contexts that cancel socket calls.

use crate::chan::watch::Watch;
use crate::context::{Cause, Context};
use crate::sched::current;
use crate::sys::interception;
use std::cell::Cell;
use std::io;
use std::ptr::null;

/// One call of `with_context`, on its stack.
struct Frame<'a> {
    context: &'a Context,
    watch: Watch<'a>,
    outer: *const Frame<'static>,
}

thread_local!(static INNERMOST: Cell<*const Frame<'static>> = const { Cell::new(null()) });

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

/// Calls `f`, and has every call in it that can wait for a socket fail once `context` is cancelled, be it waiting
/// then or not. That reaches through whatever wraps the socket, such as a `BufReader` or a TLS stream.
///
/// The error's kind is [`TimedOut`](io::ErrorKind::TimedOut) for a deadline and [`Other`](io::ErrorKind::Other)
/// otherwise, and it wraps the [`Cause`]. The socket stays usable. Calls nest, and then each context counts.
/// Goroutines that `f` starts are not affected.
///
/// It also reaches std's sockets and pipes, and so most libraries, where gmp
/// [intercepts](crate::is_intercepting) their calls. There a call fails only if it would wait, with `ETIMEDOUT` for a
/// deadline and `ECANCELED` otherwise. A stream that is cut off in this way is shut down, so that a pool cannot lend it
/// out again with a reply still to come.
///
/// ```
/// use gmp::{Context, net};
/// use std::{io, time::Duration};
///
/// let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(1));
/// let listener = net::TcpListener::bind("127.0.0.1:0")?;
/// let error = net::with_context(&context, || listener.accept()).unwrap_err();
/// assert_eq!(error.kind(), io::ErrorKind::TimedOut);
/// # Ok::<(), io::Error>(())
/// ```
pub fn with_context<T>(context: &Context, f: impl FnOnce() -> T) -> T {
    // The hooks do nothing until this has been decided, which otherwise happens when the first runtime starts.
    if current::goroutine().is_none() {
        _ = interception::start();
    }
    let frame = Frame { context, watch: Watch::new(context.done()), outer: INNERMOST.get() };
    INNERMOST.set((&raw const frame).cast());
    f()
}

/// # Safety
/// They are used only within the caller's own frame, which they enclose.
unsafe fn frames<'a>() -> impl Iterator<Item = &'a Frame<'static>> + Clone {
    // SAFETY: a frame is listed only while it is on this fiber's stack.
    let follow = |frame: *const Frame<'static>| unsafe { frame.as_ref() };
    std::iter::successors(follow(INNERMOST.get()), move |frame| follow(frame.outer))
}

#[inline]
pub fn is_any() -> bool {
    !INNERMOST.get().is_null()
}

#[inline]
pub(super) fn check() -> io::Result<()> {
    cause().map_or(Ok(()), |cause| Err(cause.into()))
}

/// Why one of the caller's contexts has been cancelled, if any has. It is asked between a call's attempt and its wait, so
/// it is no step of a simulation.
#[inline]
pub fn cause() -> Option<Cause> {
    // SAFETY: the cause is a copy.
    unsafe { frames() }.find_map(|frame| frame.context.peek_cause().cloned())
}

/// # Safety
/// As for `frames`.
pub unsafe fn watches<'a>() -> impl Iterator<Item = &'a Watch<'static>> + Clone {
    // SAFETY: the caller's promise.
    unsafe { frames() }.map(|frame| &frame.watch)
}
