//! What a channel's lock guards, and every step that is taken under it.
//!
//! One structure serves all kinds of channel. An unbuffered one has a capacity of zero, and the channel of a timer or
//! a context has a [`Schedule`] in place of senders. Apart from waiters that are leaving:
//!
//! - if a receiver waits, the buffer is empty, so a sender hands its message straight over;
//! - if a sender waits, there is no room, so a receiver that makes room gives it to the first of them;
//! - nobody waits on a closed channel.
//!
//! A waiter that is woken without being served, as by a close, tries again. Futures are in none of these queues, and
//! can make an unbuffered channel hold messages: see `pending.rs`.
//!
//! Messages are passed by reference to an `Option`. A debug build gives each move a copy of its own on the stack.

use super::pending::{Notified, Pending};
use super::schedule::Schedule;
use super::seats::Seats;
use super::sleeper::Sleeper;
use super::timer::Setting;
use super::waiter::{ChanWaiter, SendPermit, Side};
use crate::fiber::prefetch;
use crate::sched::{Task, Whereabouts};
use crate::sys::time::Time;
use crate::sys::{clock, parking};
use crate::wait::queue::{End, Node, Queue, WakeGuard, WakeList};
use std::collections::VecDeque;

/// The fields that every send and receive writes share the lock's cache line. The next line has those that they read.
#[repr(C)]
pub struct State<T> {
    pub is_closed: bool,
    /// A watcher or a future may be waiting, or an epoch may be odd. One flag for all keeps them off the fast path.
    pub has_watchers: bool,
    pub sleeper: Option<Sleeper>,
    pub buffer: VecDeque<T>,
    pub receivers: Queue<ChanWaiter>,
    pub senders: Queue<ChanWaiter>,
    /// Of the goroutine that began to wait last. Mostly it is the only one.
    pub last_waiter: Whereabouts,
    /// The capacity, less the places that are reserved for send arms whose messages are still to come.
    pub places: isize,
    pub schedule: Option<Box<Schedule<T>>>,
    pub capacity: Option<usize>,
    /// `None` until a future has had to wait.
    pub pending: Option<Box<Pending>>,
    /// One queue for each side, so that a change never walks past watchers that it does not concern.
    watchers: [Queue<ChanWaiter>; 2],
    /// By side. A select that finds the side not ready makes its epoch odd, and the epoch rises once the side is ready.
    pub epochs: [u64; 2],
}

/// Why an operation did not happen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    WouldWait,
    Closed,
}

/// An operation that has happened gives the waiter on the other side, if any, that must now be woken.
pub type Attempt = Result<Option<WakeGuard<ChanWaiter>>, Failure>;

/// Which places in the buffer a send may use.
#[derive(Clone, Copy)]
pub enum Room {
    Capacity,
    /// Also those that futures lend to an unbuffered channel.
    Lent,
    /// The one that was reserved for it.
    Reserved,
}

/// Unlike an assignment, this keeps no copy of the message while it checks for an old one to drop.
#[inline(always)]
pub fn fill<T>(empty: &mut Option<T>, message: Option<T>) {
    // SAFETY: a reference is valid for a write.
    unsafe { std::ptr::write(empty, message) }
}

impl<T> State<T> {
    pub fn new(buffer: VecDeque<T>, capacity: Option<usize>, schedule: Option<Box<Schedule<T>>>) -> Self {
        Self {
            is_closed: false,
            has_watchers: false,
            receivers: Queue::new(),
            sleeper: None,
            senders: Queue::new(),
            last_waiter: Whereabouts::default(),
            buffer,
            capacity,
            places: capacity.and_then(|capacity| capacity.try_into().ok()).unwrap_or(isize::MAX),
            schedule,
            pending: None,
            watchers: [Queue::new(), Queue::new()],
            epochs: [0; 2],
        }
    }

    #[inline(always)]
    pub fn has_room(&self, room: Room) -> bool {
        let lent = match (room, &self.pending) {
            (Room::Reserved, _) => return true,
            (Room::Lent, Some(pending)) if self.capacity == Some(0) => pending.lent_places(),
            _ => 0,
        };
        self.buffer.len().cast_signed() < self.places + lent.cast_signed()
    }

    /// Every way of sending ends here. The message stays where it is if the send fails.
    #[inline(always)]
    pub fn offer(&mut self, message: &mut Option<T>, room: Room) -> Attempt {
        self.prefetch_first(&self.receivers);
        if let Some(receiver) = self.receivers.pop() {
            // SAFETY: it waits on this channel, so for a `T`.
            unsafe { receiver.put(message) };
            return Ok(Some(receiver));
        } else if self.is_closed {
            return Err(Failure::Closed);
        } else if !self.has_room(room) {
            return Err(Failure::WouldWait);
        }
        self.push(message.take().expect("a sender has a message"));
        Ok(None)
    }

