//! Running user code on another's behalf.

use super::current::Shield;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs code whose failure is not the caller's, such as a waker or a destructor.
/// A kill is put off, and a panic is only reported.
pub fn contain(code: impl FnOnce()) {
    let _shield = Shield::raise();
    let mut outcome = catch_unwind(AssertUnwindSafe(code));
    while let Err(payload) = outcome {
        outcome = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}
