//! One descriptor's events, against those who wait for them.
//!
//! Events are edges, so none may be lost between a failed attempt and the wait that follows. Each direction counts
//! its events. A caller reads the count *before* its attempt, and waits only if that is unchanged under the lock
//! which the poller takes to raise it.
//!
//! An event wakes one waiter, so that a thousand acceptors do not all run for one connection. But one event may stand
//! for many connections. So the woken holds a [`Baton`], and unless it finds nothing left, wakes the next as it goes.
//!
//! Selects and futures are not in that queue, and each event wakes them all. A select waits on a channel that asks the
//! kernel (`chan/probe.rs`). A future leaves its waker here. The poller may not run a waker, which is user code, so it
//! starts a *relay*: a deferred goroutine that takes the waker and calls it. While there is a waker, a relay is either
//! waiting for the next event or on its way. A sliced task's waker is no user code, so the poller wakes that task itself,
//! and leaves the waker and its relay in place for the next wait.

use crate::chan::Receiver;
use crate::chan::probe::{PATIENCE, Probe};
use crate::chan::watch::{self, Watch};
use crate::sched::{Deferred, Listener, Outcome, Scheduler, Wakeup, current};
use crate::sys::poller::Event;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicBool, AtomicU64, Ordering::*};
use crate::sys::time::Time;
use crate::wait::Wait;
use crate::wait::queue::{End, Node, Queue};
use crate::{sliced, task};
use std::sync::Arc;
use std::task::Waker;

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
    waiters: SpinLock<Waiters>,
}

struct Waiters {
    queue: Queue<()>,
    /// `None` until a select or a future has come.
    others: Option<Box<Others>>,
}

#[derive(Default)]
struct Others {
    probe: Option<Probe>,
    waker: Option<Waker>,
    relay: Option<Deferred>,
}

/// Wakes the future when it is dropped.
struct Relay(Arc<Readiness>, Direction);

impl Drop for Relay {
    fn drop(&mut self) {
        let waker = self.0.lanes[self.1 as usize].waiters.lock().others.as_mut().and_then(|others| others.waker.take());
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// A count of events, read before an attempt.
#[derive(Clone, Copy)]
pub struct Mark(Direction, u64);

/// The duty to wake the next waiter.
pub struct Baton<'a>(&'a Lane);

impl Readiness {
    pub fn new() -> Self {
        let waiters = || SpinLock::new(Waiters { queue: Queue::new(), others: None });
        let lanes = [(); 2].map(|()| Lane { events: AtomicU64::new(0), waiters: waiters() });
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
            waiters.queue.push(End::Back, &me, &node);
            drop(waiters);
            let outcome = watch::block(wait, deadline, watches);
            let mut waiters = lane.waiters.lock();
            waiters.queue.remove(&node);
            // Whoever comes later makes an attempt of its own.
            (outcome, (outcome == Outcome::WOKEN && !waiters.queue.is_empty()).then(|| Baton(lane)))
        }
    }

    /// The direction's one channel for selects. The first call makes it, with `is_ready` as its [`Probe`].
    pub fn channel(&self, direction: Direction, is_ready: impl Fn() -> bool + Send + 'static) -> Receiver<()> {
        let mut waiters = self.lanes[direction as usize].waiters.lock();
        waiters.others.get_or_insert_default().probe.get_or_insert_with(|| Probe::new(is_ready)).receiver()
    }

    /// Has `waker` woken at the first event after `mark`, in place of any earlier waker. Returns `false` instead if
    /// that event has come. Calls for one direction must not overlap.
    #[allow(dead_code, reason = "only the async traits use it, and they are optional")]
    pub fn wake_after(self: &Arc<Self>, Mark(direction, seen): Mark, waker: &Waker) -> bool {
        let lane = &self.lanes[direction as usize];
        if lane.has_waker(seen, waker) {
            return true;
        }
        let waker = waker.clone();
        let mut waiters = lane.waiters.lock();
        if seen != lane.events.load(Relaxed) {
            return false;
        }
        let earlier = waiters.others.get_or_insert_default().waker.replace(waker);
        drop(waiters);
        if earlier.is_none() {
            let relay = task::spawn_notifier(Relay(self.clone(), direction));
            relay.start_at(PATIENCE);
            let mut waiters = lane.waiters.lock();
            let spent = waiters.others.get_or_insert_default().relay.replace(relay.clone());
            let has_missed_event = lane.events.load(Relaxed) > seen;
            drop((waiters, spent));
            if has_missed_event {
                relay.start();
            }
        }
        true
    }

    /// Disconnects the channels and forgets the futures, before the descriptor goes.
    pub fn dismiss(&self) {
        for lane in &self.lanes {
            let others = lane.waiters.lock().others.take();
            if let Some(relay) = others.and_then(|others| others.relay) {
                relay.cancel();
            }
        }
    }
}

impl Lane {
    /// Whether `waker` is in place already, and no event has come since the count was `seen`.
    fn has_waker(&self, seen: u64, waker: &Waker) -> bool {
        let waiters = self.waiters.lock();
        let known = waiters.others.as_ref().and_then(|others| others.waker.as_ref());
        self.events.load(Relaxed) == seen && known.is_some_and(|known| known.will_wake(waker))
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
            let first = win_first(&waiters.queue);
            if let Some(others) = &waiters.others {
                if let Some(probe) = &others.probe {
                    probe.notify(woken);
                }
                woken.extend(match others.waker.as_ref().and_then(sliced::task_behind) {
                    Some(task) => Scheduler::try_wake_sliced(task),
                    None => others.relay.as_ref().and_then(Deferred::try_wake),
                });
            }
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
        let next = win_first(&self.0.waiters.lock().queue);
        if let Some(next) = next {
            next.ready();
        }
    }
}
