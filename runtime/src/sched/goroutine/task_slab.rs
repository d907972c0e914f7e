//! Where tasks come from: a cache for each P, over an arena that the whole process shares, since a handle may outlive
//! its runtime. The arena is also the only list of goroutines, so a spawn registers nothing.

use super::Task;
use crate::sys::arena::Arena;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many tasks move between a cache and the arena at once.
const BATCH: usize = 256;

pub static ARENA: Arena<Task> = Arena::new();

/// Ids that nothing else in the process has.
pub fn new_ids(count: u64) -> Range<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let first = NEXT.fetch_add(count, Relaxed);
    first..first + count
}

pub fn take_one() -> NonNull<Task> {
    let mut taken = None;
    ARENA.take(1, |task| taken = Some(task));
    taken.expect("the arena gives at least one")
}

/// A P's unused tasks and ids.
#[derive(Default)]
pub struct TaskCache {
    tasks: Vec<NonNull<Task>>,
    ids: Range<u64>,
}

impl TaskCache {
    #[inline(always)]
    pub fn new_id(&mut self) -> u64 {
        self.ids.next().unwrap_or_else(|| {
            self.ids = new_ids(1024);
            self.ids.next().expect("the range is new")
        })
    }

    #[inline(always)]
    pub fn take(&mut self) -> NonNull<Task> {
        self.tasks.pop().unwrap_or_else(|| self.refill())
    }

    #[cold]
    fn refill(&mut self) -> NonNull<Task> {
        ARENA.take(BATCH, |task| self.tasks.push(task));
        self.take()
    }

    /// # Safety
    /// The task is from the arena and has been cleared, and nobody uses it again.
    #[inline(always)]
    pub unsafe fn put(&mut self, task: NonNull<Task>) {
        if self.tasks.len() == 3 * BATCH {
            self.spill(BATCH);
        }
        self.tasks.push(task);
    }

    /// After a burst its tasks may lie in hundreds of slabs, and keep them all from being unmapped.
    pub fn flush(&mut self) {
        self.spill(self.tasks.len());
    }

    /// The same, once the result is dropped.
    pub fn take_tasks(&mut self) -> Self {
        Self { tasks: std::mem::take(&mut self.tasks), ids: 0..0 }
    }

    #[cold]
    fn spill(&mut self, count: usize) {
        // SAFETY: the cache owns its tasks, which are all from the arena.
        unsafe { ARENA.give(self.tasks.drain(..count)) }
    }
}

impl Drop for TaskCache {
    fn drop(&mut self) {
        self.flush();
    }
}
