//! The runtime's own protocol files, compiled against a `sys` that is built on loom. See `docs/loom.md`.

#![cfg(test)]

// The models use only part of each included file, and the stand-ins offer what the originals do.
#[allow(dead_code, unused_imports)]
#[path = "../../runtime/src/chan/mod.rs"]
mod chan;
#[allow(dead_code)]
#[path = "../../runtime/src/context"]
mod context {
    mod cause;
    mod status;
    pub mod tree;

    pub use cause::Cause;
}
#[allow(dead_code)]
mod fiber;
#[allow(dead_code, unexpected_cfgs)]
mod net;
#[allow(dead_code, unused_imports)]
#[path = "../../runtime/src/sched/mod.rs"]
mod sched;
#[allow(dead_code)]
#[path = "../../runtime/src/scope"]
mod scope {
    pub mod members;
}
/// No model makes a waker of a sliced task.
mod sliced {
    pub fn task_behind(_: &std::task::Waker) -> Option<&crate::sched::Task> {
        None
    }
}
#[allow(dead_code, unused_imports)]
mod sync;
#[allow(dead_code, unused_imports)]
mod sys;
#[allow(dead_code)]
mod task;
#[allow(dead_code, unused_imports)]
#[path = "../../runtime/src/wait/mod.rs"]
mod wait;

#[path = "../../runtime/src/fiber/native/guard_set.rs"]
mod guard_set;
#[path = "../../runtime/src/intercept/observers.rs"]
mod observers;
#[path = "../../runtime/src/fiber/resume_point.rs"]
mod resume_point;

mod goroutines;
mod model;
mod models;

/// What `select!` expands to.
mod __private {
    pub use crate::chan::select_macro::{Arm, select};
}
