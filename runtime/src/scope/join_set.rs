//! Taking results in the order in which they come.

use super::members::Members;
use crate::chan::{self, Receiver, Sender};
use crate::sched::NoKillGuard;
use crate::task::{self, Goroutine, JoinError, JoinHandle};
use slab::Slab;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

/// Goroutines whose results are taken as they finish: it is an iterator, which ends when none is left.
///
/// One from [`Scope::join_set`](super::Scope::join_set) lets them borrow. Dropping it detaches them.
///
/// ```
/// let mut lengths = gmp::JoinSet::new();
/// for word in ["one", "three", "eleven"] {
///     lengths.spawn(move || word.len());
/// }
/// assert_eq!(lengths.map(Result::unwrap).sum::<usize>(), 14);
/// ```
pub struct JoinSet<'scope, T> {
    /// Without a scope, `'scope` is `'static`.
    members: Option<&'scope Members>,
    handles: Slab<JoinHandle<T>>,
    finished: (Sender<usize>, Receiver<usize>),
    /// So that `'scope` cannot shrink.
    _invariant: PhantomData<&'scope mut &'scope ()>,
}

/// Tells the set that its goroutine is ending, in whatever way.
struct Notice(Sender<usize>, usize);

impl Drop for Notice {
    fn drop(&mut self) {
        // A goroutine that returns with a kill pending must still send this.
        let _no_kill = NoKillGuard::new();
        _ = self.0.try_send(self.1);
    }
}

impl<T> JoinSet<'static, T> {
    /// An empty set, for goroutines that borrow nothing.
    pub fn new() -> Self {
        Self::within(None)
    }
}

impl<'scope, T> JoinSet<'scope, T> {
    pub(super) fn within(members: Option<&'scope Members>) -> Self {
        Self { members, handles: Slab::new(), finished: chan::unbounded(), _invariant: PhantomData }
    }

    /// Starts a goroutine in the set.
    #[track_caller]
    pub fn spawn<F>(&mut self, f: F) -> &Goroutine
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let entry = self.handles.vacant_entry();
        let f = task::holding(f, Notice(self.finished.0.clone(), entry.key()));
        // SAFETY: `'scope` lasts until the scope has waited, or for ever.
        let handle = unsafe {
            match self.members {
                Some(members) => members.spawn(Location::caller(), f),
                None => task::spawn_unchecked(f).unwrap_or_else(|refused| refused),
            }
        };
        entry.insert(handle).goroutine()
    }

    /// How many results are still to be taken.
    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Whether all results have been taken.
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// [Kills](Goroutine::kill) them all. Their results can still be taken.
    #[track_caller]
    pub fn kill_all(&self) {
        for (_, handle) in &self.handles {
            handle.goroutine().kill();
        }
    }
}

impl<T> Iterator for JoinSet<'_, T> {
    type Item = Result<T, JoinError>;

    /// Waits for the next goroutine to finish.
    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        if self.is_empty() {
            return None;
        }
        let handle = self.handles.remove(self.finished.1.recv().expect("the set keeps a sender"));
        Some(match self.members {
            Some(members) => members.join(handle),
            None => handle.join(),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T> Default for JoinSet<'static, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for JoinSet<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("JoinSet").field("len", &self.len()).finish()
    }
}
