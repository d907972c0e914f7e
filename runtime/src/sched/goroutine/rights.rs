//! The right to wake a waiting task, and the right to run a goroutine. Each exists at most once for a task.

use super::task::Task;
use super::wait_state::Outcome;
use super::whereabouts::Whereabouts;
use crate::fiber::prefetch;
use crate::sched::queue::run_queue::Item;
use crate::sched::queue::timers::{STRIDE, Timers};
use crate::sys::{cache, time::Time};
use std::ops::Deref;
use std::ptr::NonNull;

/// The right to run a goroutine next. There is at most one, so a goroutine cannot be queued twice.
#[must_use]
pub struct Runnable(NonNull<Task>);

// SAFETY: the closure is `Send`, and a started goroutine has its own stack and thread-locals.
unsafe impl Send for Runnable {}

impl Runnable {
    /// # Safety
    /// The goroutine has no other `Runnable` and is in no wait. Either it has just begun, or it is the caller and
    /// switches away next.
    #[inline(always)]
    pub unsafe fn new(task: &Task) -> Self {
        Self(task.into())
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> NonNull<Task> {
        self.0
    }
}

impl Deref for Runnable {
    type Target = Task;

    #[inline(always)]
    fn deref(&self) -> &Task {
        // SAFETY: a goroutine holds a reference until it ends, which it cannot do without running.
        unsafe { self.0.as_ref() }
    }
}

impl Item for Runnable {
    #[inline(always)]
    fn into_raw(self) -> NonNull<()> {
        self.0.cast()
    }

    #[inline(always)]
    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }

    #[inline(always)]
    fn hint(&self) -> Option<u64> {
        prefetch::is_worthwhile().then(|| Whereabouts::of(self).stack())
    }
}

/// Whoever has ended a task's wait holds this, and must wake the task. Until then the task and its stack stay put.
#[must_use]
pub struct Wakeup(NonNull<Task>);

// SAFETY: any thread may wake a task.
unsafe impl Send for Wakeup {}

impl Task {
    /// Tries to end the task's wait.
    #[inline(always)]
    pub fn try_wake(&self, outcome: Outcome) -> Option<Wakeup> {
        self.wakeup_if(self.wait_state.try_wake(outcome))
    }

    /// Gives the task the token that `park` waits for.
    pub fn give_token(&self) -> Option<Wakeup> {
        self.wakeup_if(self.wait_state.unpark())
    }

    /// Asks a sliced task for a slice.
    #[inline]
    pub fn request_slice(&self) -> Option<Wakeup> {
        self.wakeup_if(self.wait_state.request_slice())
    }

    /// Tells a sliced task that nobody will ask it for a slice again.
    pub fn abandon(&self) -> Option<Wakeup> {
        self.wakeup_if(self.wait_state.abandon())
    }

    pub fn wake_for_kill(&self) -> Option<Wakeup> {
        self.wakeup_if(!self.has_ended() && self.wait_state.kill())
    }

    /// The same as `wake_for_kill` for each task, with one heavy barrier for all.
    pub fn wake_each_for_kill<T: Deref<Target = Self>>(tasks: &[T]) -> impl Iterator<Item = Wakeup> {
        tasks.iter().for_each(|task| task.wait_state.mark_killed());
        crate::sys::barrier::heavy();
        tasks.iter().filter_map(|task| task.wakeup_if(task.wait_state.try_wake_for_kill()))
    }

    #[inline(always)]
    fn wakeup_if(&self, has_ended_wait: bool) -> Option<Wakeup> {
        has_ended_wait.then(|| Wakeup(self.into()))
    }
}

impl Wakeup {
    #[inline(always)]
    pub fn task(&self) -> &Task {
        // SAFETY: the task does not go on before it is woken, which takes `self`.
        unsafe { self.0.as_ref() }
    }

    /// Returns a goroutine, for the caller to queue. A plain thread or a proxy is woken here and now.
    #[inline(always)]
    pub fn into_runnable(self) -> Option<Runnable> {
        if !self.task().is_thread() {
            return Some(Runnable(self.0));
        }
        // SAFETY: the caller has ended this wait, and does not touch the task again.
        unsafe { Task::wake_thread(self.0) };
        None
    }
}

/// The task whose wait a timer ends.
#[derive(Clone, Copy)]
pub struct Alarm(NonNull<Task>);

// SAFETY: a task is `Sync`.
unsafe impl Sync for Alarm {}

impl Alarm {
    /// # Safety
    /// The task lasts for as long as the alarm is used, or is in a heap of timers.
    pub unsafe fn new(task: NonNull<Task>) -> Self {
        Self(task)
    }

    pub fn task(&self) -> &Task {
        // SAFETY: the promise that was made to `new`.
        unsafe { self.0.as_ref() }
    }
}

impl Timers<Alarm> {
    /// Ends the waits whose time has come, earliest first.
    pub fn time_out(&self, now: Time) -> impl Iterator<Item = Wakeup> {
        let fire = move |count: usize| {
            // Many callers want only the first.
            if count % STRIDE == 1 && prefetch::is_worthwhile() {
                self.look_ahead(now, &mut [(); STRIDE], |alarm| cache::prefetch(alarm.0.addr().get()));
            }
            self.expire(now, |alarm| alarm.task().try_wake(Outcome::TIMED_OUT))
        };
        (0..).map_while(fire).flatten()
    }
}
