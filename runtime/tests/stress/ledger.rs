//! Counts that must balance.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Every [`Token`] of a round.
#[derive(Default)]
pub struct Ledger(Mutex<Vec<Arc<Entry>>>);

pub struct Entry {
    made_at: &'static Location<'static>,
    uses: AtomicU32,
    is_dropped: AtomicBool,
}

/// A value that may be used once, and must be dropped once. It stands for a closure, a result or a message.
pub struct Token(Arc<Entry>);

impl Ledger {
    #[track_caller]
    pub fn token(&self) -> Token {
        let entry = Arc::new(Entry { made_at: Location::caller(), uses: 0.into(), is_dropped: false.into() });
        self.0.lock().unwrap().push(entry.clone());
        Token(entry)
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Where those that are still alive were made.
    pub fn undropped(&self) -> Vec<String> {
        let entries = self.0.lock().unwrap();
        entries.iter().filter(|entry| !entry.is_dropped()).map(|entry| entry.made_at.to_string()).collect()
    }
}

impl Entry {
    pub fn is_used(&self) -> bool {
        self.uses.load(Relaxed) > 0
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }
}

impl Token {
    pub fn entry(&self) -> Arc<Entry> {
        self.0.clone()
    }

    pub fn use_once(&self) {
        assert!(!self.0.is_dropped(), "a value from {} is used after its drop", self.0.made_at);
        assert_eq!(self.0.uses.fetch_add(1, Relaxed), 0, "a value from {} is used twice", self.0.made_at);
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        assert!(!self.0.is_dropped.swap(true, Relaxed), "a value from {} is dropped twice", self.0.made_at);
    }
}

/// Fails if two are inside at once.
#[derive(Default)]
pub struct Room(AtomicBool);

impl Room {
    #[track_caller]
    pub fn enter(&self) -> impl Drop {
        struct Inside<'a>(&'a AtomicBool);
        impl Drop for Inside<'_> {
            fn drop(&mut self) {
                self.0.store(false, Relaxed);
            }
        }
        assert!(!self.0.swap(true, Relaxed), "two are inside at once");
        Inside(&self.0)
    }
}
