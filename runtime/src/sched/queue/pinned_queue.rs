//! The queue of the goroutines that are pinned to one M, or that hold its thread's lock.
//!
//! While an M has such goroutines, runnable or not, it runs no others, since any other might block its thread. It needs
//! no P, because nobody could steal from it anyway. So pinned goroutines never hold up a P.
//!
//! Everything is under one lock, and two flags mirror it for readers that do not take the lock. The M records under
//! the lock that it goes to sleep, and whoever changes anything afterwards wakes it. An M that is not serving this
//! queue at all has to be called to it by whoever pins the first goroutine.

use super::priority::{Aging, Priority};
use crate::sys::parker::{Parker, Spin};
use crate::sys::sync::{AtomicBool, Mutex, Ordering::*};
use crate::sys::time::Time;
use std::collections::VecDeque;

/// Told, under the queue's lock, when the M sleeps with no timer and so depends on others for work, and when that ends.
pub trait Activity {
    fn on_idle(&self);
    fn on_busy(&self);
}

pub struct PinnedQueue<T> {
    state: Mutex<State<T>>,
    needs_machine: AtomicBool,
    is_ready: AtomicBool,
}

struct State<T> {
    /// How many goroutines are pinned, runnable or not.
    pinned: usize,
    /// The runnable ones, by priority.
    queues: [VecDeque<T>; 3],
    aging: Aging,
    /// While one goroutine has locked the thread: a slot that holds it whenever it is runnable.
    lock_holder: Option<Option<T>>,
    /// The thread was only borrowed, and its owner wants it back.
    must_stop: bool,
    /// The thread is to end once no goroutine is pinned, and that moment has come. Later ones wait for a new thread.
    is_tainted: bool,
    is_spent: bool,
    sleeper: Option<Sleeper>,
}

struct Sleeper {
    parker: Parker,
    is_idle: bool,
}

pub enum Next<T> {
    Run(T),
    /// The M has slept, and must look at its timers.
    Nothing,
    /// No goroutine is pinned to this thread any more.
    Vacant,
    Stop,
}

impl<T> PinnedQueue<T> {
    pub fn new() -> Self {
        let (queues, aging) = Default::default();
        let state = State {
            pinned: 0,
            queues,
            aging,
            lock_holder: None,
            must_stop: false,
            is_tainted: false,
            is_spent: false,
            sleeper: None,
        };
        Self { state: Mutex::new(state), needs_machine: AtomicBool::new(false), is_ready: AtomicBool::new(true) }
    }

    /// Whether the M must serve this queue, and nothing else.
    #[inline]
    pub fn needs_machine(&self) -> bool {
        self.needs_machine.load(Relaxed)
    }

    /// Whether `next` would return at once.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    fn publish(&self, state: &State<T>) {
        let is_any_queued = || state.queues.iter().any(|queue| !queue.is_empty());
        let has_work = state.lock_holder.as_ref().map_or_else(is_any_queued, Option::is_some);
        self.needs_machine.store(state.pinned > 0 || state.must_stop, Relaxed);
        self.is_ready.store(has_work || state.must_stop || state.pinned == 0, Relaxed);
    }

    /// Returns whether the queue has come to need its M, which must then be told.
    fn change(&self, activity: &impl Activity, change: impl FnOnce(&mut State<T>)) -> bool {
        let mut state = self.state.lock();
        let was_needed = self.needs_machine();
        change(&mut state);
        state.is_spent |= state.is_tainted && state.pinned == 0;
        self.publish(&state);
        let (sleeper, is_needed) = (state.sleeper.take_if(|_| self.is_ready()), self.needs_machine());
        if let Some(sleeper) = sleeper {
            if sleeper.is_idle {
                activity.on_busy();
            }
            drop(state);
            sleeper.parker.unpark();
        }
        is_needed && !was_needed
    }

    /// Counts a goroutine that is about to be pushed for the first time. Returns whether the M must be told.
    #[must_use]
    pub fn pin(&self, activity: &impl Activity) -> bool {
        self.change(activity, |state| state.pinned += 1)
    }

    pub fn unpin(&self, activity: &impl Activity) {
        self.change(activity, |state| state.pinned -= 1);
    }

    /// Gives the thread to the goroutine that the M is running. It counts as pinned until it unlocks.
    pub fn lock(&self, activity: &impl Activity) {
        self.change(activity, |state| (state.pinned, state.lock_holder) = (state.pinned + 1, Some(None)));
    }

    pub fn unlock(&self, activity: &impl Activity) {
        self.change(activity, |state| (state.pinned, state.lock_holder) = (state.pinned - 1, None));
    }

    /// For the M: taints its thread before the goroutine that has locked it unlocks, or begins on a new thread.
    pub fn set_tainted(&self, is_tainted: bool) {
        let mut state = self.state.lock();
        (state.is_tainted, state.is_spent) = (is_tainted, false);
    }

    pub fn is_spent(&self) -> bool {
        self.state.lock().is_spent
    }

    /// Makes `next` return `Stop`, once. Returns whether the M must be told.
    #[must_use]
    pub fn stop(&self, activity: &impl Activity) -> bool {
        self.change(activity, |state| state.must_stop = true)
    }

    pub fn push(&self, activity: &impl Activity, item: T, priority: Priority) {
        self.change(activity, |state| state.queues[priority as usize].push_back(item));
    }

    pub fn push_lock_holder(&self, activity: &impl Activity, item: T) {
        self.change(activity, |state| state.lock_holder = Some(Some(item)));
    }

    /// Whether any goroutine is pinned, other than queued ones that `is_ignored` accepts.
    pub fn has_pinned(&self, is_ignored: impl Fn(&T) -> bool) -> bool {
        let state = self.state.lock();
        state.pinned > state.queues.iter().flatten().filter(|item| is_ignored(item)).count()
    }

    /// For the M: takes the next goroutine, or sleeps until there is one or until `deadline`.
    pub fn next(&self, activity: &impl Activity, parker: &Parker, spin: &mut Spin, deadline: Time) -> Next<T> {
        if !self.is_ready() {
            spin.until(|| self.is_ready());
        }
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let next = if std::mem::take(&mut state.must_stop) {
            Next::Stop
        } else if state.pinned == 0 || state.is_spent {
            Next::Vacant
        } else {
            let queued = || state.aging.choose(|level| state.queues[level as usize].pop_front());
            state.lock_holder.as_mut().map_or_else(queued, Option::take).map_or(Next::Nothing, Next::Run)
        };
        self.publish(state);
        if let Next::Nothing = next {
            let is_idle = deadline == Time::NEVER;
            state.sleeper = Some(Sleeper { parker: parker.clone(), is_idle });
            if is_idle {
                activity.on_idle();
            }
            drop(guard);
            spin.learn_from(deadline, |deadline| parker.park_precisely_until(deadline));
            let mut state = self.state.lock();
            if state.sleeper.take().is_some_and(|sleeper| sleeper.is_idle) {
                activity.on_busy();
            }
        }
        next
    }
}
