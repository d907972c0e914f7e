//! What a channel's lock guards, and every step that is taken under it.
//!
//! One structure serves all kinds of channel: an unbuffered one has a capacity of zero, an unbounded one has the
//! largest, and a timer's has a [`Schedule`] in place of senders. Apart from waiters who are leaving:
//!
//! - if a receiver waits, the buffer is empty, so a sender hands its value straight over;
//! - if a sender waits, there is no room, so a receiver that makes room gives it to the first of them;
//! - nobody waits on a closed channel.
//!
//! A waiter that is woken with nothing to show for it, as by a close, simply tries again. Futures are in none of
//! these queues, and can make an unbuffered channel hold messages: see `pending.rs`.

use super::pending::{Notified, Pending};
use super::post::{Grant, Post, Side};
use super::schedule::Schedule;
use crate::sched::Record;
use crate::sys::time::Time;
use crate::wait::queue::{Queue, WakeGuard, WakeList};
use std::collections::VecDeque;
use std::task::Poll;

pub const UNBOUNDED: usize = usize::MAX;

#[repr(C)]
pub struct State<T> {
    pub is_closed: bool,
    /// An observer or a future may be waiting. One flag for both keeps them off the fast path.
    pub has_audience: bool,
    pub receivers: Queue<Post>,
    pub senders: Queue<Post>,
    /// They want to know when an operation would succeed, and take part in none.
    pub observers: Queue<Post>,
    pub buffer: VecDeque<T>,
    /// The capacity, less the places that are promised to selects whose values are still to come.
    pub places: usize,
    /// Messages that have left the buffer since someone last had to wait. Many show a stream.
    pub run: usize,
    pub schedule: Option<Box<Schedule<T>>>,
    /// `None` until a future has had to wait.
    pub pending: Option<Box<Pending>>,
}

/// What a receiver finds.
pub enum Taken {
    /// It is in the receiver's slot. This is the sender, if any, who is to be woken.
    Value(Option<WakeGuard<Post>>),
    /// A select has been made to choose its send arm, and has yet to compute the value.
    Promise(WakeGuard<Post>),
    Closed,
    Nothing,
}

/// An assignment would keep a copy of the value while it drops what is not there.
#[inline(always)]
fn fill<T>(empty: &mut Option<T>, value: Option<T>) {
    // SAFETY: it is a reference.
    unsafe { std::ptr::write(empty, value) }
}

impl<T> State<T> {
    pub fn new(buffer: VecDeque<T>, places: usize, schedule: Option<Box<Schedule<T>>>) -> Self {
        let (receivers, senders, observers) = (Queue::new(), Queue::new(), Queue::new());
        Self {
            is_closed: false,
            has_audience: false,
            receivers,
            senders,
            observers,
            buffer,
            places,
            run: 0,
            schedule,
            pending: None,
        }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.buffer.len() < self.places
    }

