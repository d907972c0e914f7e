//! The tree down which cancellation spreads. `status.rs` decides whether a context is cancelled; the tree finds the
//! contexts that a cancellation concerns, and wakes those that wait for them.
//!
//! A parent and a child hold each other until the child is cancelled, which dropping its `Cancel` makes sure of. A
//! deadline needs no timer: every descendant has it too, and a waiter makes it its own.
//!
//! A canceller unlinks a branch only after those below it. So a second canceller finds all that the first has yet to
//! wake, and neither waits for the other.

use super::Cause;
use super::status::Status;
use crate::chan::{self, Receiver};
use crate::sched::Deferred;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{Arc, OnceLock};
use slab::Slab;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

pub struct Branch {
    pub status: Arc<Status>,
    /// How many clones of its `Cancel` there are.
    pub cancel_handles: AtomicUsize,
    /// It is made when first asked for, under the lock of `links`.
    done: OnceLock<Receiver<()>>,
    /// `None` once the branch has been cancelled and unlinked.
    links: SpinLock<Option<Links>>,
}

#[derive(Default)]
struct Links {
    parent: Option<Registration>,
    dependents: Slab<Dependent>,
}

pub enum Dependent {
    Child(Arc<Branch>),
    Call(Deferred),
}

/// A place among a branch's dependents, which is given up when this is dropped.
pub struct Registration {
    branch: Arc<Branch>,
    key: usize,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut links = self.branch.links.lock();
        let removed = links.as_mut().map(|links| {
            let removed = links.dependents.remove(self.key);
            if links.dependents.is_empty() && links.dependents.capacity() > 64 {
                links.dependents = Slab::new();
            }
            removed
        });
        drop((links, removed));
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
        let links = SpinLock::new(Some(Links::default()));
        let status = Arc::new(Status::new(parent.map(|parent| parent.status.clone()), deadline));
        let branch = Arc::new(Self { status, cancel_handles: AtomicUsize::new(1), done: OnceLock::new(), links });
        let mut registration = parent.and_then(|parent| parent.register(Dependent::Child(branch.clone())));
        if let Some(links) = &mut *branch.links.lock() {
            links.parent = registration.take();
        }
        branch
    }

    /// If the branch has been unlinked, the dependent is notified at once.
    pub fn register(self: &Arc<Self>, dependent: Dependent) -> Option<Registration> {
        let mut guard = self.links.lock();
        let Some(links) = &mut *guard else {
            drop(guard);
            dependent.notify();
            return None;
        };
        // A canceller may have looked for children already.
        if let Dependent::Child(child) = &dependent
            && self.status.is_doomed()
        {
            child.status.doom();
        }
        Some(Registration { branch: self.clone(), key: links.dependents.insert(dependent) })
    }

    #[inline]
    pub fn cause(&self) -> Option<&Cause> {
        self.status.cause()
    }

    #[inline]
    pub fn done(&self) -> &Receiver<()> {
        self.done.get().unwrap_or_else(|| self.make_done())
    }

    /// Because of the lock, either the canceller sees the channel or the channel's users see the cause.
    #[cold]
    fn make_done(&self) -> &Receiver<()> {
        let (done, _links) = (chan::closing_with(self.status.clone()), self.links.lock());
        self.done.get_or_init(|| done)
    }

    /// It loops, since the tree may be deeper than a stack.
    pub fn cancel(&self, cause: Cause) {
        // Each descendant comes after its parent.
        let (mut descendants, mut next) = (Vec::new(), 0);
        self.doom(&mut descendants);
        while let Some(descendant) = descendants.get(next).cloned() {
            descendant.doom(&mut descendants);
            next += 1;
        }
        self.status.cancel(cause);
        for descendant in &descendants {
            // It takes the cause from its parent now, before a deadline of its own can pass.
            descendant.cause();
        }
        descendants.iter().rev().for_each(|descendant| descendant.unlink());
        self.unlink();
    }

    /// Marks this branch, and adds its children to `descendants`.
    fn doom(&self, descendants: &mut Vec<Arc<Self>>) {
        self.status.doom();
        if let Some(links) = &*self.links.lock() {
            descendants.extend(links.dependents.iter().filter_map(|(_, dependent)| match dependent {
                Dependent::Child(child) => Some(child.clone()),
                Dependent::Call(_) => None,
            }));
        }
    }

    /// Wakes the branch's waiters, and notifies the dependents that are left: calls, and children that came late.
    fn unlink(&self) {
        let links = self.links.lock().take();
        if let Some(done) = self.done.get() {
            done.notify_cancelled();
        }
        if let Some(Links { parent: _until_notified, dependents }) = links {
            dependents.into_iter().for_each(|(_, dependent)| dependent.notify());
        }
    }
}
