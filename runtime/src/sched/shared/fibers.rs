//! Fibers between goroutines: a cache for each busy P, over a pool for each runtime.
//!
//! The pool grows as far as a burst takes it. The monitor then retires those that a whole period has not needed,
//! down to a small reserve, and returns the deep part of the reserve's stacks.

use crate::fiber::{Entry, Fiber, StackSize};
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
pub struct Spare(NonNull<Fiber>);

impl Spare {
    /// # Safety
    /// The caller is the fiber, which is from this runtime's pool. It switches away next, from its entry function.
    #[inline(always)]
    pub unsafe fn new(fiber: NonNull<Fiber>) -> Self {
        Self(fiber)
    }

    /// The caller then has the right to resume the fiber.
    #[inline(always)]
    pub fn into_fiber(self) -> NonNull<Fiber> {
        self.0
    }
}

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
    by_size: Mutex<BTreeMap<StackSize, SpareList>>,
    /// Those that must not be used again.
    discarded: Mutex<Vec<Spare>>,
    /// Those that have been made and not retired, wherever they are.
    count: AtomicUsize,
    /// The sizes of their stacks.
    bytes: AtomicUsize,
}

#[derive(Default)]
struct SpareList {
    /// The latest is last, and is taken first.
    spares: Vec<Spare>,
    /// How many at the front nobody has taken since the last sweep.
    untouched: usize,
}

impl FiberPool {
    /// Takes a fiber, or makes one, and moves some more to `cache`.
    pub fn take(&self, size: StackSize, entry: Entry, cache: Option<&mut FiberCache>) -> io::Result<Spare> {
        if let Some(list) = self.by_size.lock().get_mut(&size)
            && let Some(spare) = list.spares.pop()
        {
            if let Some(cache) = cache {
                cache.0.extend(list.spares.drain(list.spares.len().saturating_sub(BATCH)..));
            }
            list.untouched = list.untouched.min(list.spares.len());
            return Ok(spare);
        }
        // The more there are, the likelier it is that a burst is under way.
        let most = if cache.is_some() { BATCH.min(1 + self.count() / 8) } else { 1 };
        let mut made = Fiber::create(size, entry, most)?;
        self.count.fetch_add(made.len(), SeqCst);
        self.bytes.fetch_add(made.len() * size.bytes(), SeqCst);
        let spare = made.pop().expect("at least one is made");
        if let Some(cache) = cache {
            cache.0.extend(made.into_iter().map(Spare));
        }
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
        if !self.by_size.lock().contains_key(&size) {
            size.try_mapping()?;
            self.by_size.lock().entry(size).or_default();
        }
        Ok(())
    }

    pub fn give(&self, spares: impl IntoIterator<Item = Spare>) {
        let mut by_size = self.by_size.lock();
        spares.into_iter().for_each(|spare| by_size.entry(spare.stack_size()).or_default().spares.push(spare));
    }

    pub fn discard(&self, spares: impl IntoIterator<Item = Spare>) {
        self.discarded.lock().extend(spares);
    }

    pub fn has_surplus(&self) -> bool {
        !self.discarded.lock().is_empty() || self.by_size.lock().values().any(|list| list.spares.len() > RESERVE)
    }

    /// Takes out those that have not been needed since the last call.
    pub fn take_surplus(&self) -> Vec<Spare> {
        let mut surplus = std::mem::take(&mut *self.discarded.lock());
        for list in self.by_size.lock().values_mut() {
            surplus.extend(list.spares.drain(..list.untouched.min(list.spares.len().saturating_sub(RESERVE))));
            list.untouched = list.spares.len();
            list.spares.shrink_to(2 * list.untouched);
        }
        surplus
    }

    pub fn trim_reserve(&self) {
        self.by_size.lock().values().for_each(|list| trim(&list.spares[list.spares.len().saturating_sub(RESERVE)..]));
    }

    pub fn take_all(&self) -> Vec<Spare> {
        let mut all = std::mem::take(&mut *self.discarded.lock());
        all.extend(std::mem::take(&mut *self.by_size.lock()).into_values().flat_map(|list| list.spares));
        all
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
