//! A channel's operations, each from start to end.
//!
//! There is one lock, held for a few instructions. It costs one read-modify-write, as a lock-free queue would, or
//! none while one thread alone uses the channel; and it lets a value go straight from one waiter's stack to
//! another's. No message is dropped, and nobody is woken, under it.
//!
//! Plain sends and receives come first. [`Port`] is the same channel as a select sees it.

use super::post::{Grant, Post, Side, Stash};
use super::state::{State, Taken};
use crate::sched::current::{self, Shield};
use crate::sched::{Record, running};
use crate::sys::biased_lock::BiasedLock;
use crate::sys::spin_lock::SpinGuard;
use crate::sys::sync::{AtomicBool, Ordering::Relaxed, pause};
use crate::sys::time::Time;
use crate::wait::queue::{End, Lock, Node, Queue, WaitEntry, WakeGuard, WakeList};
use crate::wait::{ProxyWaiter, Timeout, Wait};
use std::collections::VecDeque;

pub struct Channel<T> {
    state: BiasedLock<State<T>>,
    /// A select has found nothing to receive, and nothing has been published since; so the next one need not take
    /// the lock. Written under the lock.
    is_dry: AtomicBool,
}

/// Why an operation did not happen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// Not within its limit.
    WouldWait,
    Closed,
}

pub type Guard<'a, T> = SpinGuard<'a, State<T>>;

/// For one end of a stream whose other end is on another processor, and has fallen behind. Were this end to wait, it
/// would be woken for one message, and wait again. Given a moment, the other end gets through a batch undisturbed.
#[cold]
fn linger<T>(state: Guard<T>) {
    let steps = (state.places / 8).clamp(4, 32);
    drop(state);
    pause(steps as u32);
}

#[cold]
fn tell_observers<T>(mut state: Guard<T>) {
    let observers = state.claim_ready_observers();
    state.review_audience();
    drop((state, observers));
}

impl<T> Lock for Channel<T> {
    type State = State<T>;

    #[inline(always)]
    fn lock(&self) -> Guard<'_, T> {
        // SAFETY: an M's seat goes with the M, and nothing switches or takes another channel's lock under this one.
        unsafe { self.state.lock(current::seat(), running::note_contention) }
    }
}

impl<T> Channel<T> {
    pub fn new(state: State<T>) -> Self {
        Self { state: BiasedLock::new(state), is_dry: AtomicBool::new(false) }
    }

    /// Releases the lock after a change that may have made an operation ready. `claimed` holds the waiters whom
    /// the caller has served. It is dropped before any waker runs, since that may wait for one of them.
    #[inline(always)]
    pub fn publish<C>(&self, state: Guard<T>, claimed: C) {
        #[cold]
        #[inline(never)]
        fn tell_audience<T, C>(mut state: Guard<T>, claimed: C) {
            let futures = state.notify_futures();
            tell_observers(state);
            drop(claimed);
            futures.wake();
        }
        self.is_dry.store(false, Relaxed);
        if state.has_audience {
            tell_audience(state, claimed)
        } else {
            drop(state);
            drop(claimed)
        }
    }

    /// The same for one who has begun a wait, and so may run no waker. It has seen that it faces no future.
    #[inline(always)]
    pub fn publish_waiter(&self, state: Guard<T>) {
        self.is_dry.store(false, Relaxed);
        if state.has_audience {
            tell_observers(state);
        }
    }

    #[inline(always)]
    pub fn send(&self, value: T, limit: Timeout) -> Result<(), (T, Failure)> {
        match self.offer(self.lock(), value) {
            Ok(()) => Ok(()),
            Err((value, state)) => self.send_slowly(state, value, limit),
        }
    }

