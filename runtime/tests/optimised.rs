//! The tests of `suite` that CI runs again with fat link-time optimisation. The whole suite cannot be built so, because it
//! defines `pthread_create`, which would then be in one object file with gmp's.

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "suite/support/mod.rs"]
mod support;

#[path = "suite/os_thread.rs"]
mod os_thread;
#[path = "suite/thread_locals.rs"]
mod thread_locals;