    /// Every way of receiving ends here. It fills the empty `slot`, unless the sender that it returns is a send arm,
    /// which has yet to compute its message. A sender that `accepts` refuses stays in the queue.
    #[inline(always)]
    pub fn take(&mut self, slot: &mut Option<T>, accepts: impl Fn(&ChanWaiter) -> bool) -> Attempt {
        if let Some(message) = self.buffer.pop_front() {
            fill(slot, Some(message));
            self.shrink();
            return Ok(self.admit_sender());
        }
        self.prefetch_first(&self.senders);
        if let Some(sender) = self.senders.pop_if(accepts) {
            // SAFETY: it waits on this channel, so with a `T`.
            fill(slot, unsafe { sender.take() });
            return Ok(Some(sender));
        }
        if self.schedule.is_some() {
            fill(slot, self.take_tick());
        }
        match slot {
            Some(_) => Ok(None),
            None if self.is_disconnected() => Err(Failure::Closed),
            None => Err(Failure::WouldWait),
        }
    }

    /// The waiter's node leads to its task, and that to its fiber. This saves waiting for each of them in turn.
    #[inline(always)]
    fn prefetch_first(&self, queue: &Queue<ChanWaiter>) {
        if !queue.is_empty() && prefetch::is_worthwhile() {
            self.last_waiter.prefetch();
        }
    }

    #[cold]
    fn take_tick(&mut self) -> Option<T> {
        let tick = self.schedule.as_mut()?.take()?;
        // The timer was ready, though no change has said so.
        self.epochs[Side::Receive as usize] += 2;
        Some(tick)
    }

    /// Gives a free place, if there is one, to the first sender that waits.
    #[inline(always)]
    pub fn admit_sender(&mut self) -> Option<WakeGuard<ChanWaiter>> {
        if self.senders.is_empty() { None } else { self.admit(Room::Capacity, |_| true) }
    }

    pub fn admit(&mut self, room: Room, accepts: impl Fn(&ChanWaiter) -> bool) -> Option<WakeGuard<ChanWaiter>> {
        let sender = if self.has_room(room) { self.senders.pop_if(accepts)? } else { return None };
        // SAFETY: it waits on this channel, so with a `T` or for a permit of this channel's.
        unsafe {
            match sender.take() {
                Some(message) => self.push(message),
                None => sender.grant(self.reserve()),
            }
        }
        Some(sender)
    }

    pub fn reserve(&mut self) -> SendPermit {
        self.places -= 1;
        SendPermit::Place
    }

    #[inline(always)]
    fn push(&mut self, message: T) {
        if self.buffer.len() == self.buffer.capacity() {
            self.grow();
        }
        self.buffer.push_back(message);
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        parking::forbid(|| self.buffer.reserve(1));
    }

    /// An unbounded channel gives back the memory that a burst took.
    #[inline]
    pub fn shrink(&mut self) {
        const KEPT: usize = 1024;
        let (len, allocated) = (self.buffer.len(), self.buffer.capacity());
        if allocated > KEPT && len < allocated / 4 && self.capacity.is_none() && size_of::<T>() > 0 {
            parking::forbid(|| self.buffer.shrink_to(KEPT.max(2 * len.next_power_of_two())));
        }
    }

    /// Whether a select or a future would not have to wait. A select that is in the queues gives its task as `me`.
    pub fn is_ready(&mut self, side: Side, me: Option<&Task>) -> bool {
        let can_proceed = match side {
            Side::Send => self.has_room(Room::Lent) || self.receivers.has_waiter(me),
            Side::Receive => self.len() > 0 || self.senders.has_waiter(me),
        };
        can_proceed || self.is_disconnected()
    }

    /// The same for a watcher, to which a sending future counts as a sender that waits.
    pub fn looks_ready(&mut self, side: Side, me: Option<&Task>) -> bool {
        self.is_ready(side, me) || side == Side::Receive && self.faces_future(side)
    }

    #[inline]
    pub fn is_disconnected(&self) -> bool {
        self.is_closed || self.schedule.as_ref().is_some_and(|schedule| schedule.has_closed())
    }

    pub fn len(&mut self) -> usize {
        self.buffer.len() + usize::from(self.schedule.as_mut().is_some_and(|schedule| schedule.has_message()))
    }

