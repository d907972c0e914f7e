//! Stands where the native backend would, on targets that cannot have it. Since `prepare` fails, no fiber
//! is ever made here.

use super::{Carrier, Entry, StackSize};
use std::ptr::NonNull;

pub struct Fiber;

impl Fiber {
    pub unsafe fn trim(&self) {}
}

pub struct FloatModes;

impl FloatModes {
    pub fn get() -> Self {
        Self
    }

    pub fn restore(&self) {}
}

/// The C library makes each fiber's stack.
#[cfg(unix)]
pub mod executable {
    pub fn protection() -> libc::c_int {
        libc::PROT_READ | libc::PROT_WRITE
    }

    pub unsafe fn mend_fault(_: usize, _: *mut libc::c_void) -> bool {
        false
    }
}

pub mod prefetch {
    #[inline(always)]
    pub fn is_worthwhile() -> bool {
        false
    }

    pub fn learn_offsets(_: &crate::fiber::Fiber, _: *const ()) {}

    #[inline(always)]
    pub fn stack_pointer() -> usize {
        0
    }

    pub fn pages(_: usize) {}

    pub fn lines(_: usize, _: usize) {}
}

pub mod stale_pages {
    use crate::sys::time::Time;

    pub fn trim_some() -> Time {
        Time::NEVER
    }
}

/// Each fiber is its own host.
pub mod host {
    #[inline(always)]
    pub unsafe fn with_thread_locals<T>(f: impl FnOnce() -> T) -> T {
        f()
    }

    pub fn free_stack() -> Option<*mut u8> {
        None
    }

    pub unsafe fn on_stack<T>(_: *mut u8, _: impl FnOnce() -> T) -> T {
        unreachable!()
    }

    pub unsafe fn return_from_fork() {}

    #[cfg(unix)]
    pub unsafe fn with_visitor(_: impl FnOnce()) {}
}

#[cfg(feature = "tracing")]
pub unsafe fn destroy_thread_locals_first_used_in(_: impl FnOnce()) {
    unreachable!()
}

pub fn own_stack() -> Option<std::ops::Range<usize>> {
    None
}

pub fn prepare(_: bool) -> std::io::Result<()> {
    Err(std::io::Error::other(
        "fibers need Linux on x86-64 with glibc 2.34 or static musl, or on aarch64 with a shared glibc 2.34",
    ))
}

pub fn create(_: StackSize, _: Entry, _: usize) -> std::io::Result<Vec<NonNull<super::Fiber>>> {
    unreachable!()
}

pub fn home() -> Fiber {
    unreachable!()
}

pub unsafe fn switch(_: &Carrier, _: &super::Fiber, _: &super::Fiber) {
    unreachable!()
}

pub unsafe fn begin_use(_: &super::Fiber) {
    unreachable!()
}

pub unsafe fn retire(_: &Carrier, _: NonNull<super::Fiber>) {
    unreachable!()
}
