//! The runtime's own waker: a token for one goroutine or thread, apart from the one that `park` takes.

use super::Timeout;
use super::queue::{Queue, WaitEntry};
use crate::sched::Outcome;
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
        let mut state = self.0.lock();
        if std::mem::take(&mut state.is_raised) {
            return Outcome::WOKEN;
        }
        WaitEntry { lock: &self.0, queue: |state| &mut state.waiter }.wait(state, (), Timeout::At(deadline))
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
        drop((state, waiter));
    }
}
