//! A channel's plain operations, each from start to end. `selectable.rs` has those of a select.
//!
//! There is one lock, held for a few instructions. It costs one read-modify-write, as a lock-free queue would, or
//! none while one thread alone uses the channel; and it lets a message go straight from one waiter's stack to
//! another's. No message is dropped, and nobody is woken, under it.

use super::sleeper::{self, SleeperHint};
use super::state::{Failure, Room, State, fill};
use super::waiter::{ChanWaiter, SendPermit, Side};
use crate::sched::{NoKillGuard, current};
use crate::sched::{Outcome, worker};
use crate::sys::biased_lock::BiasedLock;
use crate::sys::spin_lock::SpinGuard;
use crate::sys::time::Time;
use crate::wait::queue::{End, Lock, Node, Queue, WaitEntry, WakeGuard, WakeList};
use crate::wait::{ProxyWaiter, Timeout, Wait};

pub struct Channel<T>(BiasedLock<State<T>>);

pub struct TimedOut;

pub type Guard<'a, T> = SpinGuard<'a, State<T>>;

impl<T> Lock for Channel<T> {
    type State = State<T>;

    #[inline(always)]
    fn lock(&self) -> Guard<'_, T> {
        // SAFETY: this owner belongs to the M that is running the caller, so no other thread locks with it.
        unsafe { self.0.lock(current::bias_owner(), worker::note_contention) }
    }
}

/// Releases the lock after a change that may have made an operation ready. `served` holds the waiters that the caller
/// has served. They are woken before any future's waker runs, since that may wait for one of them.
#[inline(always)]
pub fn publish<T, W>(state: Guard<T>, served: W) {
    #[cold]
    #[inline(never)]
    fn notify_all<T, W>(mut state: Guard<T>, served: W) {
        let futures = state.notify_futures();
        publish_to_watchers(state);
        drop(served);
        futures.wake();
    }
    if state.has_watchers {
        return notify_all(state, served);
    }
    drop(state);
    drop(served);
}

/// The same, but it runs no waker, so the caller may have begun a wait.
#[inline(always)]
pub fn publish_to_watchers<T>(state: Guard<T>) {
    #[cold]
    fn notify<T>(mut state: Guard<T>) {
        let watchers = state.pop_ready_watchers();
        drop((state, watchers));
    }
    if state.has_watchers {
        notify(state);
    }
}

/// A receiver gives up. If a future is waiting to send, it may leave its message for the next receiver.
#[inline]
pub fn invite<T>(mut state: Guard<T>) {
    if state.faces_future(Side::Receive) {
        state.pending.get_or_insert_default().has_invitation = true;
        publish(state, ());
    }
}

impl<T> Channel<T> {
    pub fn new(state: State<T>) -> Self {
        Self(BiasedLock::new(state))
    }

    /// Takes the message, or leaves it where it is if the channel is closed or the time is up.
    #[inline(always)]
    pub fn send(&self, message: &mut Option<T>, timeout: Timeout, hint: &SleeperHint) -> Result<(), TimedOut> {
        hint.prefetch(self);
        // A sender that can wait takes no lent place, so that it learns whether the future has taken the message.
        let room = if timeout.is_expired() { Room::Lent } else { Room::Capacity };
        let Err(state) = self.try_send(message, room, Some(hint)) else { return Ok(()) };
        // Only this copy has its address taken, so the fast path can keep the message in registers.
        let mut unsent = message.take();
        // SAFETY: the guard is this channel's.
        let result = unsafe { self.send_slowly(state, &mut unsent, timeout) };
        fill(message, unsent);
        result
    }

