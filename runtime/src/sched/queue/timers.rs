//! A P's timers: a four-ary heap under a lock, so that any thread can cancel one or run those that are due.
//!
//! Each timer knows its place in the heap and is removed when it is cancelled. A timeout that does not fire therefore
//! leaves nothing behind, and the heap never points at a waiter that has gone.

use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicU64, Ordering::Relaxed};
use crate::sys::time::Time;
use std::cell::Cell;
use std::ptr::NonNull;

const ARITY: usize = 4;
const NOWHERE: usize = usize::MAX;

pub struct Timer<T> {
    /// Under the heap's lock.
    place: Cell<usize>,
    pub target: T,
}

impl<T> Timer<T> {
    pub fn new(target: T) -> Self {
        Self { place: Cell::new(NOWHERE), target }
    }
}

pub struct Timers<T> {
    /// The top's time, for those who only look. Written under the lock.
    earliest: AtomicU64,
    heap: SpinLock<Heap<T>>,
}

struct Heap<T>(Vec<(Time, NonNull<Timer<T>>)>);

// SAFETY: the timers are reached only under the lock, and their targets only by shared reference.
unsafe impl<T: Sync> Send for Heap<T> {}

impl<T> Timers<T> {
    pub fn new() -> Self {
        Self { earliest: AtomicU64::new(Time::NEVER.0), heap: SpinLock::new(Heap(Vec::new())) }
    }

    #[inline]
    pub fn earliest(&self) -> Time {
        Time(self.earliest.load(Relaxed))
    }

    /// # Safety
    /// The timer is in no heap, and stays where it is until `remove` has returned, or `expire` has shown it to its
    /// callback and that has returned.
    #[inline]
    pub unsafe fn insert(&self, when: Time, timer: &Timer<T>) {
        let mut heap = self.heap.lock();
        let last = heap.0.len();
        heap.0.push((when, NonNull::from(timer)));
        heap.settle(last);
        self.publish(&heap);
    }

    /// # Safety
    /// The timer is in this heap or in none.
    #[inline(never)]
    pub unsafe fn remove(&self, timer: &Timer<T>) {
        let mut heap = self.heap.lock();
        if timer.place.get() != NOWHERE {
            heap.remove(timer.place.get());
            self.publish(&heap);
        }
    }

    /// Removes the earliest timer if it is due, and calls `fire` on it under the lock.
    pub fn expire<R>(&self, now: Time, fire: impl FnOnce(&T) -> R) -> Option<R> {
        if self.earliest() > now {
            return None;
        }
        let mut heap = self.heap.lock();
        let &(_, timer) = heap.0.first().filter(|(when, _)| *when <= now)?;
        heap.remove(0);
        self.publish(&heap);
        // SAFETY: `insert`'s promise.
        Some(fire(unsafe { &timer.as_ref().target }))
    }

    #[inline]
    fn publish(&self, heap: &Heap<T>) {
        self.earliest.store(heap.0.first().map_or(Time::NEVER, |top| top.0).0, Relaxed);
    }
}

impl<T> Heap<T> {
    #[inline]
    fn remove(&mut self, place: usize) {
        let (_, timer) = self.0.swap_remove(place);
        // SAFETY: a timer in the heap is valid.
        unsafe { timer.as_ref() }.place.set(NOWHERE);
        if place < self.0.len() {
            self.settle(place);
        }
        if self.0.capacity() > 1024 && self.0.len() < self.0.capacity() / 4 {
            self.0.shrink_to(self.0.capacity() / 2);
        }
    }

    /// Moves the entry at `place` up or down to where it belongs.
    #[inline]
    fn settle(&mut self, mut place: usize) {
        let entry = self.0[place];
        while place > 0 && self.0[(place - 1) / ARITY].0 > entry.0 {
            self.put(place, self.0[(place - 1) / ARITY]);
            place = (place - 1) / ARITY;
        }
        loop {
            let children = place * ARITY + 1..(place * ARITY + 1 + ARITY).min(self.0.len());
            match children.min_by_key(|&child| self.0[child].0) {
                Some(child) if self.0[child].0 < entry.0 => {
                    self.put(place, self.0[child]);
                    place = child;
                }
                _ => return self.put(place, entry),
            }
        }
    }

    #[inline]
    fn put(&mut self, place: usize, entry: (Time, NonNull<Timer<T>>)) {
        self.0[place] = entry;
        // SAFETY: a timer in the heap is valid.
        unsafe { entry.1.as_ref() }.place.set(place);
    }
}
