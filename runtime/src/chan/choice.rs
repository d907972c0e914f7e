//! Choosing one of several operations: the engine of `select!` and `Select`.
//!
//! It tries the arms in a random order. If none is ready it begins a wait, enlists on each channel in turn and
//! blocks. No two channels are ever locked together. Whoever serves an arm first wins the one wait, so the others'
//! nodes are passed over; and an arm that turns out to be ready during enlisting makes the select withdraw, unless it
//! has been served meanwhile, and try again.
//!
//! A select that finds a future on the other side withdraws too, and waits again by a [`ProxyWaiter`].
//!
//! A receive arm that wins has its message. A send arm that wins has a [`Grant`], and its value comes afterwards.

use super::channel::{Channel, Port};
use super::post::{Grant, Post, Side, Slot};
use crate::sched::{Outcome, Record, current};
use crate::sys::{self, time::Time};
use crate::wait::queue::Node;
use crate::wait::{ProxyWaiter, Timeout, Wait};

/// One operation of a select.
pub struct Arm<'a> {
    /// `None` is never ready.
    port: Option<&'a dyn Port>,
    /// The arms' `order`s, less their own positions, are a permutation in which to try them.
    order: isize,
    node: Node<Post>,
}

impl<'a> Arm<'a> {
    /// # Safety
    /// A typed slot is of the port's type, and a slot is valid whenever the arm is passed to [`choose`].
    #[inline(always)]
    pub unsafe fn new(port: Option<&'a dyn Port>, post: Post) -> Self {
        Self { port, order: 0, node: Node::new(post) }
    }

    pub fn port(&self) -> Option<&'a dyn Port> {
        self.port
    }

    pub fn side(&self) -> Side {
        self.node.data.side
    }

    /// # Safety
    /// As for `new`.
    pub unsafe fn reset(&mut self, slot: Slot) {
        self.node.data.slot = slot;
    }
}

/// The arm that has won. If it is a send and this is dropped, the channel goes on as if it had not.
pub struct Choice<'a> {
    pub position: usize,
    pub port: &'a dyn Port,
    grant: Option<Grant>,
}

impl Choice<'_> {
    pub fn is_on<T>(&self, channel: Option<&Channel<T>>, side: Side) -> bool {
        channel.is_some_and(|channel| std::ptr::addr_eq(self.port, channel))
            && self.grant.is_some() == (side == Side::Send)
    }

    /// # Panics
    /// If this is not a send on that channel.
    #[track_caller]
    pub fn send<T>(mut self, channel: Option<&Channel<T>>, value: T) -> Result<(), T> {
        assert!(self.is_on(channel, Side::Send), "passed a sender that wasn't selected");
        let (channel, grant) = channel.zip(self.grant.take()).expect("just checked");
        channel.send_granted(grant, value)
    }
}

impl Drop for Choice<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(grant @ (Grant::Place | Grant::LentPlace)) = &self.grant {
            self.port.return_place(grant);
        }
    }
}

#[inline(always)]
pub fn choose<'a>(arms: &mut [Arm<'a>], mut limit: Timeout, is_biased: bool) -> Option<Choice<'a>> {
    // Arms from earlier calls may have been moved about, and what is no permutation would link a node twice.
    arms.iter_mut().for_each(|arm| arm.order = 0);
    let position = loop {
        if let Some(position) = attempt(arms, is_biased) {
            break position;
        }
        if limit.is_expired() {
            return None;
        }
        if let Some(position) = wait_for_any(arms, &mut limit) {
            break position;
        }
    };
    let arm = &arms[position];
    let grant = if arm.side() == Side::Send { arm.node.data.take_grant() } else { None };
    Some(Choice { position, port: arm.port?, grant })
}

/// For a select that ends with no arm chosen.
#[inline]
pub fn give_up(arms: &[Arm]) {
    arms.iter().filter(|arm| arm.side() == Side::Receive).filter_map(Arm::port).for_each(Port::invite);
}

/// Shuffles only as far as it gets. Starting at a random arm would favour one that follows idle ones.
#[inline(always)]
fn attempt(arms: &mut [Arm], is_biased: bool) -> Option<usize> {
    for step in 0..arms.len() {
        let left = arms.len() - step;
        let pick = if is_biased || left == 1 { step } else { step + sys::random_below(left) };
        let (chosen, other) = (pick as isize + arms[pick].order, step as isize + arms[step].order);
        (arms[pick].order, arms[step].order) = (other - pick as isize, chosen - step as isize);
        let (position, arm) = (chosen as usize, &arms[chosen as usize]);
        if let Some(port) = arm.port
            // SAFETY: `Arm::new`'s promise.
            && unsafe { port.attempt(&arm.node.data) }
        {
            return Some(position);
        }
    }
    None
}

/// Returns `None` if the arms should be tried again.
#[inline(never)]
fn wait_for_any(arms: &[Arm], limit: &mut Timeout) -> Option<usize> {
    let me = current::me();
    let (wait, mut has_withdrawn) = (Wait::begin(&me), false);
    let choice = wait_as(&me, arms, limit, |deadline| match deadline {
        Some(deadline) => wait.block(deadline),
        None => {
            has_withdrawn = true;
            wait.withdraw()
        }
    });
    if has_withdrawn && choice.is_none() { wait_for_futures(arms, limit) } else { choice }
}

/// If a future on the other side is why the select has withdrawn, it waits in a way that lets it run the waker.
#[cold]
fn wait_for_futures(arms: &[Arm], limit: &mut Timeout) -> Option<usize> {
    arms.iter().find(|arm| arm.port.is_some_and(|port| port.needs_relay(&arm.node.data)))?;
    let relay = ProxyWaiter::begin();
    wait_as(&relay.record, arms, limit, |deadline| relay.end(deadline))
}

/// For one who has begun a wait as `me`. `end` blocks until a deadline, or without one withdraws.
#[inline(always)]
fn wait_as(me: &Record, arms: &[Arm], limit: &mut Timeout, end: impl FnOnce(Option<Time>) -> Outcome) -> Option<usize> {
    // In the order of the attempt that has just failed, since of two arms in one queue the first is served.
    let shuffled = || arms.iter().enumerate().map(|(step, arm)| step.wrapping_add_signed(arm.order));
    let live = || shuffled().filter_map(|position| Some((position, arms[position].port?, &arms[position].node)));
    let (mut deadline, mut enlisted) = (limit.deadline(), 0);
    // SAFETY: `Arm::new`'s promise. Nothing unwinds before every node is out of its queue again.
    let must_wait = live().all(|(_, port, node)| unsafe {
        let due: Option<Time> = port.enlist(me, node);
        due.inspect(|&due| (deadline, enlisted) = (deadline.min(due), enlisted + 1)).is_some()
    });
    let outcome = end(must_wait.then_some(deadline));

    let mut choice = None;
    for (position, port, node) in live().take(enlisted) {
        // SAFETY: as above.
        unsafe {
            if !node.take_popped() {
                port.delist(node);
            } else if port.is_served(&node.data) {
                choice = Some(position);
            }
        }
    }
    limit.end_wait(outcome, deadline);
    choice
}
