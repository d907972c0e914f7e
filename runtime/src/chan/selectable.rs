//! A channel as a select sees it, whatever the type of its messages.

use super::channel::{Channel, invite, publish, publish_to_watchers};
use super::sleeper;
use super::state::Room;
use super::waiter::{ChanWaiter, ErasedSlot, SendPermit, Side};
use crate::sched::Task;
use crate::sys::parking;
use crate::sys::time::Time;
use crate::wait::queue::{End, Lock, Node};

/// What a select that may not wait learns from the arms that it finds not ready.
#[derive(Default)]
pub struct Misses {
    /// The sum of their epochs. Epochs only rise, so an equal sum means equal epochs.
    pub epochs: u64,
    pub faces_future: bool,
}

pub trait Selectable {
    /// Does the waiter's operation if that needs no wait. A receiver that gets nothing has found the channel closed,
    /// and a send arm gets a permit.
    ///
    /// # Safety
    /// The waiter's slot is valid. A typed one is of this channel's type.
    unsafe fn attempt(&self, waiter: &ChanWaiter, misses: Option<&mut Misses>) -> bool;

    /// Links the node, and returns when its waiter should look again. It returns `None` instead if the operation is
    /// ready, or if the wait needs a proxy and `me` is not one.
    ///
    /// # Safety
    /// As for `attempt` and for [`Queue::push`](crate::wait::queue::Queue::push).
    unsafe fn register(&self, me: &Task, node: &Node<ChanWaiter>, position: usize) -> Option<Time>;

    /// Stands in for `unregister` on the arm that has been handed a message, and moves that to its slot.
    ///
    /// # Safety
    /// The waiter was registered here, at the position that the outcome of the caller's wait names.
    unsafe fn collect(&self, waiter: &ChanWaiter);

    /// Unlinks the node, and returns whether it has been served.
    ///
    /// # Safety
    /// The node was registered here, and that wait has ended.
    unsafe fn unregister(&self, node: &Node<ChanWaiter>) -> bool;

    /// Whether the waiter would have to notify a future, which only a wait through a proxy may do.
    fn needs_proxy(&self, waiter: &ChanWaiter) -> bool;

    /// A receive arm has given up.
    fn invite(&self);

    /// Wakes a timer's first receiver if it would otherwise sleep past the timer.
    fn pass_turn(&self);

    /// Takes back the place that was reserved for a select which has not sent.
    fn return_place(&self);

    /// Takes back the message, if there is one, of a select that has not completed its receive.
    ///
    /// # Safety
    /// Only this channel has filled the slot.
    unsafe fn return_message(&self, slot: &ErasedSlot);
}

impl<T> Selectable for Channel<T> {
    unsafe fn attempt(&self, waiter: &ChanWaiter, misses: Option<&mut Misses>) -> bool {
        let mut state = if waiter.is_watcher() {
            let mut state = self.lock();
            if state.looks_ready(waiter.side, None) {
                return true;
            }
            state
        } else if waiter.side == Side::Send {
            let mut state = self.lock();
            // A place is preferred, because it leaves a receiver its timeout while the message is computed.
            let permit = if state.is_closed || state.has_room(Room::Capacity) {
                Some(state.reserve())
            } else {
                let receiver = state.receivers.pop().map(SendPermit::Receiver);
                receiver.or_else(|| state.has_room(Room::Lent).then(|| state.reserve()))
            };
            if let Some(permit) = permit {
                // SAFETY: the arm is on this channel.
                unsafe { waiter.grant(permit) };
                return true;
            }
            state
        } else {
            let mut message = None;
            let Err(state) = self.try_receive(&mut message) else {
                // SAFETY: the slot is for a `T`, and is the caller's own.
                unsafe { waiter.put(&mut message) };
                return true;
            };
            state
        };
        if let Some(misses) = misses {
            state.has_watchers = true;
            state.epochs[waiter.side as usize] |= 1;
            misses.epochs += state.epochs[waiter.side as usize];
            misses.faces_future |= !waiter.is_watcher() && state.faces_future(waiter.side);
        }
        false
    }

    unsafe fn register(&self, me: &Task, node: &Node<ChanWaiter>, position: usize) -> Option<Time> {
        let (mut state, waiter) = (self.lock(), &node.data);
        let faces_future = state.faces_future(waiter.side) && !waiter.is_watcher();
        let is_ready = match waiter.is_watcher() {
            true => state.looks_ready(waiter.side, Some(me)),
            false => state.is_ready(waiter.side, Some(me)),
        };
        if is_ready || faces_future && !me.is_proxy() {
            return None;
        }
        let (end, wakes_at) = match state.timer().filter(|_| !waiter.is_watcher()) {
            Some(timer) => timer.assign_turn(waiter),
            None => (End::Back, state.due()),
        };
        let is_lone_receiver = waiter.side == Side::Receive && !waiter.is_watcher() && state.receivers.is_empty();
        // SAFETY: the caller keeps the node and the task in place until it has called `unregister`.
        unsafe { state.join(end, me, node) };
        state.note_waiter(me, is_lone_receiver.then_some(position));
        if waiter.is_watcher() {
            state.has_watchers = true;
        } else if faces_future {
            publish(state, ());
        } else {
            publish_to_watchers(state);
        }
        Some(wakes_at)
    }

    unsafe fn collect(&self, waiter: &ChanWaiter) {
        // SAFETY: this channel has handed the message over. The slot is for a `T`, and is the caller's own.
        unsafe { waiter.put(&mut Some(sleeper::collect::<T>())) }
    }

    unsafe fn unregister(&self, node: &Node<ChanWaiter>) -> bool {
        if node.take_popped() {
            // SAFETY: whoever popped the node has woken its waiter, and no longer uses the slot.
            return unsafe { node.data.is_served::<T>() };
        }
        // SAFETY: the caller's promise.
        unsafe { self.lock().leave(node) };
        false
    }

    fn needs_proxy(&self, waiter: &ChanWaiter) -> bool {
        !waiter.is_watcher() && self.lock().faces_future(waiter.side)
    }

    fn invite(&self) {
        invite(self.lock());
    }

    fn pass_turn(&self) {
        let late = self.lock().timer().and_then(|timer| timer.pop_late_receiver());
        drop(late);
    }

    fn return_place(&self) {
        self.end_reservation(&mut None);
    }

    unsafe fn return_message(&self, slot: &ErasedSlot) {
        // SAFETY: this channel puts only a `T` there.
        if let Some(message) = unsafe { slot.take::<T>() } {
            // It goes back even if its place has been filled since. A timer's is dropped: a reset must not find it.
            self.change(|state| state.schedule.is_none().then(|| parking::forbid(|| state.buffer.push_front(message))));
        }
    }
}
