//! A goroutine's state, as users see it. `Task::state` derives it.

use std::fmt;

/// What a goroutine is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Spawned, and not yet started; or a [`Sliced`](crate::Sliced) task between slices. It has no stack.
    Idle,
    /// In a run queue, having started.
    Runnable,
    /// On a thread.
    Running,
    /// On a thread, inside [`blocking`](crate::blocking). On Linux, [dumps](crate::Handle::dump) and
    /// [`states`](crate::Handle::states) also ask the kernel, and say this of any goroutine whose thread waits there.
    Syscall,
    /// Parked until something wakes it.
    Waiting,
    /// Ended.
    Dead,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["not started", "runnable", "running", "in a blocking call", "waiting", "ended"][*self as usize])
    }
}
