//! The runtime's own waker: a token for one goroutine or thread, apart from the one that `park` takes.

use super::Wait;
use super::queue::{End, Node, Queue, WaitEntry};
use crate::sched::{Outcome, Wakeup};
use crate::sys::parking;
use crate::sys::spin_lock::SpinLock;
use crate::sys::time::Time;
use std::sync::Arc;
use std::task::Wake;

pub struct Signal(SpinLock<State>);

struct State {
    is_raised: bool,
    /// A queue, so that a late `wake` cannot reach a waiter who has left for another wait.
    waiter: Queue<()>,
}

impl Signal {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(SpinLock::new(State { is_raised: false, waiter: Queue::new() })))
    }

    /// Takes the token if it is there.
    pub fn take(&self) -> bool {
        std::mem::take(&mut self.0.lock().is_raised)
    }

    /// Waits for the token, which is the outcome `WOKEN`.
    pub fn wait(&self, deadline: Time) -> Outcome {
        // SAFETY: the closure only blocks.
        unsafe { self.wait_with(|wait| wait.block(deadline)) }
    }

    /// The same, for a caller that has its own way to block.
    ///
    /// # Safety
    /// `block` ends the wait, runs no user code and does not unwind. It returns `WOKEN` if and only if this signal has
    /// ended the wait.
    pub unsafe fn wait_with(&self, block: impl FnOnce(Wait) -> Outcome) -> Outcome {
        let mut state = self.0.lock();
        if std::mem::take(&mut state.is_raised) {
            return Outcome::WOKEN;
        }
        let entry = WaitEntry { lock: &self.0, queue: |state| &mut state.waiter };
        // SAFETY: the node is new, the closure releases the lock, and the caller vouches for the rest.
        unsafe {
            entry.wait_with(state, End::Back, &Node::new(()), |state, wait| {
                drop(state);
                block(wait)
            })
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.0.lock();
        let waiter = state.waiter.pop();
        state.is_raised = waiter.is_none();
        drop(state);
        match waiter.map(Wakeup::from) {
            Some(wakeup) if parking::is_outside_runtime() => wakeup.ready(),
            // The poller has ended the wait of a proxy.
            Some(wakeup) => wakeup.ready_from_runtime(),
            None => {}
        }
    }
}
