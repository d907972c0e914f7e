//! Making a goroutine.
//!
//! Every spawn makes a task, even one that is refused: at the cap, in the child of a fork, or from outside during a
//! shutdown. That goroutine ends at once, on the caller, so its handle tells why as it would of any other.

use super::{check_preempt, ties};
use crate::fiber::StackSize;
use crate::sched::goroutine::{
    Body, Label, Packed, Payload, Runnable, SpawnError, Task, TaskFlags, TaskSettings, task_slab,
};
use crate::sched::policy::Arrival;
use crate::sched::queue::priority::Priority;
use crate::sched::shared::seams::{self, Crossing};
use crate::sched::shared::{ProcessorGuard, Scheduler, TaskRef, current};
use crate::sys::fork;
use std::io;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

pub struct SpawnOptions<'a> {
    pub site: Option<&'static Location<'static>>,
    pub body: Body,
    pub label: Label,
    pub stack_size: Option<StackSize>,
    pub priority: Priority,
    pub placement: Placement<'a>,
}

/// Where a new goroutine goes.
#[derive(Clone, Copy)]
pub enum Placement<'a> {
    Queued,
    /// It is a sliced task, which waits to be asked for its first slice.
    Resting,
    In(&'a dyn Place),
}

pub trait Place {
    /// This may be called under a processor guard, so it runs no user code.
    fn put(&self, unstarted: Runnable);
}

impl SpawnOptions<'_> {
    /// An ordinary child of the caller.
    #[inline(always)]
    pub fn new(site: &'static Location<'static>, body: Body, name: Option<String>) -> Self {
        let label = Label::new(current::goroutine().map(|parent| parent.id()), name);
        Self {
            site: Some(site),
            body,
            label,
            stack_size: None,
            priority: Priority::Normal,
            placement: Placement::Queued,
        }
    }
}

impl Scheduler {
    /// Returns the join handle's reference. It is an error, for a goroutine that has ended unstarted, if the
    /// scheduler has its most goroutines, or is shutting down and the caller is not one of its own.
    ///
    /// # Safety
    /// `options.body` expects an `F`, and what `F` borrows outlives the goroutine.
    #[inline(always)]
    pub unsafe fn spawn<F: Send>(&self, options: SpawnOptions, closure: F) -> Result<TaskRef, TaskRef> {
        let closure = Payload::pack(closure);
        // SAFETY: the worker and its guard are gone before `check_preempt`, which alone can switch.
        let own_worker = unsafe { current::worker() }.filter(|worker| std::ptr::eq(worker.scheduler(), self));
        let spawned = match own_worker.and_then(|worker| worker.enter()).filter(|_| self.count_against_cap()) {
            Some(mut guard) => {
                let (task, id) = (guard.local().tasks.take(), guard.local().tasks.new_id());
                let placement = options.placement;
                self.count(Some(&guard), |counts| &counts.spawned);
                // SAFETY: the task is from the cache, and the caller vouches for the body.
                let (handle, unstarted) = unsafe { self.begin(task, id, options, closure) };
                self.place(unstarted, placement, Some(&mut guard));
                Ok(handle)
            }
            // SAFETY: the task is from the arena, and the caller vouches for the body.
            None => unsafe { self.spawn_into(task_slab::take_one(), options, closure) },
        };
        check_preempt();
        spawned
    }

    /// The same as `spawn`, without the use of a P.
    ///
    /// # Safety
    /// As for `spawn`. The task is the caller's, is from the arena, and is not in use.
    #[inline(never)]
    pub unsafe fn spawn_into<F>(
        &self,
        task: NonNull<Task>,
        options: SpawnOptions,
        closure: Packed<F>,
    ) -> Result<TaskRef, TaskRef> {
        let (is_own, placement) = (self.runs_caller(), options.placement);
        if !is_own {
            seams::note_crossing(Crossing::Into(self));
        }
        self.count(None, |counts| &counts.spawned);
        let id = self.driver.as_ref().map_or_else(|| task_slab::new_ids(1).start, |driver| driver.new_id());
        // SAFETY: the caller's promise is the same.
        let (handle, mut unstarted) = unsafe { self.begin(task, id, options, closure) };
        if let Some(driver) = &self.driver {
            driver.note_spawn(&handle);
        }
        let error = match &self.cap {
            Some(cap) if !self.count_against_cap() => {
                unstarted.flags.set(TaskFlags::UNCOUNTED);
                let message = format!("the runtime has its limit of {} goroutines (max_goroutines)", cap.limit);
                SpawnError::Failed(Box::new(io::Error::new(io::ErrorKind::QuotaExceeded, message)))
            }
            _ if fork::is_child() => SpawnError::Failed(Box::new(fork::error("start a goroutine"))),
            _ if !is_own && self.phase.is_closing_after_count() => SpawnError::Killed,
            _ if is_own && matches!(placement, Placement::Queued) && ties::is_caller_confined() => {
                let Err((refused, error)) = self.start_confined(unstarted) else { return Ok(handle) };
                unstarted = refused;
                error
            }
            _ => {
                self.place(unstarted, placement, None);
                return Ok(handle);
            }
        };
        self.refuse(unstarted, error);
        Err(handle)
    }

    /// # Safety
    /// As for `spawn_into`.
    #[inline(always)]
    unsafe fn begin<F>(
        &self,
        task: NonNull<Task>,
        id: u64,
        options: SpawnOptions,
        closure: Packed<F>,
    ) -> (TaskRef, Runnable) {
        let SpawnOptions { site, body, label, stack_size, priority, .. } = options;
        let settings = TaskSettings { site, body, label, stack_size: stack_size.unwrap_or(self.stack_size), priority };
        // SAFETY: the task is the caller's and is not in use. `begin` counts a reference for the handle.
        unsafe {
            task.as_ref().payload.put(closure);
            task.as_ref().begin(NonNull::from(self).cast(), id, settings);
            (TaskRef::from_raw(task), Runnable::new(task.as_ref()))
        }
    }

    #[inline(always)]
    fn place(&self, unstarted: Runnable, placement: Placement, guard: Option<&mut ProcessorGuard>) {
        match (placement, guard) {
            (Placement::Queued, Some(guard)) => guard.make_ready(unstarted),
            (Placement::Queued, None) => self.enqueue(unstarted, Arrival::Spawned),
            (Placement::Resting, guard) => {
                unstarted.flags.set(TaskFlags::SLICED);
                self.rest(unstarted, guard);
            }
            (Placement::In(place), _) => place.put(unstarted),
        }
    }

    /// Returns `false`, and counts nothing, at the cap.
    #[inline(always)]
    fn count_against_cap(&self) -> bool {
        let Some(cap) = &self.cap else { return true };
        cap.count.fetch_update(Relaxed, Relaxed, |count| (count < cap.limit).then_some(count + 1)).is_ok()
    }
}
