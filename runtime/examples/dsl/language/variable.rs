//! A variable that several goroutines can reach: a global, or a local that a closure has captured.

use super::value::{Value, lock};
use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

/// Most are set once, as functions are. Reading such a one writes nothing, so every core keeps it in its cache.
#[derive(Default)]
pub struct Variable {
    first: OnceLock<Value>,
    /// Its release and acquire publish `latest`.
    is_reassigned: AtomicBool,
    latest: Mutex<Option<Value>>,
}

impl Variable {
    pub fn new(value: Option<Value>) -> Self {
        Self { first: value.map_or_else(OnceLock::new, OnceLock::from), ..Self::default() }
    }

    /// `None` until it has been set.
    pub fn get(&self) -> Option<Cow<'_, Value>> {
        if self.is_reassigned.load(Ordering::Acquire) {
            lock(&self.latest).clone().map(Cow::Owned)
        } else {
            self.first.get().map(Cow::Borrowed)
        }
    }

    pub fn set(&self, value: Value) {
        if let Err(value) = self.first.set(value) {
            let _dropped_after_unlocking = lock(&self.latest).replace(value);
            self.is_reassigned.store(true, Ordering::Release);
        }
    }

    pub fn into_values(self) -> impl Iterator<Item = Value> {
        let latest = lock(&self.latest).take();
        self.first.into_inner().into_iter().chain(latest)
    }
}
