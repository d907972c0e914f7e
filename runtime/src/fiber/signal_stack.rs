//! Room for signal handlers when the stack is full. std provides less, and only if `main` is Rust's.
//!
//! A library may give "its thread" a signal stack from within a fiber, and free that in a thread-local's destructor.
//! The signal stack then belongs to a worker, while the destructor runs when the fiber is retired, on another thread.
//! So the worker would be left with freed memory. Two things prevent that:
//!
//! - Ours is large enough for the libraries that look before they replace it.
//! - Once fibers are being retired, each carrier installs its own again, at its next switch or goroutine.

use memmap2::MmapMut;
use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What wasmtime asks for. Only the pages that a handler touches take memory.
const SIZE: usize = 256 << 10;

static RETIREMENTS: AtomicUsize = AtomicUsize::new(0);

/// Some fibers are about to run their destructors.
pub fn note_retirement() {
    RETIREMENTS.fetch_add(1, Relaxed);
}

#[derive(Default)]
pub struct SignalStack {
    retirements_seen: Cell<usize>,
    memory: OnceCell<MmapMut>,
}

impl SignalStack {
    /// Gives it to the calling thread, until the result is dropped. Without memory, the thread keeps what it has.
    pub fn install(&self) -> impl Sized {
        let installed = os::Restore::current();
        self.reinstall();
        installed
    }

    /// For the thread that has installed it.
    #[inline(always)]
    #[allow(dead_code, reason = "only the native backend calls it")]
    pub fn keep_installed(&self) {
        if self.retirements_seen.get() != RETIREMENTS.load(Relaxed) {
            self.reinstall();
        }
    }

    #[cold]
    fn reinstall(&self) {
        self.retirements_seen.set(RETIREMENTS.load(Relaxed));
        if self.memory.get().is_none()
            && let Ok(memory) = MmapMut::map_anon(SIZE)
        {
            _ = self.memory.set(memory);
        }
        if let Some(memory) = self.memory.get() {
            // SAFETY: the result of `install` borrows the memory, and withdraws it. Nothing else uses the memory.
            unsafe { os::set(memory) };
        }
    }
}

#[cfg(unix)]
mod os {
    use memmap2::MmapMut;
    use std::ptr::{null, null_mut};

    /// # Safety
    /// The kernel may write to the memory until a [`Restore`] is dropped on this thread.
    pub unsafe fn set(memory: &MmapMut) {
        let stack = libc::stack_t { ss_sp: memory.as_ptr().cast_mut().cast(), ss_flags: 0, ss_size: memory.len() };
        // SAFETY: the caller's promise.
        unsafe { libc::sigaltstack(&stack, null_mut()) };
    }

    /// Its raw pointer keeps it on its thread.
    pub struct Restore(libc::stack_t);

    impl Restore {
        pub fn current() -> Self {
            // SAFETY: all zeros are a valid `stack_t`, which the call fills.
            unsafe {
                let mut stack = std::mem::zeroed();
                libc::sigaltstack(null(), &mut stack);
                Self(stack)
            }
        }
    }

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: what was there before belongs to a frame further up this thread's stack, or is "none".
            unsafe { libc::sigaltstack(&self.0, null_mut()) };
        }
    }
}

/// There are no signals here.
#[cfg(not(unix))]
mod os {
    pub unsafe fn set(_: &memmap2::MmapMut) {}

    pub struct Restore;

    impl Restore {
        pub fn current() -> Self {
            Self
        }
    }
}