    pub fn has_lent_place(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| self.buffer.len() < pending.lent_places())
    }

    /// `slot` is empty. A value that was returned instead would be copied at each step of its way out.
    #[inline(always)]
    pub fn take(&mut self, slot: &mut Option<T>) -> Taken {
        if let Some(value) = self.buffer.pop_front() {
            fill(slot, Some(value));
            self.run = self.run.wrapping_add(1);
            self.shrink();
            return Taken::Value(self.admit_sender());
        }
        if let Some(sender) = self.senders.pop() {
            // SAFETY: it waits on this channel, so with a `T`.
            fill(slot, unsafe { sender.take() });
            return if slot.is_some() { Taken::Value(Some(sender)) } else { Taken::Promise(sender) };
        }
        match &mut self.schedule {
            _ if self.is_closed => Taken::Closed,
            Some(schedule) => match schedule.take() {
                Poll::Ready(Some(value)) => (fill(slot, Some(value)), Taken::Value(None)).1,
                Poll::Ready(None) => Taken::Closed,
                Poll::Pending => Taken::Nothing,
            },
            None => Taken::Nothing,
        }
    }

    /// For a future, which cannot stay for a select's value.
    pub fn take_without_promise(&mut self, slot: &mut Option<T>) -> Taken {
        if self.buffer.is_empty() {
            if let Some(sender) = self.senders.pop_if(|post| !post.is_send_arm()) {
                // SAFETY: it waits on this channel, so with a `T`.
                fill(slot, Some(unsafe { sender.take() }.expect("only a send arm has no value")));
                return Taken::Value(Some(sender));
            }
            if !self.senders.is_empty() {
                return Taken::Nothing;
            }
        }
        self.take(slot)
    }

    /// Promises a lent place to the first sender, if that is a select.
    pub fn lend_to_select(&mut self) -> Option<WakeGuard<Post>> {
        let select = if self.has_lent_place() { self.senders.pop_if(Post::is_send_arm)? } else { return None };
        select.grant(self.promise_lent_place());
        Some(select)
    }

    /// Gives a free place, if there is one, to the first sender who waits.
    #[inline(always)]
    pub fn admit_sender(&mut self) -> Option<WakeGuard<Post>> {
        if self.senders.is_empty() || !self.has_room() {
            return None;
        }
        let sender = self.senders.pop()?;
        // SAFETY: it waits on this channel, so with a `T`.
        match unsafe { sender.take() } {
            Some(value) => self.buffer.push_back(value),
            None => sender.grant(self.promise_place()),
        }
        Some(sender)
    }

    pub fn promise_place(&mut self) -> Grant {
        self.places -= 1;
        Grant::Place
    }

    pub fn promise_lent_place(&mut self) -> Grant {
        self.pending.get_or_insert_default().promised += 1;
        Grant::LentPlace
    }

    /// Undoes either promise.
    pub fn end_promise(&mut self, grant: &Grant) {
        match grant {
            Grant::LentPlace => self.pending.get_or_insert_default().promised -= 1,
            _ => self.places += 1,
        }
    }

    /// An unbounded channel gives back what a burst took.
    #[inline]
    pub fn shrink(&mut self) {
        const KEPT: usize = 1024;
        let (len, capacity) = (self.buffer.len(), self.buffer.capacity());
        if capacity > KEPT && len < capacity / 4 && self.places > UNBOUNDED / 2 && size_of::<T>() > 0 {
            self.buffer.shrink_to(KEPT.max(2 * len.next_power_of_two()));
        }
    }

    /// Whether an operation by `me`, a select or a future, would not have to wait.
    pub fn is_ready(&self, side: Side, me: Option<&Record>) -> bool {
        self.is_closed
            || match side {
                Side::Send => self.has_room() || self.receivers.has_waiter(me) || self.has_lent_place(),
                Side::Receive => !self.buffer.is_empty() || self.senders.has_waiter(me) || self.is_due(),
            }
    }

    /// The same for an observer, to whom a sending future counts as a sender who waits.
    pub fn looks_ready(&self, side: Side, me: Option<&Record>) -> bool {
        self.is_ready(side, me) || side == Side::Receive && self.faces_future(side)
    }

    pub fn is_due(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.is_due())
    }

    /// When a receiver should look again by itself.
    #[inline(always)]
    pub fn due(&self) -> Time {
        self.schedule.as_ref().map_or(Time::NEVER, |schedule| schedule.time())
    }

    #[inline(always)]
    pub fn queue(&mut self, post: &Post) -> &mut Queue<Post> {
        match post.side {
            _ if post.is_observer() => &mut self.observers,
            Side::Send => &mut self.senders,
            Side::Receive => &mut self.receivers,
        }
    }

    pub fn claim_ready_observers(&mut self) -> WakeList<Post> {
        let (can_send, can_receive) = (self.looks_ready(Side::Send, None), self.looks_ready(Side::Receive, None));
        let mut claims = WakeList::new();
        self.observers.pop_all(&mut claims, |post| if post.side == Side::Send { can_send } else { can_receive });
        claims
    }

    /// Whether a waiter on this side must notify a future once it is in its queue.
    #[inline(always)]
    pub fn faces_future(&self, side: Side) -> bool {
        self.has_audience && self.has_future(side.other())
    }

    #[cold]
    fn has_future(&self, side: Side) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.has_waker(side))
    }

    pub fn notify_futures(&mut self) -> Notified {
        let can_go_on = |side| self.has_future(side) && self.is_ready(side, None);
        let (can_send, can_receive, due) = (can_go_on(Side::Send), can_go_on(Side::Receive), self.due());
        let is_closed = self.is_disconnected();
        match &mut self.pending {
            Some(pending) if is_closed => pending.notify_all(),
            Some(pending) => pending.notify_oldest(can_send, can_receive || !pending.alarm.is_set_for(due)),
            None => Notified::NOBODY,
        }
    }

    /// Lowers the flag if nobody is left.
    pub fn review_audience(&mut self) {
        self.has_audience = !self.observers.is_empty() || self.has_future(Side::Send) || self.has_future(Side::Receive);
    }

    pub fn is_disconnected(&self) -> bool {
        self.is_closed || self.schedule.as_ref().is_some_and(|schedule| schedule.has_closed())
    }

    pub fn claim_everyone(&mut self) -> WakeList<Post> {
        let mut claims = WakeList::new();
        for queue in [&mut self.receivers, &mut self.senders, &mut self.observers] {
            queue.pop_all(&mut claims, |_| true);
        }
        claims
    }
}
