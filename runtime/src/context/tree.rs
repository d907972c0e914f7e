//! The tree down which cancellation spreads.
//!
//! A parent and a child hold each other until the child is cancelled, which dropping its `Cancel` makes sure of. A
//! deadline needs no timer: every descendant has it too, its `done` channel closes by the clock, and the cause is
//! settled by whoever first asks afterwards.

use super::Cause;
use crate::chan::{self, Receiver};
use crate::sched::Dormant;
use crate::sys::clock;
use crate::sys::spin_lock::SpinLock;
use slab::Slab;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub struct Branch {
    pub deadline: Option<Instant>,
    pub done: Receiver<()>,
    /// Set before `links` is emptied and `done` is closed.
    cause: OnceLock<Cause>,
    /// `None` once cancellation has spread from here.
    links: SpinLock<Option<Links>>,
}

#[derive(Default)]
struct Links {
    parent: Option<Registration>,
    dependents: Slab<Dependent>,
}

pub enum Dependent {
    Child(Arc<Branch>),
    Call(Dormant),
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

impl Branch {
    pub fn new(parent: Option<&Arc<Self>>, deadline: Option<Instant>) -> Arc<Self> {
        let links = SpinLock::new(Some(Links::default()));
        let branch = Arc::new(Self { deadline, done: chan::closing_at(deadline), cause: OnceLock::new(), links });
        let mut registration = parent.and_then(|parent| parent.register(Dependent::Child(branch.clone())));
        if let Some(links) = &mut *branch.links.lock() {
            links.parent = registration.take();
        }
        branch
    }

    /// If the branch has been cancelled, so is the dependent, at once.
    pub fn register(self: &Arc<Self>, dependent: Dependent) -> Option<Registration> {
        let mut links = self.links.lock();
        // Whoever has seen the cause must get a cancelled child, though the canceller may not have got here yet.
        match (links.as_mut(), self.cause.get()) {
            (Some(links), None) => Some(Registration { branch: self.clone(), key: links.dependents.insert(dependent) }),
            (_, cause) => {
                drop(links);
                spread(cause.expect("it has been cancelled"), vec![dependent]);
                None
            }
        }
    }

    #[inline]
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.get().or_else(|| self.has_expired().then(|| self.cause.get_or_init(|| Cause::DeadlineExceeded)))
    }

    fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= clock::instant())
    }

    pub fn cancel(&self, cause: Cause) {
        let mut dependents = Vec::new();
        spread(self.cancel_alone(&cause, &mut dependents), dependents);
    }

    /// Returns the cause that stands.
    fn cancel_alone(&self, cause: &Cause, dependents: &mut Vec<Dependent>) -> &Cause {
        let cause = self.cause().unwrap_or_else(|| self.cause.get_or_init(|| cause.clone()));
        let links = self.links.lock().take();
        // Even by one who comes second, so that `done` is closed when either returns.
        self.done.close_early();
        if let Some(Links { parent, dependents: own }) = links {
            dependents.extend(own.into_iter().map(|(_, dependent)| dependent));
            drop(parent);
        }
        cause
    }
}

/// In a loop, since the tree may be deeper than a stack.
fn spread(cause: &Cause, mut dependents: Vec<Dependent>) {
    let mut calls = Vec::new();
    while let Some(dependent) = dependents.pop() {
        match dependent {
            Dependent::Child(child) => _ = child.cancel_alone(cause, &mut dependents),
            Dependent::Call(call) => calls.push(call),
        }
    }
    calls.iter().for_each(Dormant::start);
}
