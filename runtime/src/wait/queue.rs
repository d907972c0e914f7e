//! A queue of waiters, kept under its owner's spin lock. The nodes are on the waiters' stacks, so waiting allocates
//! nothing.
//!
//! A node is valid while it is linked, because its waiter takes the lock to unlink it before going on; and while it
//! is [`Claimed`], because its waiter cannot go on before it is woken. A waiter whose wait something else has won
//! stays linked for a moment, and is passed over. So whatever is offered to the queue goes to one who takes it.

use super::{Limit, Wait};
use crate::sched::{Outcome, Record, Wakeup, current};
use crate::sys::spin_lock::{SpinGuard, SpinLock};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

type Link<D> = Option<NonNull<Node<D>>>;

pub struct Node<D> {
    record: Cell<NonNull<Record>>,
    // Under the lock while the node is linked; then its claimer's.
    previous: Cell<Link<D>>,
    next: Cell<Link<D>>,
    is_linked: Cell<bool>,
    wakeup: Cell<Option<Wakeup>>,
    /// Written only by a wait's winner, so the waiter may read it without the lock.
    was_claimed: Cell<bool>,
    pub data: D,
}

impl<D> Node<D> {
    #[inline(always)]
    pub fn new(data: D) -> Self {
        Self {
            record: Cell::new(NonNull::dangling()),
            previous: Cell::new(None),
            next: Cell::new(None),
            is_linked: Cell::new(false),
            wakeup: Cell::new(None),
            was_claimed: Cell::new(false),
            data,
        }
    }

    /// After a wait: whether it was won through this node, which is then unlinked already.
    #[inline(always)]
    pub fn take_claimed(&self) -> bool {
        self.was_claimed.replace(false)
    }

    /// For a node that is linked.
    #[inline(always)]
    fn record(&self) -> &Record {
        // SAFETY: the waiter is still there.
        unsafe { self.record.get().as_ref() }
    }
}

pub struct Queue<D> {
    first: Link<D>,
    last: Link<D>,
}

// SAFETY: the lock and the wake-up order all accesses to a node; its data is made for other threads to use.
unsafe impl<D> Send for Queue<D> {}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Front,
    Back,
}

