//! Goroutines that wait for any of several descriptors, as in `poll`.
//!
//! An observer takes nothing from the descriptor, so an event wakes them all. As in `net::readiness`, each reads the
//! count of events before it looks at the descriptor, and waits only if that is unchanged under the lock.

use crate::chan::watch::{self, Watch};
use crate::sched::{Outcome, Wakeup, current};
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicU64, Ordering::*};
use crate::sys::time::Time;
use crate::wait::Wait;
use crate::wait::queue::{End, Node, Queue};

pub struct Observers {
    /// Written under the lock.
    events: AtomicU64,
    waiters: SpinLock<Queue<()>>,
}

/// One descriptor of a wait.
pub struct Observer<'a> {
    of: &'a Observers,
    seen: u64,
    node: Node<()>,
}

impl Observers {
    pub fn new() -> Self {
        Self { events: AtomicU64::new(0), waiters: SpinLock::new(Queue::new()) }
    }

    pub fn observer(&self) -> Observer<'_> {
        Observer { of: self, seen: 0, node: Node::new(()) }
    }

    /// The waiters stay linked until they unlink themselves.
    pub fn notify(&self, woken: &mut Vec<Wakeup>) {
        let waiters = self.waiters.lock();
        self.events.store(self.events.load(Relaxed) + 1, Release);
        woken.extend(waiters.tasks().filter_map(|task| task.try_wake(Outcome::WOKEN)));
    }
}

impl Observer<'_> {
    /// To be called before each look at the descriptor.
    pub fn mark(&mut self) {
        self.seen = self.of.events.load(Acquire);
    }
}

/// Waits for an event after any observer's mark, for one of `watches`, or for a kill that has not been deferred.
pub fn wait<'a, 'b: 'a>(observers: &[Observer], deadline: Time, watches: impl Iterator<Item = &'a Watch<'b>> + Clone) {
    let me = current::me();
    let wait = if crate::task::is_kill_deferred() { Wait::begin(&me) } else { Wait::begin_killable(&me) };
    // SAFETY: nothing unwinds before the nodes are out of their queues again, and each is only ever in its own.
    unsafe {
        let must_wait = observers.iter().all(|observer| {
            let mut waiters = observer.of.waiters.lock();
            waiters.push(End::Back, &me, &observer.node);
            observer.of.events.load(Relaxed) == observer.seen
        });
        if must_wait {
            watch::block(wait, deadline, watches);
        } else {
            wait.withdraw();
        }
        for observer in observers {
            observer.of.waiters.lock().remove(&observer.node);
        }
    }
}
