//! A queue of waiters, kept under its owner's spin lock. The nodes are on the waiters' stacks, so waiting allocates
//! nothing.
//!
//! To *pop* a waiter is to unlink its node and win its wait (`WaitState::try_wake`), which gives a [`WakeGuard`].
//! A node is valid while it is linked, because its waiter takes the lock to unlink it before going on. It is also valid
//! while its `WakeGuard` exists, because the waiter cannot go on before it is woken.
//!
//! A waiter whose wait has ended in another way, such as by a timeout, stays linked for a moment, and a pop skips it.
//! So whatever is offered to the queue goes to a waiter that will take it.

use super::{Timeout, Wait};
use crate::sched::{Outcome, Task, Wakeup, current};
use crate::sys::spin_lock::{SpinGuard, SpinLock};
use crate::sys::{cache, parking};
use allocator_api2::alloc::System;
use allocator_api2::vec::Vec;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

type Link<D> = Option<NonNull<Node<D>>>;

pub struct Node<D> {
    task: Cell<NonNull<Task>>,
    // The lock guards these four while the node is linked. After a pop they belong to the `WakeGuard`.
    previous: Cell<Link<D>>,
    next: Cell<Link<D>>,
    is_linked: Cell<bool>,
    wakeup: Cell<Option<Wakeup>>,
    /// Written only by a wait's winner, so the waiter may read it without the lock.
    was_popped: Cell<bool>,
    pub data: D,
}

impl<D> Node<D> {
    #[inline(always)]
    pub fn new(data: D) -> Self {
        Self {
            task: Cell::new(NonNull::dangling()),
            previous: Cell::new(None),
            next: Cell::new(None),
            is_linked: Cell::new(false),
            wakeup: Cell::new(None),
            was_popped: Cell::new(false),
            data,
        }
    }

    /// Whether the wait that has just ended was won by popping this node, which is then unlinked already.
    #[inline(always)]
    pub fn take_popped(&self) -> bool {
        self.was_popped.replace(false)
    }

    /// The caller holds the lock of the queue that the node has joined.
    pub fn is_linked(&self) -> bool {
        self.is_linked.get()
    }

    /// The waiter of a node that is linked.
    #[inline(always)]
    fn task(&self) -> &Task {
        // SAFETY: `push` set the pointer, and its caller keeps the task in place while the node is linked.
        unsafe { self.task.get().as_ref() }
    }
}

pub struct Queue<D> {
    first: Link<D>,
    last: Link<D>,
}

// SAFETY: the lock and the wake-up order all accesses to a node, so its data passes from one thread to the next.
unsafe impl<D: Send> Send for Queue<D> {}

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
    /// The node is not linked. It and the task stay where they are until the node has been popped and its waiter
    /// woken, or `remove` has been called.
    #[inline(always)]
    pub unsafe fn push(&mut self, end: End, task: &Task, node: &Node<D>) {
        let (previous, next) = if end == End::Back { (self.last, None) } else { (None, self.first) };
        node.task.set(task.into());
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

    /// The data of the waiter at that end, which may be leaving.
    pub fn peek(&self, end: End) -> Option<&D> {
        let link = if end == End::Front { self.first } else { self.last };
        // SAFETY: linked nodes are valid.
        link.map(|node| unsafe { &node.as_ref().data })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.nodes().map(Node::task)
    }

    /// Whether `pop` would find someone other than `me`, as things stand.
    #[inline]
    pub fn has_waiter(&self, me: Option<&Task>) -> bool {
        self.tasks().any(|task| task.wait_state.is_waiting() && me.is_none_or(|me| !std::ptr::eq(task, me)))
    }

    /// Pops the first waiter that is still waiting.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<WakeGuard<D>> {
        self.pop_if(|_| true)
    }

    /// Pops as `pop` does, but stops at the first waiter that `wanted` refuses, even if that one is about to leave.
    #[inline(always)]
    pub fn pop_if(&mut self, wanted: impl Fn(&D) -> bool) -> Option<WakeGuard<D>> {
        loop {
            // SAFETY: linked nodes are valid.
            let node = unsafe { self.first?.as_ref() };
            if !wanted(&node.data) {
                return None;
            }
            if let Some(waiter) = self.pop_node(node) {
                return Some(waiter);
            }
        }
    }

    /// Unlinks the first node, and shows `visit` its data and how its wait has ended. Returns its waiter, unless
    /// something else had ended that wait.
    pub fn take_first(&mut self, visit: impl FnOnce(&D, Outcome)) -> Option<WakeGuard<D>> {
        // SAFETY: linked nodes are valid. This one stays so for the whole call: its waiter goes on only once it has
        // been woken, or has called `remove`.
        let node = unsafe { self.first?.as_ref() };
        let waiter = self.pop_node(node);
        visit(&node.data, node.task().wait_state.outcome());
        waiter
    }

    /// Wins the wait of the first waiter, and leaves it linked. The waiter must then call `remove` itself.
    pub fn interrupt_first(&self) -> Option<Wakeup> {
        self.tasks().next()?.try_wake(Outcome::WITHDRAWN)
    }

    /// Pops every waiter that `wanted` accepts.
    pub fn pop_all(&mut self, popped: &mut WakeList<D>, wanted: impl Fn(&D) -> bool) {
        let mut link = self.first;
        while let Some(node) = link {
            // SAFETY: linked nodes are valid.
            let node = unsafe { node.as_ref() };
            link = node.next.get();
            // It arrives while this one's task does.
            cache::prefetch(link.map_or(0, |next| next.addr().get()));
            if wanted(&node.data) {
                popped.add(self.pop_node(node));
            }
        }
    }

    #[inline(always)]
    fn pop_node(&mut self, node: &Node<D>) -> Option<WakeGuard<D>> {
        // SAFETY: the callers found the node in this queue.
        unsafe { self.remove(node) };
        let wakeup = node.task().try_wake(Outcome::WOKEN)?;
        node.was_popped.set(true);
        Some(WakeGuard { node: node.into(), wakeup: Some(wakeup) })
    }
}