    /// Sends as `send` does, or returns the lock, still held, if that would have to wait.
    #[inline(always)]
    fn try_send(&self, message: &mut Option<T>, room: Room, hint: Option<&SleeperHint>) -> Result<(), Guard<'_, T>> {
        let mut state = self.lock();
        if let Some(sleeper) = state.hand_to_sleeper(message) {
            drop(state);
            if let Some(hint) = hint {
                hint.remember(sleeper.task());
            }
            sleeper.ready_cold();
            return Ok(());
        }
        match state.offer(message, room) {
            Ok(Some(receiver)) => {
                drop(state);
                receiver.wake();
            }
            Ok(None) => publish(state, ()),
            Err(Failure::Closed) => {}
            Err(Failure::WouldWait) => return Err(state),
        }
        Ok(())
    }

    /// # Safety
    /// The guard is this channel's.
    #[inline(never)]
    unsafe fn send_slowly<'a>(
        &'a self,
        mut state: Guard<'a, T>,
        message: &mut Option<T>,
        mut timeout: Timeout,
    ) -> Result<(), TimedOut> {
        while !timeout.is_expired() {
            // SAFETY: the guard is the caller's or that of `try_send`.
            unsafe { self.wait(state, Side::Send, message, &mut timeout) };
            let retry = message.is_some().then(|| self.try_send(message, Room::Capacity, None));
            let Some(Err(again)) = retry else { return Ok(()) };
            state = again;
        }
        Err(TimedOut)
    }

    /// Gives up a reserved place, after sending the message, if there is one, unless the channel has closed.
    pub fn end_reservation(&self, message: &mut Option<T>) {
        let mut state = self.lock();
        state.places += 1;
        let receiver = message.is_some().then(|| state.offer(message, Room::Reserved));
        let sender = state.admit_sender();
        publish(state, (sender, receiver));
    }

    /// Fills the empty `slot`, or leaves it empty if the channel is closed or the time is up. It does not wait for a
    /// schedule, and gives up at once instead.
    #[inline(always)]
    pub fn receive(&self, slot: &mut Option<T>, mut timeout: Timeout) -> Result<(), TimedOut> {
        while let Err(state) = self.try_receive(slot) {
            if timeout.is_expired() || state.schedule.is_some() {
                invite(state);
                return Err(TimedOut);
            }
            let mut given = None;
            // SAFETY: the guard is this channel's.
            unsafe { self.wait(state, Side::Receive, &mut given, &mut timeout) };
            if given.is_some() {
                fill(slot, given);
                break;
            }
        }
        Ok(())
    }

    /// Receives as `receive` does, or returns the lock, still held, if that would have to wait.
    #[inline(always)]
    pub fn try_receive(&self, slot: &mut Option<T>) -> Result<(), Guard<'_, T>> {
        while slot.is_none() {
            let mut state = self.lock();
            match state.take(slot, |_| true) {
                Ok(Some(arm)) if slot.is_none() => {
                    drop(state);
                    // SAFETY: the arm was waiting on this channel.
                    fill(slot, unsafe { meet(arm) });
                }
                Ok(sender) => publish(state, sender),
                Err(Failure::Closed) => break,
                Err(Failure::WouldWait) => return Err(state),
            }
        }
        Ok(())
    }

    /// Moves up to `most` buffered messages to `batch`, which has room for them, under one hold of the lock.
    pub fn drain(&self, batch: &mut Vec<T>, most: usize) {
        let (mut senders, mut state) = (WakeList::new(), self.lock());
        for _ in 0..most {
            let Some(message) = state.buffer.pop_front() else { break };
            batch.push(message);
            senders.add(state.admit_sender());
        }
        state.shrink();
        publish(state, senders);
    }

    /// Waits once. The slot is unchanged if nobody has served the wait.
    ///
    /// # Safety
    /// The guard is this channel's.
    #[inline(always)]
    unsafe fn wait(&self, mut state: Guard<T>, side: Side, slot: &mut Option<T>, timeout: &mut Timeout) {
        let me = current::me();
        let arm = (side == Side::Receive && state.receivers.is_empty()).then_some(0);
        state.note_waiter(&me, arm);
        let node = Node::new(ChanWaiter::typed(side, slot));
        let queue: fn(&mut State<T>) -> &mut Queue<ChanWaiter> =
            if side == Side::Send { |state| &mut state.senders } else { |state| &mut state.receivers };
        // SAFETY: the node is new, and is out of this channel's queue before it goes or anything unwinds.
        let outcome = unsafe {
            if state.faces_future(side) {
                self.wait_for_future(state, &node, timeout.deadline())
            } else {
                WaitEntry { lock: self, queue }.wait_with(
                    state,
                    End::Back,
                    &node,
                    #[inline(always)]
                    |state, wait| {
                        // On an unbuffered channel, a waiter is what makes the other side ready.
                        publish_to_watchers(state);
                        wait.block(timeout.deadline())
                    },
                )
            }
        };
        if side == Side::Receive && outcome.handed_arm().is_some() {
            // SAFETY: the wait was on this channel.
            fill(slot, Some(unsafe { sleeper::collect() }));
        }
        let deadline = timeout.deadline();
        timeout.end_wait(outcome, deadline);
    }

    /// The future must find the caller waiting, so its waker has to run during the wait, and that takes a proxy.
    ///
    /// # Safety
    /// The guard is this channel's, and the node is new and has a slot for a `T`.
    #[cold]
    unsafe fn wait_for_future(&self, mut state: Guard<T>, node: &Node<ChanWaiter>, deadline: Time) -> Outcome {
        let proxy = ProxyWaiter::begin();
        // SAFETY: the node and the proxy stay here, and nothing unwinds, until the node is out of the queue.
        unsafe { state.join(End::Back, &proxy.task, node) };
        publish(state, ());
        let outcome = proxy.end(Some(deadline));
        // SAFETY: the node has been in no other queue.
        unsafe { self.lock().leave(node) };
        outcome
    }

    /// Returns whether the channel was open.
    pub fn close(&self) -> bool {
        self.change(|state| !std::mem::replace(&mut state.is_closed, true))
    }

    /// Makes a change after which every waiter must look again.
    pub fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.lock();
        let (result, everyone) = (change(&mut state), state.pop_everyone());
        publish(state, everyone);
        result
    }
}

/// Makes the caller the receiver of a send arm, and waits for the message. Neither a timeout nor a kill ends this wait.
/// It returns `None` if the select gives up.
///
/// # Safety
/// The arm sends a `T`.
#[cold]
unsafe fn meet<T>(arm: WakeGuard<ChanWaiter>) -> Option<T> {
    let mut slot = None;
    let (me, node, mut queue) = (current::me(), Node::new(ChanWaiter::typed(Side::Receive, &mut slot)), Queue::new());
    let _no_kill = NoKillGuard::new();
    let wait = Wait::begin(&me);
    // SAFETY: nothing else can end this wait, so the node is popped at once, and the wait lasts until it is woken.
    unsafe {
        queue.push(End::Back, &me, &node);
        arm.grant(SendPermit::Receiver(queue.pop().expect("only its node ends a wait that cannot be killed")));
    }
    drop(arm);
    wait.block(Time::NEVER);
    slot
}
