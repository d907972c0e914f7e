//! std's parker. Loom's `unpark` orders memory even if its target never parks, and wakes one that waits for a lock,
//! so it is called only on a thread that is inside `park`.

use loom::sync::atomic::{AtomicI8, Ordering::*};
use std::sync::Arc;

const PARKED: i8 = -1;
const EMPTY: i8 = 0;
const NOTIFIED: i8 = 1;

#[derive(Clone)]
pub struct Thread(Arc<(AtomicI8, loom::thread::Thread)>);

loom::thread_local! {
    static CURRENT: Thread = Thread(Arc::new((AtomicI8::new(EMPTY), loom::thread::current())));
}

pub fn current_thread() -> Thread {
    CURRENT.with(Thread::clone)
}

pub fn park() {
    let (state, _) = &*current_thread().0;
    // Loom switches threads before an operation, so nothing comes between this one and the park.
    if state.fetch_sub(1, Acquire) == EMPTY {
        loom::thread::park();
        state.swap(EMPTY, Acquire);
    }
}

impl Thread {
    pub fn unpark(&self) {
        let (state, thread) = &*self.0;
        if state.swap(NOTIFIED, Release) == PARKED {
            thread.unpark();
        }
    }
}