/// A waiter whose wait has been won, and whose data is the holder's to use. Dropping this wakes it, which is best
/// done after the lock is released.
#[must_use]
pub struct WakeGuard<D> {
    node: NonNull<Node<D>>,
    wakeup: Option<Wakeup>,
}

impl<D> WakeGuard<D> {
    /// Wakes the waiter, as dropping the guard does. Unlike a drop, this call is sure to be inlined.
    #[inline(always)]
    pub fn wake(self) {
        if let Some(wakeup) = ManuallyDrop::new(self).wakeup.take() {
            wakeup.ready();
        }
    }
}

impl<D> From<WakeGuard<D>> for Wakeup {
    fn from(mut waiter: WakeGuard<D>) -> Self {
        waiter.wakeup.take().expect("a guard has its wake-up until it is dropped")
    }
}

impl<D> Deref for WakeGuard<D> {
    type Target = D;

    #[inline(always)]
    fn deref(&self) -> &D {
        // SAFETY: the waiter has not been woken.
        unsafe { &self.node.as_ref().data }
    }
}

impl<D> Drop for WakeGuard<D> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(wakeup) = self.wakeup.take() {
            wakeup.ready();
        }
    }
}

/// Any number of popped waiters. Dropping the list wakes them in order.
pub struct WakeList<D> {
    /// The first few are chained through their nodes.
    chain: Queue<D>,
    count: usize,
    /// The stacks of a multitude would have left the cache before a chain was followed. The global allocator may be
    /// the waker, so these are not in its memory.
    others: Vec<Wakeup, System>,
}

const LONGEST_CHAIN: usize = 128;

impl<D> WakeList<D> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { chain: Queue::new(), count: 0, others: Vec::new_in(System) }
    }

    #[inline]
    pub fn add(&mut self, waiter: Option<WakeGuard<D>>) {
        let Some(mut waiter) = waiter else { return };
        self.count += 1;
        if self.count > LONGEST_CHAIN {
            // The caller holds a spin lock, so the allocator must not park.
            return parking::forbid(|| self.others.extend(waiter.wakeup.take()));
        }
        // SAFETY: the waiter is not woken before `drop` has unlinked the node.
        unsafe {
            let node = waiter.node.as_ref();
            node.wakeup.set(waiter.wakeup.take());
            self.chain.push(End::Back, node.task(), node);
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }
}

impl<D> Drop for WakeList<D> {
    #[inline]
    fn drop(&mut self) {
        while let Some(first) = self.chain.first {
            // SAFETY: `add` linked the node, and its waiter stays until it gets the wake-up that is taken here.
            let wakeup = unsafe {
                self.chain.remove(first.as_ref());
                first.as_ref().wakeup.take()
            };
            drop(WakeGuard { node: first, wakeup });
        }
        if self.count > LONGEST_CHAIN {
            self.others.drain(..).for_each(Wakeup::ready);
        }
    }
}

/// The lock around the state that holds a queue.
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

/// The queue that a caller is about to wait in: its lock, and the way from the locked state to the queue.
pub struct WaitEntry<'a, L: Lock, D> {
    pub lock: &'a L,
    pub queue: fn(&mut L::State) -> &mut Queue<D>,
}

impl<L: Lock<State = S>, S, D> WaitEntry<'_, L, D> {
    /// Joins the back of the queue with `data`, releases the lock and blocks.
    ///
    /// The process aborts if `guard` turns out not to be a guard of this entry's lock.
    pub fn wait(self, guard: SpinGuard<S>, data: D, mut limit: Timeout) -> Outcome {
        // SAFETY: the node is new, and the closure only releases the lock and blocks.
        unsafe {
            self.wait_with(guard, End::Back, &Node::new(data), |guard, wait| {
                drop(guard);
                wait.block(limit.deadline())
            })
        }
    }

    /// Joins the queue at `end`, calls `finish`, and leaves the queue again unless it was popped.
    ///
    /// # Safety
    /// The node is not linked. `finish` releases the lock, ends the wait and returns its outcome. It runs no user code
    /// and does not unwind.
    #[inline(always)]
    pub unsafe fn wait_with(
        self,
        mut guard: SpinGuard<S>,
        end: End,
        node: &Node<D>,
        finish: impl FnOnce(SpinGuard<S>, Wait) -> Outcome,
    ) -> Outcome {
        let me = current::me();
        let queue = (self.queue)(&mut guard);
        let joined = std::ptr::from_ref(queue);
        let wait = Wait::begin(&me);
        // SAFETY: the node is borrowed until it is out of the queue, since only taking it out gives the outcome `WOKEN`
        // or hands a message over.
        unsafe { queue.push(end, &me, node) };
        let outcome = finish(guard, wait);
        if outcome != Outcome::WOKEN && outcome.handed_arm().is_none() {
            let mut guard = self.lock.lock();
            let queue = (self.queue)(&mut guard);
            if !std::ptr::eq(queue, joined) {
                // Unwinding would leave the node linked in a frame that is gone.
                std::process::abort();
            }
            // SAFETY: this is the queue that the node has joined.
            unsafe { queue.remove(node) };
        }
        outcome
    }
}
