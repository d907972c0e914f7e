//! A P's queue: a ring that its owner fills and anyone drains, and the `runnext` slot in front of it.
//!
//! - Only the owner writes `tail` and the slots, and only slots outside `head..tail`.
//! - A consumer copies slots out and then commits by a compare-and-swap on `head`. If the owner has meanwhile reused
//!   a slot, `head` has moved, the swap fails and the copies, which are plain addresses, are forgotten.
//! - Indices wrap at the width of a word, so a thief would have to sleep through 2^64 goroutines to be fooled.
//! - Only the owner fills `runnext`; anyone empties it by a swap.

use crate::sys::sync::{AtomicPtr, AtomicUsize, Ordering::*, RING_SLOTS};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

const HALF: usize = RING_SLOTS / 2;

/// A unique handle that fits in a pointer.
pub trait Item: Send {
    fn into_raw(self) -> NonNull<()>;

    /// # Safety
    /// Called once for each `into_raw`.
    unsafe fn from_raw(raw: NonNull<()>) -> Self;
}

/// What a full ring sheds, oldest first. It belongs in the global queue.
pub type Overflow<T> = Vec<T>;

#[repr(C)]
pub struct RunQueue<T> {
    head: AtomicUsize,
    tail: AtomicUsize,
    next: AtomicPtr<()>,
    slots: [AtomicPtr<()>; RING_SLOTS],
    items: PhantomData<fn(T) -> T>,
}

impl<T: Item> RunQueue<T> {
    pub fn new() -> Self {
        // Just short of wrapping, so that every program tests it.
        let start = usize::MAX - 1;
        Self {
            head: AtomicUsize::new(start),
            tail: AtomicUsize::new(start),
            next: AtomicPtr::new(null_mut()),
            slots: std::array::from_fn(|_| AtomicPtr::new(null_mut())),
            items: PhantomData,
        }
    }

    /// # Safety
    /// There is one owner at a time, and each happens after the last.
    #[inline(always)]
    pub unsafe fn owner(&self) -> Owner<'_, T> {
        Owner(self)
    }

    /// The ring's length at about this moment.
    #[inline]
    pub fn len(&self) -> usize {
        // In this order the head cannot be ahead of the tail.
        let head = self.head.load(Acquire);
        self.tail.load(Acquire).wrapping_sub(head).min(RING_SLOTS)
    }

    /// `runnext` too.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && !self.has_next()
    }

    /// A mark for `has_older_than`.
    pub fn mark(&self) -> usize {
        self.tail.load(Relaxed)
    }

    /// Whether something that was in the ring at the mark still is.
    pub fn has_older_than(&self, mark: usize) -> bool {
        (1..=RING_SLOTS).contains(&mark.wrapping_sub(self.head.load(Relaxed)))
    }

    #[inline]
    pub fn has_next(&self) -> bool {
        !self.next.load(Relaxed).is_null()
    }

    #[inline]
    pub fn take_next(&self) -> Option<T> {
        if !self.has_next() {
            return None;
        }
        // SAFETY: the swap takes the item out, and acquires it from `push_next`.
        NonNull::new(self.next.swap(null_mut(), Acquire)).map(|raw| unsafe { T::from_raw(raw) })
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> &AtomicPtr<()> {
        &self.slots[index % RING_SLOTS]
    }

    /// Releases the reads of the slots to the owner's `room`, which acquires `head` before it overwrites them, and
    /// passes on the `tail` that was seen, so that whoever sees this head sees no tail behind it.
    #[inline(always)]
    fn commit(&self, head: usize, count: usize) -> bool {
        self.head.compare_exchange(head, head.wrapping_add(count), Release, Relaxed).is_ok()
    }
}

/// # Safety
/// `raw` was in a slot that the caller has committed.
#[inline(always)]
unsafe fn item<T: Item>(raw: *mut ()) -> T {
    // SAFETY: slots between head and tail hold `into_raw`'s results, and one commit wins each.
    unsafe { T::from_raw(NonNull::new_unchecked(raw)) }
}

/// The right to fill a queue.
pub struct Owner<'a, T>(&'a RunQueue<T>);

impl<T: Item> Owner<'_, T> {
    /// How many can be pushed without overflow.
    #[inline(always)]
    pub fn room(&self) -> usize {
        RING_SLOTS - self.0.tail.load(Relaxed).wrapping_sub(self.0.head.load(Acquire))
    }

    #[inline(always)]
    #[must_use]
    pub fn push(&mut self, item: T) -> Option<Overflow<T>> {
        if self.room() == 0 {
            return self.shed(item);
        }
        let tail = self.0.tail.load(Relaxed);
        self.0.slot(tail).store(item.into_raw().as_ptr(), Relaxed);
        self.0.tail.store(tail.wrapping_add(1), Release);
        None
    }

    #[cold]
    fn shed(&mut self, newcomer: T) -> Option<Overflow<T>> {
        let head = self.0.tail.load(Relaxed).wrapping_sub(RING_SLOTS);
        if !self.0.commit(head, HALF) {
            // A thief has made room.
            return self.push(newcomer);
        }
        // SAFETY: they are committed, and only this owner could overwrite them.
        let oldest = (0..HALF).map(|index| unsafe { item(self.0.slot(head.wrapping_add(index)).load(Relaxed)) });
        Some(oldest.chain([newcomer]).collect())
    }

    /// Pushes as many of `items` as fit, and leaves the rest in the iterator.
    pub fn fill(&mut self, items: &mut impl Iterator<Item = T>) {
        let mut tail = self.0.tail.load(Relaxed);
        for item in items.take(self.room()) {
            self.0.slot(tail).store(item.into_raw().as_ptr(), Relaxed);
            tail = tail.wrapping_add(1);
        }
        self.0.tail.store(tail, Release);
    }

    /// Returns the slot's former occupant.
    #[inline(always)]
    #[must_use]
    pub fn push_next(&mut self, item: T) -> Option<T> {
        let raw = item.into_raw().as_ptr();
        if !self.0.has_next() {
            self.0.next.store(raw, Release);
            return None;
        }
        // SAFETY: the swap takes the item out, and an owner put it there.
        NonNull::new(self.0.next.swap(raw, Release)).map(|raw| unsafe { T::from_raw(raw) })
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        loop {
            let head = self.0.head.load(Relaxed);
            if head == self.0.tail.load(Relaxed) {
                return None;
            }
            let raw = self.0.slot(head).load(Relaxed);
            if self.0.commit(head, 1) {
                // SAFETY: just committed.
                return Some(unsafe { item(raw) });
            }
        }
    }

    /// Takes the older half of `victim`'s ring, rounded up. Returns the oldest, and queues the others here.
    pub fn steal_half(&mut self, victim: &RunQueue<T>) -> Option<T> {
        let tail = self.0.tail.load(Relaxed);
        let most = self.room() + 1;
        loop {
            let head = victim.head.load(Acquire);
            // Acquires the slots from the owner's store.
            let count = victim.tail.load(Acquire).wrapping_sub(head).div_ceil(2);
            if count == 0 {
                return None;
            }
            // More than half means that the head was stale, and then the commit fails.
            let count = count.min(HALF).min(most);
            let oldest = victim.slot(head).load(Relaxed);
            for index in 1..count {
                let raw = victim.slot(head.wrapping_add(index)).load(Relaxed);
                self.0.slot(tail.wrapping_add(index - 1)).store(raw, Relaxed);
            }
            if victim.commit(head, count) {
                self.0.tail.store(tail.wrapping_add(count - 1), Release);
                // SAFETY: just committed.
                return Some(unsafe { item(oldest) });
            }
        }
    }
}