impl<D> Queue<D> {
    pub const fn new() -> Self {
        Self { first: None, last: None }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// # Safety
    /// The node is not linked. It and the record stay where they are until the node has been claimed and woken, or
    /// `remove` has been called.
    #[inline(always)]
    pub unsafe fn push(&mut self, end: End, record: &Record, node: &Node<D>) {
        let (previous, next) = if end == End::Back { (self.last, None) } else { (None, self.first) };
        node.record.set(record.into());
        node.previous.set(previous);
        node.next.set(next);
        node.is_linked.set(true);
        self.join(previous, Some(node.into()));
        self.join(Some(node.into()), next);
    }

    /// # Safety
    /// The node is in this queue or in none.
    #[inline(always)]
    pub unsafe fn remove(&mut self, node: &Node<D>) {
        if node.is_linked.replace(false) {
            self.join(node.previous.get(), node.next.get());
        }
    }

    /// Makes two linked nodes, or a node and an end, neighbours.
    #[inline(always)]
    fn join(&mut self, left: Link<D>, right: Link<D>) {
        // SAFETY: linked nodes are valid.
        unsafe {
            match left {
                Some(left) => left.as_ref().next.set(right),
                None => self.first = right,
            }
            match right {
                Some(right) => right.as_ref().previous.set(left),
                None => self.last = left,
            }
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &Node<D>> {
        // SAFETY: linked nodes are valid.
        let follow = |link: Link<D>| link.map(|node| unsafe { node.as_ref() });
        std::iter::successors(follow(self.first), move |node| follow(node.next.get()))
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.nodes().map(Node::record)
    }

    /// Whether `claim_first` would find someone other than `me`, as things stand.
    #[inline]
    pub fn has_waiter(&self, me: Option<&Record>) -> bool {
        self.records().any(|record| record.waiter.is_armed() && me.is_none_or(|me| !std::ptr::eq(record, me)))
    }

    /// Wins the wait of the first waiter who is still waiting.
    #[inline(always)]
    pub fn claim_first(&mut self) -> Option<Claimed<D>> {
        self.claim_first_if(|_| true)
    }

    /// The same, but stops at the first waiter whom `wanted` refuses. One that is leaving may be that; so whoever
    /// leaves such a queue must look at it again.
    #[inline(always)]
    pub fn claim_first_if(&mut self, wanted: impl Fn(&D) -> bool) -> Option<Claimed<D>> {
        loop {
            // SAFETY: linked nodes are valid.
            let node = unsafe { self.first?.as_ref() };
            if !wanted(&node.data) {
                return None;
            }
            if let Some(claimed) = self.claim(node) {
                return Some(claimed);
            }
        }
    }

    /// Wins every wait that `wanted` accepts.
    pub fn claim_all(&mut self, claims: &mut Claims<D>, wanted: impl Fn(&D) -> bool) {
        let mut link = self.first;
        while let Some(node) = link {
            // SAFETY: linked nodes are valid.
            let node = unsafe { node.as_ref() };
            link = node.next.get();
            if wanted(&node.data) {
                claims.add(self.claim(node));
            }
        }
    }

    #[inline(always)]
    fn claim(&mut self, node: &Node<D>) -> Option<Claimed<D>> {
        // SAFETY: the callers found the node in this queue.
        unsafe { self.remove(node) };
        let wakeup = node.record().claim(Outcome::WOKEN)?;
        node.was_claimed.set(true);
        Some(Claimed { node: node.into(), wakeup: Some(wakeup) })
    }
}

/// A waiter whose wait has been won, and whose data is the holder's to use. Dropping this wakes it, which is best
/// done after the lock is released.
#[must_use]
pub struct Claimed<D> {
    node: NonNull<Node<D>>,
    wakeup: Option<Wakeup>,
}

impl<D> Claimed<D> {
    /// The same as dropping it, and sure to be inlined.
    #[inline(always)]
    pub fn wake(self) {
        if let Some(wakeup) = ManuallyDrop::new(self).wakeup.take() {
            wakeup.send();
        }
    }
}

impl<D> Deref for Claimed<D> {
    type Target = D;

    #[inline(always)]
    fn deref(&self) -> &D {
        // SAFETY: the waiter has not been woken.
        unsafe { &self.node.as_ref().data }
    }
}

impl<D> Drop for Claimed<D> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(wakeup) = self.wakeup.take() {
            wakeup.send();
        }
    }
}

/// Any number of [`Claimed`], chained through their nodes and woken in order.
pub struct Claims<D>(Queue<D>);

impl<D> Claims<D> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Queue::new())
    }

    #[inline]
    pub fn add(&mut self, claimed: Option<Claimed<D>>) {
        let Some(mut claimed) = claimed else { return };
        // SAFETY: the waiter is not woken before `drop` has unlinked the node.
        unsafe {
            let node = claimed.node.as_ref();
            node.wakeup.set(claimed.wakeup.take());
            self.0.push(End::Back, node.record(), node);
        }
    }

    pub fn count(&self) -> usize {
        self.0.nodes().count()
    }
}

impl<D> Drop for Claims<D> {
    #[inline]
    fn drop(&mut self) {
        while let Some(first) = self.0.first {
            // SAFETY: as in `add`.
            let wakeup = unsafe {
                self.0.remove(first.as_ref());
                first.as_ref().wakeup.take()
            };
            drop(Claimed { node: first, wakeup });
        }
    }
}

/// What guards a queue.
pub trait Lock {
    type State;

    fn lock(&self) -> SpinGuard<'_, Self::State>;
}

impl<S> Lock for SpinLock<S> {
    type State = S;

    fn lock(&self) -> SpinGuard<'_, S> {
        self.lock()
    }
}

/// One waiter's place in one queue: the whole of a wait, but for what the caller does before it blocks.
pub struct Line<'a, L: Lock, D> {
    pub lock: &'a L,
    pub queue: fn(&mut L::State) -> &mut Queue<D>,
}

impl<L: Lock<State = S>, S, D> Line<'_, L, D> {
    /// Joins the back of the queue, releases the lock and blocks.
    #[inline(always)]
    pub fn wait(self, guard: SpinGuard<S>, node: &Node<D>, limit: &mut Limit) -> Outcome {
        self.wait_with(guard, End::Back, node, |guard, wait| {
            drop(guard);
            wait.block(limit.deadline())
        })
    }

    /// `finish` must release the lock and end the wait, and must not unwind.
    #[inline(always)]
    pub fn wait_with(
        self,
        mut guard: SpinGuard<S>,
        end: End,
        node: &Node<D>,
        finish: impl FnOnce(SpinGuard<S>, Wait) -> Outcome,
    ) -> Outcome {
        let me = current::me();
        let wait = Wait::begin(&me);
        // SAFETY: the node is borrowed until it is out of the queue: only a claim through it is `WOKEN`.
        unsafe {
            (self.queue)(&mut guard).push(end, &me, node);
            let outcome = finish(guard, wait);
            if outcome != Outcome::WOKEN {
                (self.queue)(&mut self.lock.lock()).remove(node);
            }
            outcome
        }
    }
}
