//! A P's queue: a ring that its owner fills and anyone drains, and the `runnext` slot in front of it.
//!
//! - Only the owner writes `tail` and the slots, and only slots outside `head..tail`.
//! - A consumer copies slots out and then commits by a compare-and-swap on `head`. If the owner has meanwhile reused
//!   a slot, `head` has moved, the swap fails and the copies, which are plain addresses, are forgotten.
//! - The owner may also take the newest item back. It steps `tail` back, and then changes the upper half of `head`,
//!   which is no part of the index. A thief that counted on the old tail has either committed by then, which the owner
//!   sees, or fails to. If it has taken that very item, the tail is behind the head for a moment: the ring is empty.
//! - A thief would have to sleep through 2^32 of those, or 2^64 other goroutines, to be fooled.

use super::next_slot::NextSlot;
use crate::sys::sync::{AtomicPtr, AtomicU64, Ordering::*, RING_SLOTS};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic;

const HALF: usize = RING_SLOTS / 2;
const POP_BACK: u64 = 1 << 32;

/// How far the second index is ahead of the first, if it is.
#[inline(always)]
fn distance(from: u64, to: u64) -> usize {
    (to.wrapping_sub(from) as i32).max(0) as usize
}

#[inline(always)]
fn advance(index: u64, count: usize) -> u64 {
    index.wrapping_add(count as u64)
}

/// A unique handle that fits in a pointer.
pub trait Item: Send {
    fn into_raw(self) -> NonNull<()>;

    /// # Safety
    /// Called once for each `into_raw`.
    unsafe fn from_raw(raw: NonNull<()>) -> Self;

    /// A word to keep beside the item, for [`RunQueue::hints`].
    fn hint(&self) -> Option<u64> {
        None
    }
}

/// What overflows from a full ring, oldest first. It belongs in the global queue.
pub type Overflow<T> = Vec<T>;

#[repr(C)]
pub struct RunQueue<T> {
    head: AtomicU64,
    tail: AtomicU64,
    next: NextSlot,
    slots: [AtomicPtr<()>; RING_SLOTS],
    /// By slot. Nothing depends on their being right, so loom need not see them.
    hints: [atomic::AtomicU64; RING_SLOTS],
    items: PhantomData<fn(T) -> T>,
}

impl<T: Item> RunQueue<T> {
    pub fn new() -> Self {
        // Just short of wrapping, so that every program tests it.
        let start = u64::MAX - 1;
        Self {
            head: AtomicU64::new(start),
            tail: AtomicU64::new(start),
            next: NextSlot::default(),
            slots: std::array::from_fn(|_| AtomicPtr::new(null_mut())),
            hints: std::array::from_fn(|_| 0.into()),
            items: PhantomData,
        }
    }

    /// # Safety
    /// There is one owner at a time, and each happens after the last.
    #[inline(always)]
    pub unsafe fn owner(&self) -> Owner<'_, T> {
        Owner(self)
    }

    pub fn owner_mut(&mut self) -> Owner<'_, T> {
        Owner(self)
    }

    /// The ring's length at about this moment.
    #[inline]
    pub fn len(&self) -> usize {
        // In this order a ring that is never empty does not seem so.
        let head = self.head.load(Acquire);
        distance(head, self.tail.load(Acquire)).min(RING_SLOTS)
    }

    #[inline]
    pub fn is_ring_empty(&self) -> bool {
        distance(self.head.load(Acquire), self.tail.load(Acquire)) == 0
    }

    /// `runnext` too.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.is_ring_empty() && !self.has_next()
    }

    /// A mark for `has_older_than`.
    pub fn mark(&self) -> u64 {
        self.tail.load(Relaxed)
    }

    /// Whether something that was in the ring at the mark still is, or has been taken back and replaced.
    pub fn has_older_than(&self, mark: u64) -> bool {
        (1..=RING_SLOTS).contains(&distance(self.head.load(Relaxed), mark)) && !self.is_ring_empty()
    }

    #[inline]
    pub fn has_next(&self) -> bool {
        self.next.is_full()
    }

    /// See [`NextSlot::address`].
    pub fn next_address(&self) -> usize {
        self.next.address()
    }

    pub fn steal_next(&self) -> Option<T> {
        // SAFETY: the slot gives each item to one taker.
        self.next.steal().map(|raw| unsafe { T::from_raw(raw) })
    }

    /// The address and the hint of the items at these places from the front. Any of them may have been taken meanwhile.
    #[inline(always)]
    pub fn hints(&self, places: Range<usize>) -> impl ExactSizeIterator<Item = (usize, u64)> {
        let head = self.head.load(Relaxed);
        let indices = (places.start..places.end.min(self.len())).map(move |place| advance(head, place));
        indices.map(|index| (self.slot(index).load(Relaxed).addr(), self.hint(index).load(Relaxed)))
    }

    #[inline(always)]
    fn hint(&self, index: u64) -> &atomic::AtomicU64 {
        &self.hints[index as usize % RING_SLOTS]
    }

    /// For the owner.
    #[inline(always)]
    fn put(&self, index: u64, item: T) {
        if let Some(hint) = item.hint() {
            self.hint(index).store(hint, Relaxed);
        }
        self.slot(index).store(item.into_raw().as_ptr(), Relaxed);
    }

    #[inline(always)]
    fn slot(&self, index: u64) -> &AtomicPtr<()> {
        &self.slots[index as usize % RING_SLOTS]
    }

    /// Releases the reads of the slots to the owner's `room`, which acquires `head` before it overwrites them.
    #[inline(always)]
    fn commit(&self, head: u64, count: usize) -> bool {
        self.head.compare_exchange(head, advance(head, count), Release, Relaxed).is_ok()
    }
}

