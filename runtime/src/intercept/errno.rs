//! Results as the C library gives them.

use super::gate::KeepThread;
use std::ffi::c_int;

/// The error is a value of `errno`.
pub type Result<T> = std::result::Result<T, c_int>;

#[inline(always)]
pub fn get() -> c_int {
    // SAFETY: the address is the caller's own `errno`.
    unsafe { *libc::__errno_location() }
}

#[inline(always)]
pub fn set(code: c_int) {
    // SAFETY: the address is the caller's own `errno`.
    unsafe { *libc::__errno_location() = code };
}

/// Reads the result of a C function that fails with -1.
#[inline(always)]
pub fn check<T: From<i8> + PartialEq>(status: T) -> Result<T> {
    if status == T::from(-1) { Err(get()) } else { Ok(status) }
}

/// Runs the body of a hook that may park, and gives its result to C. A success leaves `errno` as it was. What the
/// runtime calls meanwhile, such as the allocator, does not park in its turn.
#[inline(always)]
pub fn answer<T: From<i8>>(body: impl FnOnce() -> Result<T>) -> T {
    let (_keep, before) = (KeepThread::new(), get());
    let result = body();
    set(*result.as_ref().err().unwrap_or(&before));
    result.unwrap_or(T::from(-1))
}
