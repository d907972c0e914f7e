//! The queue of goroutines that are bound to one M: pinned to it, or holding its thread's lock.
//!
//! While a berth has *residents*, running or not, its M runs nothing else, since any other goroutine might block the
//! thread. It needs no P for that: nobody could steal from it anyway. So residents cost the scheduler nothing, and a
//! P is never held up by them.
//!
//! Everything is under one lock, with two flags mirrored for those who only look. The M says under that lock that it
//! goes to sleep, and whoever changes anything then wakes it. One that is not in its berth at all is called there by
//! the first resident (`Idle::summon`).

use super::priority::{Priority, Shares};
use crate::sys::clock::{Parker, Unparker};
use crate::sys::sync::{AtomicBool, Mutex, Ordering::*};
use crate::sys::time::Time;
use std::collections::VecDeque;

/// Told, under the lock, when the M comes to depend on others for work, and when that ends.
pub trait Harbour {
    fn settle(&self);
    fn stir(&self);
}

pub struct Berth<T> {
    state: Mutex<State<T>>,
    is_wanted: AtomicBool,
    has_news: AtomicBool,
}

struct State<T> {
    residents: usize,
    /// By priority.
    queues: [VecDeque<T>; 3],
    shares: Shares,
    /// While a resident has the thread alone: its place, if it is runnable.
    lock: Option<Option<T>>,
    /// The thread is someone else's, who wants it back.
    is_recalled: bool,
    /// The M, while it sleeps here, and whether it has settled.
    sleeper: Option<(Unparker, bool)>,
}

pub enum Next<T> {
    Run(T),
    /// The deadline has come, or may have.
    Nothing,
    Vacant,
    Recalled,
}

impl<T> State<T> {
    fn has_news(&self) -> bool {
        let has_work = self.lock.as_ref().map_or(self.queues.iter().any(|queue| !queue.is_empty()), Option::is_some);
        has_work || self.is_recalled || self.residents == 0
    }
}

impl<T> Berth<T> {
    pub fn new() -> Self {
        let (queues, shares) = Default::default();
        let state = Mutex::new(State { residents: 0, queues, shares, lock: None, is_recalled: false, sleeper: None });
        Self { state, is_wanted: AtomicBool::new(false), has_news: AtomicBool::new(true) }
    }

    /// Whether the M belongs here.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    /// Whether `next` would return at once.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    fn publish(&self, state: &State<T>) {
        self.is_wanted.store(state.residents > 0 || state.is_recalled, Relaxed);
        self.has_news.store(state.has_news(), Relaxed);
    }

    /// Returns whether the M has come to be wanted, and must be summoned.
    fn change(&self, harbour: &impl Harbour, change: impl FnOnce(&mut State<T>)) -> bool {
        let mut state = self.state.lock();
        let was_wanted = self.is_wanted();
        change(&mut state);
        self.publish(&state);
        let (sleeper, is_wanted) = (state.sleeper.take_if(|_| self.has_news()), self.is_wanted());
        if let Some((_, true)) = sleeper {
            harbour.stir();
        }
        drop(state);
        sleeper.into_iter().for_each(|(unparker, _)| unparker.unpark());
        is_wanted && !was_wanted
    }

    /// Counts a resident that is to be delivered. Returns whether the M must be summoned.
    #[must_use]
    pub fn move_in(&self, harbour: &impl Harbour) -> bool {
        self.change(harbour, |state| state.residents += 1)
    }

    pub fn move_out(&self, harbour: &impl Harbour) {
        self.change(harbour, |state| state.residents -= 1);
    }

    /// For the goroutine that the M is running, which counts as a resident until it unlocks.
    pub fn lock(&self, harbour: &impl Harbour) {
        self.change(harbour, |state| (state.residents, state.lock) = (state.residents + 1, Some(None)));
    }

    pub fn unlock(&self, harbour: &impl Harbour) {
        self.change(harbour, |state| (state.residents, state.lock) = (state.residents - 1, None));
    }

    /// Has `next` say so, once. Returns whether the M must be summoned.
    #[must_use]
    pub fn recall(&self, harbour: &impl Harbour) -> bool {
        self.change(harbour, |state| state.is_recalled = true)
    }

    /// Makes a resident runnable. The lock's holder has no use for a priority.
    pub fn deliver(&self, harbour: &impl Harbour, resident: T, priority: Option<Priority>) {
        self.change(harbour, |state| match priority {
            Some(priority) => state.queues[priority as usize].push_back(resident),
            None => state.lock = Some(Some(resident)),
        });
    }

    /// Whether there is a resident other than queued ones that `is_new` accepts.
    pub fn has_old_resident(&self, is_new: impl Fn(&T) -> bool) -> bool {
        let state = self.state.lock();
        state.residents > state.queues.iter().flatten().filter(|resident| is_new(resident)).count()
    }

    /// For the M. Waits until `deadline` at most.
    pub fn next(&self, harbour: &impl Harbour, parker: &Parker, deadline: Time) -> Next<T> {
        if !self.has_news() {
            parker.poll(|| self.has_news());
        }
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let next = if std::mem::take(&mut state.is_recalled) {
            Next::Recalled
        } else if state.residents == 0 {
            Next::Vacant
        } else {
            let queued = || state.shares.choose(|level| state.queues[level as usize].pop_front());
            state.lock.as_mut().map_or_else(queued, Option::take).map_or(Next::Nothing, Next::Run)
        };
        self.publish(state);
        if let Next::Nothing = next {
            state.sleeper = Some((parker.unparker(), deadline == Time::NEVER));
            if deadline == Time::NEVER {
                harbour.settle();
            }
            drop(guard);
            parker.park_until(deadline);
            if let Some((_, true)) = self.state.lock().sleeper.take() {
                harbour.stir();
            }
        }
        next
    }
}
