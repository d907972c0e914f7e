//! The tree down which cancellation spreads. `status.rs` decides whether a context is cancelled; the tree finds the
//! contexts that a cancellation concerns, and wakes those that wait for them.
//!
//! A child holds its parent. Its parent and its `done` channel hold the child until that is cancelled, which dropping its
//! `Cancel` makes sure of. A deadline needs no timer: every descendant has it too, and a waiter makes it its own.
//!
//! A canceller unlinks a branch only after those below it. So a second canceller finds all that the first has yet to
//! wake, and neither waits for the other.

use super::Cause;
use super::status::Status;
use crate::chan::{self, Cancellation, Receiver};
use crate::sched::Deferred;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{Arc, OnceLock};
use slab::Slab;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

pub struct Branch {
    pub status: Status,
    /// How many clones of its `Cancel` there are.
    pub cancel_handles: AtomicUsize,
    /// It is made when first asked for, under the lock of `dependents`.
    done: OnceLock<Receiver<()>>,
    /// `None` once the branch has been cancelled and unlinked.
    dependents: SpinLock<Option<Slab<Dependent>>>,
    /// Its place among its parent's dependents, under their lock.
    key: AtomicUsize,
}

enum Dependent {
    Child(Arc<Branch>),
    Call(Deferred),
}

/// A call's place among a branch's dependents, which is given up when this is dropped.
pub struct Registration {
    branch: Arc<Branch>,
    key: usize,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.branch.remove(|| self.key);
    }
}

impl Dependent {
    /// Its branch has been cancelled. A child therefore inherits a cause, and does not take the one given here.
    fn notify(self) {
        match self {
            Self::Child(child) => child.cancel(Cause::Cancelled),
            Self::Call(call) => call.start(),
        }
    }
}

impl Branch {
    pub fn new(parent: Option<&Arc<Self>>, deadline: Option<Instant>) -> Arc<Self> {
        let branch = Arc::new(Self {
            status: Status::new(parent.cloned(), deadline),
            cancel_handles: AtomicUsize::new(1),
            done: OnceLock::new(),
            dependents: SpinLock::new(Some(Slab::new())),
            key: AtomicUsize::new(0),
        });
        if let Some(parent) = parent {
            parent.add(Dependent::Child(branch.clone()));
        }
        branch
    }

    /// If the branch has been unlinked, the call is started at once.
    pub fn register(self: &Arc<Self>, call: Deferred) -> Option<Registration> {
        self.add(Dependent::Call(call)).map(|key| Registration { branch: self.clone(), key })
    }

    fn add(&self, dependent: Dependent) -> Option<usize> {
        let mut guard = self.dependents.lock();
        let Some(dependents) = &mut *guard else {
            drop(guard);
            dependent.notify();
            return None;
        };
        if let Dependent::Child(child) = &dependent {
            child.key.store(dependents.vacant_key(), Relaxed);
            // A canceller may have looked for children already.
            if self.status.is_doomed() {
                child.status.doom();
            }
        }
        Some(dependents.insert(dependent))
    }

    /// `key` is called under the lock.
    fn remove(&self, key: impl FnOnce() -> usize) {
        let mut guard = self.dependents.lock();
        let removed = guard.as_mut().map(|dependents| {
            let removed = dependents.remove(key());
            if dependents.is_empty() && dependents.capacity() > 64 {
                *dependents = Slab::new();
            }
            removed
        });
        drop((guard, removed));
    }

    #[inline]
    pub fn cause(&self) -> Option<&Cause> {
        self.status.cause()
    }

    #[inline]
    pub fn done(self: &Arc<Self>) -> &Receiver<()> {
        self.done.get().unwrap_or_else(|| self.make_done())
    }

    /// Because of the lock, either the canceller sees the channel or this sees that the branch is unlinked.
    #[cold]
    fn make_done(self: &Arc<Self>) -> &Receiver<()> {
        let (new, dependents) = (chan::closing_with(self.clone()), self.dependents.lock());
        let (done, is_unlinked) = (self.done.get_or_init(|| new), dependents.is_none());
        drop(dependents);
        if is_unlinked {
            done.notify_cancelled();
        }
        done
    }

    pub fn cancel(&self, cause: Cause) {
        let descendants = self.doom_subtree();
        self.status.cancel(cause);
        for descendant in &descendants {
            // It takes the cause from its parent now, before a deadline of its own can pass.
            descendant.cause();
        }
        let unlinked = descendants.into_iter().rev().inspect(|descendant| descendant.unlink());
        // An error's destructor may panic or wait, so it must not run before everyone has been woken.
        let _kept = Vec::from_iter(unlinked.filter(|descendant| matches!(descendant.cause(), Some(Cause::Error(_)))));
        self.unlink();
    }

    /// Returns the descendants, each after its parent. It loops, since the tree may be deeper than a stack.
    fn doom_subtree(&self) -> Vec<Arc<Self>> {
        let (mut descendants, mut children, mut next) = (Vec::new(), Vec::new(), 0);
        self.doom(&mut descendants);
        while let Some(descendant) = descendants.get(next) {
            descendant.doom(&mut children);
            descendants.append(&mut children);
            next += 1;
        }
        descendants
    }

    /// Marks this branch, and adds its children to the list.
    fn doom(&self, list: &mut Vec<Arc<Self>>) {
        self.status.doom();
        if let Some(dependents) = &*self.dependents.lock() {
            list.extend(dependents.iter().filter_map(|(_, dependent)| match dependent {
                Dependent::Child(child) => Some(child.clone()),
                Dependent::Call(_) => None,
            }));
        }
    }

    /// Wakes the branch's waiters, and notifies the dependents that are left: calls, and children that came late.
    fn unlink(&self) {
        let dependents = self.dependents.lock().take();
        if let Some(done) = self.done.get() {
            done.notify_cancelled();
        }
        let Some(dependents) = dependents else { return };
        dependents.into_iter().for_each(|(_, dependent)| dependent.notify());
        if let Some(parent) = &self.status.parent {
            parent.remove(|| self.key.load(Relaxed));
        }
    }
}

impl Cancellation for Branch {
    fn is_cancelled(&self) -> bool {
        self.cause().is_some()
    }

    fn deadline(&self) -> Option<Instant> {
        self.status.deadline
    }
}
