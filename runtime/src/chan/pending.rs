//! The futures that wait on a channel.
//!
//! A future may be dropped or forgotten between any two polls. So it leaves only a waker here, and is never handed a
//! message or relieved of one: it is *notified*, and does its operation in its own `poll`.
//!
//! Each change that leaves a side ready notifies that side's oldest future, and a disconnection notifies all. A future
//! that finishes or is dropped counts as such a change, so the turn passes on for as long as there is something to do.
//! A future that finds nothing takes its old place again and notifies nobody, so notifications cannot go in circles.
//!
//! Without a buffer, a sender or receiver who waits joins its queue and then notifies a future, which finds it there.
//! Two futures cannot meet so, for one must finish first. That is the sender: each receiving future *lends* the channel
//! a place in its buffer, and a message that is left there outlasts the future. `try_send` and a select's send arm,
//! which cannot stay for the future's next poll, use those places too.
//!
//! A receiver who only polls would never meet a sending future. So a receiver that gives up *invites* the future,
//! which lends a place until the next sending future finishes or is dropped.

use super::alarm::Alarm;
use super::waiter::Side;
use crate::sched::catch_and_report;
use crate::sys::parking;
use std::collections::BTreeMap;
use std::task::Waker;

/// A future's place in line, which it keeps however often it is notified.
pub type Ticket = u64;

#[derive(Default)]
pub struct Pending {
    /// By side, the wakers of the futures that have not been notified.
    wakers: [BTreeMap<Ticket, Waker>; 2],
    next_ticket: Ticket,
    /// How many receiving futures have a ticket.
    pub receivers: usize,
    pub has_invitation: bool,
    pub alarm: Alarm,
}

impl Pending {
    /// How many messages an unbuffered channel may hold.
    pub fn lent_places(&self) -> usize {
        self.receivers.max(self.has_invitation.into())
    }

    pub fn has_waker(&self, side: Side) -> bool {
        !self.wakers[side as usize].is_empty()
    }

    pub fn issue_ticket(&mut self, side: Side) -> Ticket {
        self.receivers += usize::from(side == Side::Receive);
        self.next_ticket += 1;
        self.next_ticket
    }

    pub fn will_wake(&self, side: Side, ticket: Ticket, waker: &Waker) -> bool {
        self.wakers[side as usize].get(&ticket).is_some_and(|own| own.will_wake(waker))
    }

    /// Returns the earlier waker, which must not be dropped under the lock.
    pub fn set_waker(&mut self, side: Side, ticket: Ticket, waker: Waker) -> Option<Waker> {
        parking::forbid(|| self.wakers[side as usize].insert(ticket, waker))
    }

    /// Returns the future's waker, which must not be dropped under the lock either.
    pub fn return_ticket(&mut self, side: Side, ticket: Ticket) -> Option<Waker> {
        self.receivers -= usize::from(side == Side::Receive);
        self.has_invitation &= side == Side::Receive;
        parking::forbid(|| self.wakers[side as usize].remove(&ticket))
    }

    pub fn notify_oldest(&mut self, can_send: bool, can_receive: bool) -> Notified {
        let mut oldest = |side| Some(parking::forbid(|| self.wakers[side as usize].pop_first())?.1);
        let sender = if can_send { oldest(Side::Send) } else { None };
        Notified::Oldest([if can_receive { oldest(Side::Receive) } else { None }, sender])
    }

    pub fn notify_all(&mut self) -> Notified {
        Notified::All(std::mem::take(&mut self.wakers))
    }
}

#[must_use]
pub enum Notified {
    Oldest([Option<Waker>; 2]),
    All([BTreeMap<Ticket, Waker>; 2]),
}

impl Notified {
    pub const NOBODY: Self = Self::Oldest([None, None]);

    /// The caller holds no lock, owes no wake-up, and has not begun a wait other than through a proxy.
    pub fn wake(self) {
        let wake = |waker: Waker| catch_and_report(|| waker.wake());
        match self {
            Self::Oldest(wakers) => wakers.into_iter().flatten().for_each(wake),
            Self::All(wakers) => wakers.into_iter().flat_map(BTreeMap::into_values).for_each(wake),
        }
    }
}
