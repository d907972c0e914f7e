//! Fibers between goroutines: a cache for each busy P, over a pool for each runtime.
//!
//! The pool grows as far as a burst takes it. The monitor then retires those that a whole period has not needed,
//! down to a small reserve, and returns the deep part of the reserve's stacks.

use super::running;
use crate::fiber::{Fiber, StackSize};
use crate::sys::sync::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// How many fibers move between a cache and the pool at once.
const BATCH: usize = 32;
/// How many of each size are never retired.
const RESERVE: usize = 32;

/// A fiber that has no goroutine. It may not have finished switching away yet.
pub struct Spare(pub(super) NonNull<Fiber>);

// SAFETY: a fiber has its own stack and thread-locals, and this handle is unique.
unsafe impl Send for Spare {}

impl Deref for Spare {
    type Target = Fiber;

    #[inline(always)]
    fn deref(&self) -> &Fiber {
        // SAFETY: only `retire` frees a fiber, and it takes the handle.
        unsafe { self.0.as_ref() }
    }
}

fn trim(spares: &[Spare]) {
    // SAFETY: they stay spare while they are borrowed.
    spares.iter().filter(|spare| spare.is_suspended()).for_each(|spare| unsafe { spare.trim() });
}

#[derive(Default)]
pub struct FiberPool {
    shelves: Mutex<BTreeMap<StackSize, Shelf>>,
    /// Those that have been made and not retired, wherever they are.
    count: AtomicUsize,
    /// The sizes of their stacks.
    bytes: AtomicUsize,
}

#[derive(Default)]
struct Shelf {
    /// The latest is last, and is taken first.
    spares: Vec<Spare>,
    /// How many at the front nobody has taken since the last sweep.
    untouched: usize,
}

impl FiberPool {
    /// Takes a fiber, or makes one, and moves some more to `cache`.
    pub fn take(&self, size: StackSize, cache: Option<&mut FiberCache>) -> io::Result<Spare> {
        if let Some(shelf) = self.shelves.lock().get_mut(&size)
            && let Some(spare) = shelf.spares.pop()
        {
            if let Some(cache) = cache {
                cache.0.extend(shelf.spares.drain(shelf.spares.len().saturating_sub(BATCH)..));
            }
            shelf.untouched = shelf.untouched.min(shelf.spares.len());
            return Ok(spare);
        }
        // The more there are, the likelier it is that a burst is under way.
        let most = if cache.is_some() { BATCH.min(1 + self.count() / 8) } else { 1 };
        let mut made = Fiber::create(size, running::fiber_main, most)?;
        self.count.fetch_add(made.len(), SeqCst);
        self.bytes.fetch_add(made.len() * size.bytes(), SeqCst);
        let spare = made.pop().expect("at least one is made");
        cache.into_iter().for_each(|cache| cache.0.extend(made.drain(..).map(Spare)));
        Ok(Spare(spare))
    }

    /// Runs user code, so the caller must be a plain thread that nothing waits for.
    pub fn retire(&self, spares: Vec<Spare>) {
        let fibers = spares.into_iter().map(|spare| {
            self.bytes.fetch_sub(spare.stack_size().bytes(), SeqCst);
            self.count.fetch_sub(1, SeqCst);
            spare.0
        });
        // SAFETY: a spare fiber is in its entry function's own frames.
        unsafe { Fiber::retire(fibers) }
    }

    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }

    /// How many OS threads its fibers are. Never too many.
    pub fn threads(&self) -> usize {
        if Fiber::is_a_thread() { self.count() } else { 0 }
    }

    /// Finds out whether a stack of this size can be had at all.
    pub fn try_size(&self, size: StackSize) -> io::Result<()> {
        if !self.shelves.lock().contains_key(&size) {
            size.try_mapping()?;
            self.shelves.lock().entry(size).or_default();
        }
        Ok(())
    }

    pub fn give(&self, spares: impl IntoIterator<Item = Spare>) {
        let mut shelves = self.shelves.lock();
        spares.into_iter().for_each(|spare| shelves.entry(spare.stack_size()).or_default().spares.push(spare));
    }

    pub fn has_surplus(&self) -> bool {
        self.shelves.lock().values().any(|shelf| shelf.spares.len() > RESERVE)
    }

    /// Takes out those that have not been needed since the last call.
    pub fn take_surplus(&self) -> Vec<Spare> {
        let mut surplus = Vec::new();
        for shelf in self.shelves.lock().values_mut() {
            surplus.extend(shelf.spares.drain(..shelf.untouched.min(shelf.spares.len().saturating_sub(RESERVE))));
            shelf.untouched = shelf.spares.len();
            shelf.spares.shrink_to(2 * shelf.untouched);
        }
        surplus
    }

    pub fn trim_reserve(&self) {
        self.shelves
            .lock()
            .values()
            .for_each(|shelf| trim(&shelf.spares[shelf.spares.len().saturating_sub(RESERVE)..]));
    }

    pub fn take_all(&self) -> Vec<Spare> {
        std::mem::take(&mut *self.shelves.lock()).into_values().flat_map(|shelf| shelf.spares).collect()
    }
}

/// Fibers of the runtime's default size. Empty while its P is idle.
#[derive(Default)]
pub struct FiberCache(Vec<Spare>);

impl FiberCache {
    #[inline(always)]
    pub fn take(&mut self) -> Option<Spare> {
        self.0.pop_if(|spare| spare.is_suspended())
    }

    #[inline(always)]
    pub fn put(&mut self, spare: Spare, pool: &FiberPool) {
        if self.0.len() >= 2 * BATCH {
            self.spill(BATCH, pool);
        }
        self.0.push(spare);
    }

    #[cold]
    fn spill(&mut self, count: usize, pool: &FiberPool) {
        pool.give(self.0.drain(..count));
    }

    pub fn flush(&mut self, pool: &FiberPool) {
        if !self.0.is_empty() {
            self.spill(self.0.len(), pool);
        }
    }

    pub fn trim(&self) {
        trim(&self.0);
    }
}
