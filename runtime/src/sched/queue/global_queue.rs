//! The global queue. It holds what overflows from a ring as one entry, so that an overflow and its refill cost one
//! contended operation each, and not 129.

use crate::sys::parking;
use crate::sys::sync::{Injector, Steal};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{option, vec};

/// The batches, and the number of items beyond the first of each batch, which only `len` reads.
pub struct GlobalQueue<T>(Injector<Batch<T>>, AtomicUsize);

/// Oldest first. Never empty in the queue.
pub enum Batch<T> {
    One(option::IntoIter<T>),
    Many(vec::IntoIter<T>),
}

impl<T> Batch<T> {
    pub fn one(item: T) -> Self {
        Self::One(Some(item).into_iter())
    }

    pub fn many(items: Vec<T>) -> Self {
        Self::Many(items.into_iter())
    }
}

impl<T> Iterator for Batch<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        match self {
            Self::One(item) => item.next(),
            Self::Many(items) => items.next(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::One(item) => item.size_hint(),
            Self::Many(items) => items.size_hint(),
        }
    }
}

impl<T> ExactSizeIterator for Batch<T> {}

impl<T> GlobalQueue<T> {
    pub fn new() -> Self {
        Self(Injector::new(), AtomicUsize::new(0))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len() + self.1.load(Relaxed)
    }

    pub fn push(&self, batch: Batch<T>) {
        if batch.len() > 1 {
            self.1.fetch_add(batch.len() - 1, Relaxed);
        }
        if batch.len() > 0 {
            parking::forbid(|| self.0.push(batch));
        }
    }

    pub fn pop(&self) -> Option<Batch<T>> {
        let batch = pop(&self.0)?;
        if batch.len() > 1 {
            self.1.fetch_sub(batch.len() - 1, Relaxed);
        }
        Some(batch)
    }
}

pub(super) fn pop<T>(queue: &Injector<T>) -> Option<T> {
    loop {
        match queue.steal() {
            Steal::Success(item) => return Some(item),
            Steal::Empty => return None,
            Steal::Retry => {}
        }
    }
}
