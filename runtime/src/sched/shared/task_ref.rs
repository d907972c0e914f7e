//! A counted reference to a task, and how the last one frees it.

use super::{ProcessorGuard, Scheduler, current};
use crate::sched::goroutine::Task;
use crate::sched::goroutine::task_slab::{self, ARENA};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

/// Dropping the last one uses the caller's P, so that must not happen under a [`ProcessorGuard`].
pub struct TaskRef(NonNull<Task>);

// SAFETY: a task is `Sync`, and any thread may free it.
unsafe impl Send for TaskRef {}
// SAFETY: a shared reference only lends the task, which is `Sync`.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    /// # Safety
    /// The caller owns a reference, and gives it up.
    #[inline(always)]
    pub unsafe fn from_raw(task: NonNull<Task>) -> Self {
        Self(task)
    }

    /// # Safety
    /// Someone holds a reference meanwhile.
    #[inline]
    pub unsafe fn acquire(task: &Task) -> Self {
        // SAFETY: the holder of that reference may add another.
        unsafe { task.join_state() }.acquire();
        Self(task.into())
    }

    #[inline(always)]
    pub fn into_raw(self) -> NonNull<Task> {
        ManuallyDrop::new(self).0
    }

    pub fn for_this_thread() -> Self {
        let task = task_slab::take_one();
        // SAFETY: the task is not in use, and begins with the one reference that is returned.
        unsafe { task.as_ref().begin_thread(task_slab::new_ids(1).start) };
        Self(task)
    }

    /// The same as dropping it, for a caller that may have a guard.
    #[inline(always)]
    pub fn release(self, guard: Option<&mut ProcessorGuard>) {
        let task = self.into_raw();
        // SAFETY: the caller's reference is given up. The goroutine and its handle each held one of their own until
        // they were done with the payload.
        unsafe {
            if task.as_ref().join_state().release() {
                Self::free(task, guard);
            }
        }
    }

    /// # Safety
    /// The caller has released the last reference, and the payload holds no closure or result.
    #[inline(always)]
    pub unsafe fn free(task: NonNull<Task>, guard: Option<&mut ProcessorGuard>) {
        // SAFETY: without references nobody uses the task again, and every counted task is from the arena.
        unsafe {
            task.as_ref().clear();
            match guard {
                Some(guard) => guard.local().tasks.put(task),
                None => ARENA.give([task]),
            }
        }
    }

    /// # Safety
    /// As for `free`.
    #[inline]
    pub unsafe fn free_unguarded(task: NonNull<Task>) {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::free(task, current::enter().as_mut()) }
    }
}

impl Deref for TaskRef {
    type Target = Task;

    #[inline(always)]
    fn deref(&self) -> &Task {
        // SAFETY: the reference keeps the task.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for TaskRef {
    fn clone(&self) -> Self {
        // SAFETY: `self` is a reference.
        unsafe { Self::acquire(self) }
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as in `release`.
        unsafe {
            if self.join_state().release() {
                Self::free_unguarded(self.0);
            }
        }
    }
}

impl Scheduler {
    /// The goroutines that have not ended, oldest first on each P.
    pub fn live(&self) -> Vec<TaskRef> {
        let mut all = Vec::new();
        ARENA.for_each(|task| {
            // SAFETY: `acquire_if_live` is for a caller without a reference, and gives it one if it succeeds.
            if unsafe { task.join_state() }.acquire_if_live() {
                all.push(TaskRef(task.into()));
            }
        });
        // Only now, since dropping a reference may need the arena.
        all.retain(|task| self.owns(task));
        all.sort_unstable_by_key(|task| task.id());
        all
    }
}