    /// Sends if that needs no wait, and otherwise keeps the lock.
    #[inline(always)]
    fn offer<'a>(&self, mut state: Guard<'a, T>, value: T) -> Result<(), (T, Guard<'a, T>)> {
        if let Some(receiver) = state.receivers.pop() {
            drop(state);
            // SAFETY: it waits on this channel, so for a `T`.
            unsafe { receiver.put(value) };
            receiver.wake();
        } else if state.has_room() && !state.is_closed {
            state.buffer.push_back(value);
            self.publish(state, ());
        } else {
            return Err((value, state));
        }
        Ok(())
    }

    #[inline(never)]
    fn send_slowly<'a>(
        &'a self,
        mut state: Guard<'a, T>,
        mut value: T,
        mut limit: Timeout,
    ) -> Result<(), (T, Failure)> {
        // A sender who can wait does, so that it learns whether the future has taken the message.
        if limit.is_expired() && !state.is_closed && state.has_lent_place() {
            state.buffer.push_back(value);
            self.publish(state, ());
            return Ok(());
        }
        loop {
            if state.is_closed || limit.is_expired() {
                return Err((value, if state.is_closed { Failure::Closed } else { Failure::WouldWait }));
            }
            let mut slot = Some(value);
            self.wait(state, Post::typed(Side::Send, &mut slot), |state| &mut state.senders, &mut limit);
            let Some(unsent) = slot else { return Ok(()) };
            match self.offer(self.lock(), unsent) {
                Ok(()) => return Ok(()),
                Err(refused) => (value, state) = refused,
            }
        }
    }

    /// Fills the empty `slot`, or tells why not.
    #[inline(always)]
    pub fn receive(&self, slot: &mut Option<T>, mut limit: Timeout) -> Result<(), Failure> {
        loop {
            // Others learn this one's address, so that `slot` can stay in registers.
            let mut given = None;
            let mut state = self.lock();
            match state.take(slot) {
                Taken::Value(sender) => {
                    self.publish(state, sender);
                    return Ok(());
                }
                Taken::Closed => return Err(Failure::Closed),
                Taken::Nothing if limit.is_expired() => {
                    self.invite_with(state);
                    return Err(Failure::WouldWait);
                }
                Taken::Nothing => {
                    self.wait(state, Post::typed(Side::Receive, &mut given), |state| &mut state.receivers, &mut limit)
                }
                Taken::Promise(sender) => {
                    drop(state);
                    meet(sender, Post::typed(Side::Receive, &mut given));
                }
            }
            if given.is_some() {
                *slot = given;
                return Ok(());
            }
        }
    }

    /// For a receiver who gives up.
    #[inline]
    fn invite_with(&self, mut state: Guard<T>) {
        if state.faces_future(Side::Receive) {
            state.pending.get_or_insert_default().has_invitation = true;
            self.publish(state, ());
        }
    }

    /// Moves up to `most` messages that need no wait to `batch`, which has room for them, under one hold of the lock.
    pub fn drain(&self, batch: &mut Vec<T>, most: usize) {
        let mut senders = WakeList::new();
        let mut state = self.lock();
        for _ in 0..most {
            let Some(value) = state.buffer.pop_front() else { break };
            batch.push(value);
            senders.add(state.admit_sender());
        }
        state.shrink();
        self.publish(state, senders);
    }

    /// It may return with nothing done, and the caller then tries again.
    #[inline(always)]
    fn wait(&self, mut state: Guard<T>, post: Post, queue: fn(&mut State<T>) -> &mut Queue<Post>, limit: &mut Timeout) {
        if std::mem::take(&mut state.run) > 1 && running::is_spinning_worthwhile() {
            return linger(state);
        }
        let node = Node::new(post);
        if state.faces_future(node.data.side) {
            return self.wait_for_future(state, &node, limit);
        }
        let mut deadline = state.due();
        // SAFETY: the node is new, and the closure runs no user code and does not unwind.
        let outcome = unsafe {
            WaitEntry { lock: self, queue }.wait_with(
                state,
                End::Back,
                &node,
                #[inline(always)]
                |state, wait| {
                    // On an unbuffered channel, a waiter is what makes the other side ready.
                    self.publish_waiter(state);
                    deadline = deadline.min(limit.deadline());
                    wait.block(deadline)
                },
            )
        };
        limit.end_wait(outcome, deadline);
    }

    /// The future must find the caller waiting, so its waker runs after the wait has begun.
    #[cold]
    fn wait_for_future(&self, mut state: Guard<T>, node: &Node<Post>, limit: &mut Timeout) {
        let relay = ProxyWaiter::begin();
        // SAFETY: both stay here, and nothing unwinds, until the node is out of the queue.
        unsafe { state.queue(&node.data).push(End::Back, &relay.record, node) };
        let deadline = limit.deadline();
        self.publish(state, ());
        let outcome = relay.end(Some(deadline));
        if !node.take_popped() {
            // SAFETY: it has been in no other channel's queue.
            unsafe { self.delist(node) };
        }
        limit.end_wait(outcome, deadline);
    }

    /// Completes a send arm that has won.
    pub fn send_granted(&self, grant: Grant, value: T) -> Result<(), T> {
        match grant {
            // SAFETY: it waited on this channel, so for a `T`.
            Grant::Receiver(receiver) => unsafe { receiver.put(value) },
            Grant::Closed => return Err(value),
            Grant::Place | Grant::LentPlace => {
                let mut state = self.lock();
                state.end_promise(&grant);
                if state.is_closed {
                    return Err(value);
                }
                match state.receivers.pop() {
                    None => state.buffer.push_back(value),
                    Some(receiver) => {
                        let sender = state.admit_sender();
                        // SAFETY: as above.
                        unsafe { receiver.put(value) };
                        self.publish(state, (sender, receiver));
                        return Ok(());
                    }
                }
                self.publish(state, ());
            }
        }
        Ok(())
    }

    /// Returns whether it was open.
    pub fn close(&self) -> bool {
        self.change(|state| !std::mem::replace(&mut state.is_closed, true))
    }

    /// Closes it for good. The messages are the caller's to drop.
    pub fn abandon(&self) -> VecDeque<T> {
        self.change(|state| {
            state.is_closed = true;
            std::mem::take(&mut state.buffer)
        })
    }

    /// Makes a change after which every waiter must look again.
    pub fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.lock();
        let (result, everyone) = (change(&mut state), state.claim_everyone());
        self.publish(state, everyone);
        result
    }
}

