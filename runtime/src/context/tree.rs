//! The tree down which cancellation spreads.
//!
//! A parent and a child hold each other until the child is cancelled, which dropping its `Cancel` makes sure of. A
//! deadline needs no timer: every descendant has it too, its `done` channel closes by the clock, and the cause is
//! settled by whoever first asks afterwards.
//!
//! A canceller unlinks branches only after it has reached all that is below them. So one who comes second finds the
//! same links and goes the same way, and neither returns before every descendant is cancelled, nor waits for the other.

use super::Cause;
use crate::chan::{self, Receiver};
use crate::sched::Dormant;
use crate::sys::clock;
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{Arc, OnceLock};
use slab::Slab;
use std::time::Instant;

pub struct Branch {
    pub deadline: Option<Instant>,
    /// Made when first asked for, under the lock of `links`.
    done: OnceLock<Receiver<()>>,
    /// Set before `links` is emptied and `done` is closed.
    cause: OnceLock<Cause>,
    /// `None` once all that is below has been cancelled.
    links: SpinLock<Option<Links>>,
}

#[derive(Default)]
struct Links {
    parent: Option<Registration>,
    dependents: Slab<Dependent>,
}

#[derive(Clone)]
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
        let branch = Arc::new(Self { deadline, done: OnceLock::new(), cause: OnceLock::new(), links });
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
                match dependent {
                    Dependent::Child(child) => child.cancel(cause.expect("it has been cancelled").clone()),
                    Dependent::Call(call) => call.start(),
                }
                None
            }
        }
    }

    #[inline]
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.get().or_else(|| self.has_expired().then(|| self.cause.get_or_init(|| Cause::DeadlineExceeded)))
    }

    #[inline]
    pub fn done(&self) -> &Receiver<()> {
        self.done.get().unwrap_or_else(|| self.make_done())
    }

    /// Under the lock, either this sees the cause or the canceller sees the channel.
    #[cold]
    fn make_done(&self) -> &Receiver<()> {
        let (done, _links) = (chan::closing_at(self.deadline), self.links.lock());
        if self.cause.get().is_some() {
            done.close_early();
        }
        self.done.get_or_init(|| done)
    }

    fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= clock::instant())
    }

    /// In a loop, since the tree may be deeper than a stack.
    pub fn cancel(&self, cause: Cause) {
        self.cancel_alone(&cause);
        let (mut reached, mut next) = (Vec::new(), 0);
        self.cancel_children(&mut reached);
        while let Some(dependent) = reached.get(next).cloned() {
            if let Dependent::Child(child) = dependent {
                child.cancel_children(&mut reached);
            }
            next += 1;
        }
        // Calls start once the whole tree is cancelled, and before the links to them go.
        for dependent in &reached {
            if let Dependent::Call(call) = dependent {
                call.start();
            }
        }
        self.unlink();
        for dependent in &reached {
            if let Dependent::Child(child) = dependent {
                child.unlink();
            }
        }
    }

    fn cancel_alone(&self, cause: &Cause) {
        if self.cause().is_none() {
            self.cause.get_or_init(|| cause.clone());
        }
        // Even by one who comes second, so that `done` is closed when either returns.
        drop(self.links.lock());
        self.done.get().into_iter().for_each(Receiver::close_early);
    }

    /// Gives them the cause that stands here, and adds all dependents to `reached`.
    fn cancel_children(&self, reached: &mut Vec<Dependent>) {
        let (cause, before) = (self.cause.get().expect("it has been cancelled"), reached.len());
        if let Some(links) = &*self.links.lock() {
            reached.extend(links.dependents.iter().map(|(_, dependent)| dependent.clone()));
        }
        for dependent in &reached[before..] {
            if let Dependent::Child(child) = dependent {
                child.cancel_alone(cause);
            }
        }
    }

    fn unlink(&self) {
        let links = self.links.lock().take();
        drop(links);
    }
}
