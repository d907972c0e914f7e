//! crossbeam's `Injector`, ordering nothing but each item's push before its steal.

use super::sync::{AtomicUsize, Mutex, Ordering::Relaxed};
use std::collections::VecDeque;

pub struct Injector<T> {
    len: AtomicUsize,
    /// Changes in the same step as `len`, unseen by loom. An item's own lock carries its ordering.
    items: std::sync::Mutex<VecDeque<Mutex<Option<T>>>>,
}

pub enum Steal<T> {
    Empty,
    Success(T),
    Retry,
}

impl<T> Injector<T> {
    pub fn new() -> Self {
        Self { len: AtomicUsize::new(0), items: Default::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub fn push(&self, item: T) {
        let parcel = Mutex::new(None);
        *parcel.lock() = Some(item);
        self.len.fetch_add(1, Relaxed);
        self.items.lock().unwrap().push_back(parcel);
    }

    pub fn steal(&self) -> Steal<T> {
        let len = self.len.load(Relaxed);
        if len == 0 {
            return Steal::Empty;
        }
        if self.len.compare_exchange(len, len - 1, Relaxed, Relaxed).is_err() {
            return Steal::Retry;
        }
        let parcel = self.items.lock().unwrap().pop_front().unwrap();
        Steal::Success(parcel.lock().take().unwrap())
    }
}