/// Gives a select whose send arm has been chosen its receiver, and waits for the value. The receiver is committed:
/// neither a timeout nor a kill ends this wait. If the select gives up, the slot stays empty.
#[cold]
fn meet(sender: WakeGuard<Post>, post: Post) {
    let (me, node, mut queue) = (current::me(), Node::new(post), Queue::new());
    let _shield = Shield::raise();
    let wait = Wait::begin(&me);
    // SAFETY: nothing else can win this wait, so the node is claimed at once, and the wait lasts until it is woken.
    unsafe { queue.push(End::Back, &me, &node) };
    sender.grant(Grant::Receiver(queue.pop().expect("a shielded wait is won only through its node")));
    drop(sender);
    wait.block(Time::NEVER);
}

/// A channel as a select sees it, whatever the type of its messages.
pub trait Port {
    /// Does what the post asks if that needs no wait. A receiver that gets nothing has found the channel closed, and
    /// a sender finds a grant in its post.
    ///
    /// # Safety
    /// A typed slot is of this channel's type.
    unsafe fn attempt(&self, post: &Post) -> bool;

    /// Links the node, and returns when its waiter should look again; or `None` if there is no need to wait, or
    /// the wait needs a relay and `me` is none.
    ///
    /// # Safety
    /// As for `attempt` and for [`Queue::push`].
    unsafe fn enlist(&self, me: &Record, node: &Node<Post>) -> Option<Time>;

    /// Whether a wait with this post must be a [`ProxyWaiter`]'s, as things stand.
    fn needs_relay(&self, post: &Post) -> bool;

    /// # Safety
    /// The node is in this channel's queues or in none.
    unsafe fn delist(&self, node: &Node<Post>);

    /// Whether a waiter that was claimed has its message or its grant.
    ///
    /// # Safety
    /// As for `attempt`.
    unsafe fn is_served(&self, post: &Post) -> bool;

