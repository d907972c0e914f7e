//! Allocators that keep a cache for each thread.
//!
//! To a library, each started goroutine is a thread. glibc's `malloc`, which is Rust's default, needs nothing: its
//! cache stays with the worker. Others, such as mimalloc and jemalloc, would keep one for each goroutine.
//!
//! A global allocator must not call into gmp, wrapped or not: the runtime allocates under its own locks, and in the
//! middle of a wait.

use crate::fiber::visit;
use std::alloc::{GlobalAlloc, Layout};

/// Runs an allocator with the worker thread's own thread-locals, so that it keeps one cache for each worker, and not
/// one for each goroutine. Outside a goroutine it only passes each call on.
///
/// ```
/// # use std::alloc::System as MiMalloc;
/// use gmp::alloc::PerThread;
///
/// #[global_allocator]
/// static ALLOCATOR: PerThread<MiMalloc> = PerThread::new(MiMalloc);
///
/// assert_eq!(gmp::run(|| vec![1; 100]).len(), 100);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct PerThread<A>(A);

impl<A> PerThread<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }

    /// The allocator inside, for its own settings and statistics.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

// SAFETY: each call goes to `A` unchanged. To `A` it is a call from another thread, which `Sync` allows.
unsafe impl<A: GlobalAlloc + Sync> GlobalAlloc for PerThread<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises. An allocator does not unwind, and its memory is any thread's to use.
        unsafe { visit::with_thread_locals(move || self.0.alloc(layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { visit::with_thread_locals(move || self.0.alloc_zeroed(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { visit::with_thread_locals(move || self.0.dealloc(memory, layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { visit::with_thread_locals(move || self.0.realloc(memory, layout, new_size)) }
    }
}