/// # Safety
/// `raw` was in a slot that the caller has committed or taken back.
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
        RING_SLOTS - distance(self.0.head.load(Acquire), self.0.tail.load(Relaxed))
    }

    #[inline(always)]
    #[must_use]
    pub fn push(&mut self, item: T) -> Option<Overflow<T>> {
        if self.room() == 0 {
            return self.push_overflow(item);
        }
        let tail = self.0.tail.load(Relaxed);
        self.0.put(tail, item);
        self.0.tail.store(advance(tail, 1), Release);
        None
    }

    #[cold]
    fn push_overflow(&mut self, newcomer: T) -> Option<Overflow<T>> {
        let head = self.0.head.load(Relaxed);
        if distance(head, self.0.tail.load(Relaxed)) < RING_SLOTS || !self.0.commit(head, HALF) {
            // A thief has made room.
            return self.push(newcomer);
        }
        // SAFETY: they are committed, and only this owner could overwrite them.
        let oldest = (0..HALF).map(|index| unsafe { item(self.0.slot(advance(head, index)).load(Relaxed)) });
        Some(oldest.chain([newcomer]).collect())
    }

    /// Pushes as many of `items` as fit, and leaves the rest in the iterator.
    pub fn fill(&mut self, items: &mut impl Iterator<Item = T>) {
        let mut tail = self.0.tail.load(Relaxed);
        for item in items.take(self.room()) {
            self.0.put(tail, item);
            tail = advance(tail, 1);
        }
        self.0.tail.store(tail, Release);
    }

    /// Returns the slot's former occupant.
    #[inline(always)]
    #[must_use]
    pub fn push_next(&mut self, item: T) -> Option<T> {
        // SAFETY: the slot gives each item to one taker.
        self.0.next.replace(item.into_raw().as_ptr()).map(|raw| unsafe { T::from_raw(raw) })
    }

    #[inline(always)]
    pub fn take_next(&mut self) -> Option<T> {
        // SAFETY: the slot gives each item to one taker.
        self.0.next.replace(null_mut()).map(|raw| unsafe { T::from_raw(raw) })
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        loop {
            let head = self.0.head.load(Relaxed);
            if distance(head, self.0.tail.load(Relaxed)) == 0 {
                return None;
            }
            let raw = self.0.slot(head).load(Relaxed);
            if self.0.commit(head, 1) {
                // SAFETY: just committed.
                return Some(unsafe { item(raw) });
            }
        }
    }

    /// Takes back the newest in the ring, if that is `wanted`.
    #[inline(always)]
    pub fn pop_back_if(&mut self, wanted: *const ()) -> Option<T> {
        let tail = self.0.tail.load(Relaxed);
        let last = tail.wrapping_sub(1);
        let newest = self.0.slot(last).load(Relaxed);
        if self.room() == RING_SLOTS || !std::ptr::eq(newest, wanted) {
            return None;
        }
        // Whoever sees this tail must see the slots before it, and whoever sees the next head must see this tail.
        self.0.tail.store(last, Release);
        if distance(self.0.head.fetch_add(POP_BACK, Release), tail) == 0 {
            self.0.tail.store(tail, Relaxed);
            return None;
        }
        // SAFETY: nobody has committed it, and now nobody can.
        Some(unsafe { item(newest) })
    }

    /// Takes the older half of `victim`'s ring, rounded up. Returns the oldest, and queues the others here.
    pub fn steal_half(&mut self, victim: &RunQueue<T>) -> Option<T> {
        let tail = self.0.tail.load(Relaxed);
        let most = self.room() + 1;
        loop {
            let head = victim.head.load(Acquire);
            // Acquires the slots from the owner's store.
            let count = distance(head, victim.tail.load(Acquire)).div_ceil(2);
            if count == 0 {
                return None;
            }
            // More than half means that the head was stale, and then the commit fails.
            let count = count.min(HALF).min(most);
            let oldest = victim.slot(head).load(Relaxed);
            for index in 1..count {
                let raw = victim.slot(advance(head, index)).load(Relaxed);
                self.0.slot(advance(tail, index - 1)).store(raw, Relaxed);
                let hint = victim.hint(advance(head, index)).load(Relaxed);
                self.0.hint(advance(tail, index - 1)).store(hint, Relaxed);
            }
            if victim.commit(head, count) {
                self.0.tail.store(advance(tail, count - 1), Release);
                // SAFETY: just committed.
                return Some(unsafe { item(oldest) });
            }
        }
    }
}