    /// A receive arm has given up.
    fn invite(&self);

    /// While this is set, an attempt to receive would fail.
    fn dryness(&self) -> &AtomicBool;

    /// Takes back the place that was granted to a select which has not sent.
    fn return_place(&self, grant: &Grant);

    /// Takes back the message, if there is one, of a select that has not completed its receive.
    ///
    /// # Safety
    /// Only this channel has filled the stash.
    unsafe fn return_message(&self, stash: &Stash);
}

impl<T> Port for Channel<T> {
    fn invite(&self) {
        if !self.is_dry.load(Relaxed) {
            self.invite_with(self.lock());
        }
    }

    fn dryness(&self) -> &AtomicBool {
        &self.is_dry
    }

    unsafe fn attempt(&self, post: &Post) -> bool {
        if post.side == Side::Receive && self.is_dry.load(Relaxed) {
            return false;
        }
        loop {
            let mut state = self.lock();
            if post.is_observer() {
                return state.looks_ready(post.side, None);
            }
            if post.side == Side::Send {
                // A place is preferred: it leaves a receiver its timeout while the value is computed.
                let grant = if state.is_closed {
                    Grant::Closed
                } else if state.has_room() {
                    state.promise_place()
                } else if let Some(receiver) = state.receivers.pop() {
                    Grant::Receiver(receiver)
                } else if state.has_lent_place() {
                    state.promise_lent_place()
                } else {
                    return false;
                };
                post.grant(grant);
                return true;
            }
            // SAFETY: the caller's promise.
            unsafe {
                let mut slot = None;
                match state.take(&mut slot) {
                    Taken::Value(sender) => {
                        self.publish(state, sender);
                        slot.into_iter().for_each(|value| post.put(value));
                    }
                    Taken::Promise(sender) => {
                        drop(state);
                        meet(sender, Post::new(Side::Receive, post.slot));
                        if !post.is_filled::<T>() {
                            continue;
                        }
                    }
                    Taken::Closed => {}
                    Taken::Nothing => {
                        self.is_dry.store(state.schedule.is_none() && !state.faces_future(Side::Receive), Relaxed);
                        return false;
                    }
                }
            }
            return true;
        }
    }

    unsafe fn enlist(&self, me: &Record, node: &Node<Post>) -> Option<Time> {
        let mut state = self.lock();
        let faces_future = state.faces_future(node.data.side) && !node.data.is_observer();
        let is_ready = match node.data.is_observer() {
            true => state.looks_ready(node.data.side, Some(me)),
            false => state.is_ready(node.data.side, Some(me)),
        };
        if is_ready || faces_future && !me.is_relay() {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe { state.queue(&node.data).push(End::Back, me, node) };
        let due = state.due();
        if node.data.is_observer() {
            state.has_audience = true;
        } else if faces_future {
            self.publish(state, ());
        } else {
            self.publish_waiter(state);
        }
        Some(due)
    }

    fn needs_relay(&self, post: &Post) -> bool {
        !post.is_observer() && self.lock().faces_future(post.side)
    }

    unsafe fn delist(&self, node: &Node<Post>) {
        // SAFETY: the caller's promise.
        unsafe { self.lock().queue(&node.data).remove(node) }
    }

    unsafe fn is_served(&self, post: &Post) -> bool {
        // SAFETY: the caller's promise.
        post.has_grant() || post.side == Side::Receive && unsafe { post.is_filled::<T>() }
    }

    unsafe fn return_message(&self, stash: &Stash) {
        // SAFETY: the caller's promise.
        if let Some(message) = unsafe { stash.take::<T>() } {
            // Even if its place has been filled since. A timer's is only an `Instant`, which a reset must not find.
            self.change(|state| state.schedule.is_none().then(|| state.buffer.push_front(message)));
        }
    }

    fn return_place(&self, grant: &Grant) {
        let mut state = self.lock();
        state.end_promise(grant);
        let sender = state.admit_sender();
        self.publish(state, sender);
    }
}
