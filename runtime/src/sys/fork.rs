//! The child of a `fork` has a copy of every runtime's memory, with locks held and queues full, and none of its
//! threads. No runtime can run there, so what needs one says why, where it would otherwise hang.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// From now on a child knows that it is one.
pub fn watch() -> io::Result<()> {
    IS_WATCHED.store(true, Relaxed);
    #[cfg(all(intercept, static_libc))]
    witness::place()?;
    in_each_child(note_child)
}

/// The caller is a new child's one thread. If the parent has never started a runtime, the child still may.
pub extern "C" fn note_child() {
    IS_CHILD.store(IS_WATCHED.load(Relaxed), Relaxed);
}

/// Has `handler` called in each child, on its one thread, before `fork` returns there.
#[cfg_attr(not(unix), allow(unused_variables, reason = "nothing forks there"))]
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
    #[cfg(all(intercept, static_libc))]
    if witness::is_wiped() {
        return true;
    }
    IS_CHILD.load(Relaxed)
}

/// `_Fork` runs no handlers, and can have no hook in a static binary. But the kernel can zero a page in each child.
#[cfg(all(intercept, static_libc))]
mod witness {
    use memmap2::MmapMut;
    use std::sync::OnceLock;

    static PAGE: OnceLock<MmapMut> = OnceLock::new();

    pub fn place() -> std::io::Result<()> {
        let mut page = MmapMut::map_anon(1)?;
        page[0] = 1;
        // SAFETY: the page is ours, and zero is as good a byte as any. A kernel that has no such advice has no fibers.
        unsafe { libc::madvise(page.as_mut_ptr().cast(), 1, libc::MADV_WIPEONFORK) };
        _ = PAGE.set(page);
        Ok(())
    }

    #[inline]
    pub fn is_wiped() -> bool {
        // SAFETY: the page stays mapped.
        PAGE.get().is_some_and(|page| unsafe { page.as_ptr().read_volatile() } == 0)
    }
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
