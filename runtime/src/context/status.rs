//! Whether a context is cancelled, and why. Every way of asking, its `done` channel included, ends in
//! [`Status::cause`], so no two ways can disagree.
//!
//! A whole subtree is cancelled at one instant. The canceller first marks every context in it as *doomed*, which nobody
//! can see, and then sets the cause at the top. A context that is doomed or past its deadline, and has no cause yet,
//! looks for one among its ancestors. Any other context answers from its own fields.

use super::Cause;
use super::tree::Branch;
use crate::sched::note_deadline;
use crate::sys::clock;
use crate::sys::sync::{Arc, AtomicBool, OnceLock, Ordering::Relaxed};
use std::time::Instant;

pub struct Status {
    pub parent: Option<Arc<Branch>>,
    /// The parent's deadline is no earlier.
    pub deadline: Option<Instant>,
    /// The run of a simulation in which the context was made, if any.
    simulated_run: Option<u64>,
    /// Setting a cause releases this flag, so whoever has seen the cause anywhere sees the flag everywhere.
    is_doomed: AtomicBool,
    cause: OnceLock<Cause>,
}

impl Status {
    pub fn new(parent: Option<Arc<Branch>>, deadline: Option<Instant>) -> Self {
        note_deadline(deadline);
        let deadline = deadline.into_iter().chain(parent.as_ref().and_then(|parent| parent.status.deadline)).min();
        let simulated_run = clock::simulated_run();
        Self { parent, deadline, simulated_run, is_doomed: AtomicBool::new(false), cause: OnceLock::new() }
    }

    #[inline]
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.get().or_else(|| if self.may_be_cancelled() { self.find_cause() } else { None })
    }

    pub fn doom(&self) {
        self.is_doomed.store(true, Relaxed);
    }

    #[inline]
    pub fn is_doomed(&self) -> bool {
        self.is_doomed.load(Relaxed)
    }

    /// Sets the cause, unless there is one already. The caller has doomed this context and all below it.
    pub fn cancel(&self, cause: Cause) {
        // An ancestor's cause or a deadline that nobody has noticed yet came first.
        self.cause();
        self.cause.get_or_init(|| cause);
    }

    #[inline]
    fn may_be_cancelled(&self) -> bool {
        self.is_doomed() || self.has_expired()
    }

    fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= clock::instant())
    }

    fn above(&self) -> Option<&Self> {
        self.parent.as_ref().map(|parent| &parent.status)
    }

    /// Settles the ancestors from the top down, so that each context gets the cause that stands in its parent.
    fn find_cause(&self) -> Option<&Cause> {
        let (mut top, mut below) = (self, Vec::new());
        while let Some(parent) = top.above()
            && parent.cause.get().is_none()
            && parent.may_be_cancelled()
        {
            below.push(top);
            top = parent;
        }
        let inherited = top.above().and_then(|parent| parent.cause.get());
        below.iter().rev().fold(top.settle(inherited), |inherited, status| status.settle(inherited))
    }

    fn settle<'a>(&'a self, inherited: Option<&'a Cause>) -> Option<&'a Cause> {
        let has_own_deadline = self.above().is_none_or(|parent| parent.deadline != self.deadline);
        let cause = if has_own_deadline && self.has_expired() { Some(&Cause::DeadlineExceeded) } else { inherited };
        let is_foreign = clock::simulated_run().is_some_and(|run| Some(run) != self.simulated_run);
        match cause {
            // Virtual time expires a context from outside the simulation only as the simulation sees it.
            Some(Cause::DeadlineExceeded) if is_foreign => self.cause.get().or(cause),
            Some(cause) => Some(self.cause.get_or_init(|| cause.clone())),
            None => self.cause.get(),
        }
    }
}

/// It loops, since the chain of ancestors may be longer than a stack is deep.
impl Drop for Status {
    fn drop(&mut self) {
        while let Some(mut parent) = self.parent.take().and_then(Arc::into_inner) {
            self.parent = parent.status.parent.take();
        }
    }
}