    /// When the clock makes the channel ready.
    pub fn due(&mut self) -> Time {
        self.schedule.as_mut().map_or(Time::NEVER, |schedule| schedule.due())
    }

    pub fn timer(&mut self) -> Option<&mut Setting> {
        self.schedule.as_mut()?.timer()
    }

    /// Links a waiter other than that of a plain send or receive.
    ///
    /// # Safety
    /// As for [`Queue::push`], with `leave` in place of `remove`.
    #[inline]
    pub unsafe fn join(&mut self, end: End, task: &Task, node: &Node<ChanWaiter>) {
        let is_crowded = self.schedule.is_some() && prefetch::is_worthwhile() && !self.queue(&node.data).is_empty();
        node.data.seat.set(None);
        // Seats change the order of wake-ups, and a simulation must not depend on what else the process runs.
        let queue = match self.seats().filter(|_| is_crowded && clock::simulated_run().is_none()) {
            Some(seats) => seats.take(&node.data),
            None => self.queue(&node.data),
        };
        // SAFETY: the caller's promise.
        unsafe { queue.push(end, task, node) }
    }

    /// # Safety
    /// The node has joined this channel, and nothing else since.
    #[inline]
    pub unsafe fn leave(&mut self, node: &Node<ChanWaiter>) {
        // SAFETY: `join` chose the same place, since a waiter does not change clocks.
        unsafe {
            match node.data.seat.get() {
                Some(seat) => self.seats().expect("the seat is this channel's").leave(seat, node),
                None => self.queue(&node.data).remove(node),
            }
        }
    }

    fn seats(&mut self) -> Option<&mut Seats> {
        self.schedule.as_mut()?.seats()
    }

    fn queue(&mut self, waiter: &ChanWaiter) -> &mut Queue<ChanWaiter> {
        self.sleeper = None;
        match waiter.side {
            side if waiter.is_watcher() => &mut self.watchers[side as usize],
            Side::Send => &mut self.senders,
            Side::Receive => match self.schedule.as_mut().and_then(|schedule| schedule.timer()) {
                Some(timer) => &mut timer.receivers,
                None => &mut self.receivers,
            },
        }
    }

    /// Whether a future waits on the other side, so that a waiter on this side must notify it.
    #[inline]
    pub fn faces_future(&self, side: Side) -> bool {
        self.has_watchers && self.has_future(if side == Side::Send { Side::Receive } else { Side::Send })
    }

    /// Inlined, it would have `faces_future` load a line that a plain wait does not need.
    #[inline(never)]
    fn has_future(&self, side: Side) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.has_waker(side))
    }

    pub fn notify_futures(&mut self) -> Notified {
        let [can_send, can_receive] =
            [Side::Send, Side::Receive].map(|side| self.has_future(side) && self.is_ready(side, None));
        let (due, is_closed) = (self.due(), self.is_disconnected());
        match &mut self.pending {
            Some(pending) if is_closed => pending.notify_all(),
            Some(pending) => pending.notify_oldest(can_send, can_receive || !pending.alarm.is_set_for(due)),
            None => Notified::NOBODY,
        }
    }

    /// Pops the watchers and ends the odd epoch of each side that is ready, and brings `has_watchers` up to date.
    pub fn pop_ready_watchers(&mut self) -> WakeList<ChanWaiter> {
        let (mut ready, mut has_watchers) = (WakeList::new(), false);
        for (index, side) in [Side::Send, Side::Receive].into_iter().enumerate() {
            let is_watched = !self.watchers[index].is_empty() || self.epochs[index] % 2 == 1;
            if is_watched && self.looks_ready(side, None) {
                self.watchers[index].pop_all(&mut ready, |_| true);
                self.epochs[index] = self.epochs[index].next_multiple_of(2);
            } else {
                has_watchers |= is_watched;
            }
            has_watchers |= self.has_future(side);
        }
        self.has_watchers = has_watchers;
        ready
    }

    /// Those that wait to receive from a channel that is no timer's, or watch for that.
    pub fn receiving_tasks(&self) -> impl Iterator<Item = &Task> {
        self.receivers.tasks().chain(self.watchers[Side::Receive as usize].tasks())
    }

    pub fn pop_everyone(&mut self) -> WakeList<ChanWaiter> {
        let mut everyone = WakeList::new();
        for queue in [&mut self.receivers, &mut self.senders].into_iter().chain(&mut self.watchers) {
            queue.pop_all(&mut everyone, |_| true);
        }
        if let Some(seats) = self.seats() {
            seats.pop_all(&mut everyone);
        }
        everyone
    }
}
