//! One descriptor's events, against those who wait for them.
//!
//! Events are edges, so none may be lost between a failed attempt and the wait that follows. Each direction counts
//! its events. A caller reads the count *before* its attempt, and waits only if that is unchanged under the lock
//! which the poller takes to raise it.
//!
//! An event wakes one waiter, so that a thousand acceptors do not all run for one connection. But one event may stand
//! for many connections. So the woken holds a [`Baton`], and unless it finds nothing left, wakes the next as it goes.

use crate::chan::watch::{self, Watch};
use crate::sched::{Listener, Outcome, Wakeup, current};
use crate::sys::poller::Event;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicBool, AtomicU64, Ordering::*};
use crate::sys::time::Time;
use crate::task;
use crate::wait::Wait;
use crate::wait::queue::{End, Node, Queue};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

pub struct Readiness {
    /// By direction.
    lanes: [Lane; 2],
    /// The count of events at which a read left nothing behind.
    drained: AtomicU64,
    /// A short read no longer proves that. Published by the count.
    is_irregular: AtomicBool,
}

struct Lane {
    /// Written under the lock.
    events: AtomicU64,
    waiters: SpinLock<Queue<()>>,
}

/// A count of events, read before an attempt.
#[derive(Clone, Copy)]
pub struct Mark(Direction, u64);

/// The duty to wake the next waiter.
pub struct Baton<'a>(&'a Lane);

impl Readiness {
    pub fn new() -> Self {
        let lanes = [(); 2].map(|()| Lane { events: AtomicU64::new(0), waiters: SpinLock::new(Queue::new()) });
        Self { lanes, drained: AtomicU64::new(u64::MAX), is_irregular: AtomicBool::new(false) }
    }

    #[inline]
    pub fn mark(&self, direction: Direction) -> Mark {
        Mark(direction, self.lanes[direction as usize].events.load(Acquire))
    }

    /// A read that began after `mark` has emptied the buffer.
    #[inline]
    pub fn note_drained(&self, mark: Mark) {
        self.drained.store(mark.1, Relaxed);
    }

    /// Whether a read could only succeed by an event that is still to come.
    #[inline]
    pub fn is_drained(&self, mark: Mark) -> bool {
        self.drained.load(Relaxed) == mark.1 && !self.is_irregular.load(Relaxed)
    }

    /// Waits for an event after `mark`, or until one of `watches` is ready. It may also return for no reason.
    pub fn wait<'a, 'b: 'a>(
        &self,
        Mark(direction, seen): Mark,
        deadline: Time,
        watches: impl Iterator<Item = &'a Watch<'b>> + Clone,
    ) -> (Outcome, Option<Baton<'_>>) {
        let (lane, me, node) = (&self.lanes[direction as usize], current::me(), Node::new(()));
        let mut waiters = lane.waiters.lock();
        if lane.events.load(Relaxed) != seen {
            return (Outcome::WITHDRAWN, None);
        }
        // A kill also ends the wait of a destructor, whose call then fails.
        let wait = if task::is_kill_deferred() { Wait::begin(&me) } else { Wait::begin_killable(&me) };
        // SAFETY: nothing unwinds before the node is out of its queue again, and the watches are the caller's alone.
        unsafe {
            waiters.push(End::Back, &me, &node);
            drop(waiters);
            let outcome = watch::block(wait, deadline, watches);
            let mut waiters = lane.waiters.lock();
            waiters.remove(&node);
            // Whoever comes later makes an attempt of its own.
            (outcome, (outcome == Outcome::WOKEN && !waiters.is_empty()).then(|| Baton(lane)))
        }
    }
}

/// The waiter stays linked until it unlinks itself, and is passed over meanwhile.
fn win_first(waiters: &Queue<()>) -> Option<Wakeup> {
    waiters.tasks().find_map(|task| task.try_wake(Outcome::WOKEN))
}

impl Listener for Readiness {
    fn notify(&self, event: Event, woken: &mut Vec<Wakeup>) {
        if event.is_irregular {
            self.is_irregular.store(true, Relaxed);
        }
        for (lane, _) in self.lanes.iter().zip([event.is_readable, event.is_writable]).filter(|(_, is_ready)| *is_ready)
        {
            let waiters = lane.waiters.lock();
            lane.events.store(lane.events.load(Relaxed) + 1, Release);
            let first = win_first(&waiters);
            drop(waiters);
            woken.extend(first);
        }
    }
}

impl Baton<'_> {
    /// The holder has found nothing, so nor would the next.
    pub fn lay_down(self) {
        std::mem::forget(self);
    }
}

impl Drop for Baton<'_> {
    fn drop(&mut self) {
        let next = win_first(&self.0.waiters.lock());
        if let Some(next) = next {
            next.ready();
        }
    }
}
