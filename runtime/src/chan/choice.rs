//! Choosing one of several operations: the engine of `select!` and `Select`.
//!
//! A select tries its arms in a random order. If none is ready it begins a wait, registers with each channel in turn
//! and blocks. No two channels are ever locked together. Whoever serves an arm first ends the one wait, so the other
//! arms' nodes are skipped. An arm that is ready when it registers makes the select withdraw and try again. A select
//! that finds a future on the other side withdraws too, and waits again through a [`ProxyWaiter`].
//!
//! One pass over the arms does not show that all were idle at the same instant. So a select gives up only after two
//! passes that found the same epochs, which say that no arm became ready in between.
//!
//! A receive arm that wins has its message. A send arm that wins has a [`SendPermit`], and its message comes later.

use super::channel::Channel;
use super::selectable::{Misses, Selectable};
use super::waiter::{ChanWaiter, SendPermit, Side};
use crate::sched::{Outcome, Task, current};
use crate::sys::{self, time::Time};
use crate::wait::queue::Node;
use crate::wait::{ProxyWaiter, Timeout, Wait};
use std::cell::Cell;

/// One operation of a select.
pub struct Arm<'a> {
    /// `None` is never ready.
    channel: Option<&'a dyn Selectable>,
    /// The arm to try at this step is so far from this one. All zeros is the order in which the arms were written.
    offset: Cell<isize>,
    node: Node<ChanWaiter>,
}

impl<'a> Arm<'a> {
    /// # Safety
    /// A typed slot is of the channel's type, and any slot is valid whenever the arm is passed to [`choose`].
    #[inline]
    pub unsafe fn new(channel: Option<&'a dyn Selectable>, waiter: ChanWaiter) -> Self {
        Self { channel, offset: Cell::new(0), node: Node::new(waiter) }
    }
}

/// Which arm wins when several are ready.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    Random,
    Biased,
}

/// The arm that has won. If it is a send and this is dropped, the channel goes on as if it had not won.
pub struct Choice<'a> {
    pub position: usize,
    channel: &'a dyn Selectable,
    permit: Option<SendPermit>,
}

impl<'a> Choice<'a> {
    pub fn channel(&self) -> &'a dyn Selectable {
        self.channel
    }

    pub fn is_on<T>(&self, channel: &Channel<T>, side: Side) -> bool {
        std::ptr::addr_eq(self.channel, channel) && self.permit.is_some() == (side == Side::Send)
    }

    /// Completes a send, or panics if this is not one on that channel. A closed channel leaves the message there.
    #[track_caller]
    pub fn send<T>(mut self, channel: &Channel<T>, message: &mut Option<T>) {
        assert!(self.is_on(channel, Side::Send), "passed a sender that wasn't selected");
        match self.permit.take() {
            // SAFETY: the receiver was waiting on this very channel, so for a `T`.
            Some(SendPermit::Receiver(receiver)) => unsafe { receiver.put(message) },
            _ => channel.end_reservation(message),
        }
    }
}

impl Drop for Choice<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(SendPermit::Place) = self.permit {
            self.channel.return_place();
        }
    }
}

#[inline(always)]
pub fn choose<'a>(arms: &mut [Arm<'a>], timeout: Timeout, order: Order) -> Option<Choice<'a>> {
    arms.iter().for_each(|arm| arm.offset.set(0));
    // SAFETY: all zeros is the order in which they are.
    unsafe { choose_again(arms, timeout, order) }
}

/// The same, but it takes no time for arms that it does not come to.
///
/// # Safety
/// The arms are all new, or are as the last call has left them. Offsets that are no permutation would link a node twice.
#[inline(always)]
pub unsafe fn choose_again<'a>(arms: &mut [Arm<'a>], timeout: Timeout, order: Order) -> Option<Choice<'a>> {
    let position = match timeout.is_expired() {
        true => poll(arms, order)?,
        false => attempt(arms, order, None).or_else(|| wait_until_chosen(arms, timeout, order))?,
    };
    let arm = &arms[position];
    Some(Choice { position, channel: arm.channel?, permit: arm.node.data.take_permit() })
}

/// Tries each arm once. It shuffles as it goes, since starting at a random arm would favour one that follows idle ones.
#[inline(always)]
fn attempt(arms: &[Arm], order: Order, mut misses: Option<&mut Misses>) -> Option<usize> {
    for step in 0..arms.len() {
        let left = arms.len() - step;
        let pick = if order == Order::Biased || left == 1 { step } else { step + sys::random_below(left) };
        let (chosen, other) = (pick as isize + arms[pick].offset.get(), step as isize + arms[step].offset.get());
        arms[pick].offset.set(other - pick as isize);
        arms[step].offset.set(chosen - step as isize);
        let arm = &arms[chosen as usize];
        if let Some(channel) = arm.channel
            // SAFETY: `Arm::new` requires a slot that suits the channel.
            && unsafe { channel.attempt(&arm.node.data, misses.as_deref_mut()) }
        {
            return Some(chosen as usize);
        }
    }
    None
}

/// Chooses without waiting. It returns `None` only if there was an instant at which no arm was ready.
fn poll(arms: &[Arm], order: Order) -> Option<usize> {
    let mut last_epochs = None;
    loop {
        let mut misses = Misses::default();
        if let Some(position) = attempt(arms, order, Some(&mut misses)) {
            return Some(position);
        }
        if arms.len() == 1 || last_epochs.replace(misses.epochs) == Some(misses.epochs) {
            if misses.faces_future {
                let receives = arms.iter().filter(|arm| arm.node.data.side == Side::Receive);
                receives.filter_map(|arm| arm.channel).for_each(Selectable::invite);
            }
            return None;
        }
    }
}

/// When a select ends, even by a kill, this passes on its turn at each timer that it has waited for.
struct Turns<'a, 'b>(&'a [Arm<'b>]);

impl Drop for Turns<'_, '_> {
    fn drop(&mut self) {
        let timers = self.0.iter().filter(|arm| arm.node.data.wakes_at.take().is_some());
        timers.filter_map(|arm| arm.channel).for_each(Selectable::pass_turn);
    }
}

#[inline(never)]
fn wait_until_chosen(arms: &[Arm], mut timeout: Timeout, order: Order) -> Option<usize> {
    let (me, _turns) = (current::me(), Turns(arms));
    let needs_proxy = |arm: &Arm| arm.channel.is_some_and(|channel| channel.needs_proxy(&arm.node.data));
    loop {
        let (wait, mut has_withdrawn) = (Wait::begin(&me), false);
        let mut choice = wait_as(&me, arms, &mut timeout, |deadline| {
            has_withdrawn = deadline.is_none();
            if let Some(deadline) = deadline { wait.block(deadline) } else { wait.withdraw() }
        });
        if choice.is_none() && has_withdrawn && arms.iter().any(needs_proxy) {
            let proxy = ProxyWaiter::begin();
            choice = wait_as(&proxy.task, arms, &mut timeout, |deadline| proxy.end(deadline));
        }
        if choice.is_none() && timeout.is_expired() {
            return poll(arms, order);
        }
        if let Some(position) = choice.or_else(|| attempt(arms, order, None)) {
            return Some(position);
        }
    }
}

/// Waits once, and returns the arm that was served, if any. The caller has begun a wait as `me`. `end` blocks until a
/// deadline, or withdraws if it is given none.
#[inline(always)]
fn wait_as(me: &Task, arms: &[Arm], timeout: &mut Timeout, end: impl FnOnce(Option<Time>) -> Outcome) -> Option<usize> {
    // The order is that of the attempt which has just failed, since of two arms in one queue the first is served.
    let shuffled = || arms.iter().enumerate().map(|(step, arm)| step.wrapping_add_signed(arm.offset.get()));
    let live = || shuffled().filter_map(|position| Some((position, arms[position].channel?, &arms[position].node)));
    let (mut deadline, mut registered, mut choice) = (timeout.deadline(), 0, None);
    let must_wait = live().all(|(position, channel, node)| {
        // SAFETY: `Arm::new` requires a slot that suits the channel. Nothing unwinds before the node is unregistered.
        let Some(wakes_at) = (unsafe { channel.register(me, node, position) }) else { return false };
        deadline = deadline.min(wakes_at);
        registered += 1;
        true
    });
    let outcome = end(must_wait.then_some(deadline));
    for (position, channel, node) in live().take(registered) {
        // SAFETY: these are the nodes that were registered above, each with its position.
        unsafe {
            if outcome.handed_arm() == Some(position) {
                channel.collect(&node.data);
                choice = Some(position);
            } else if channel.unregister(node) {
                choice = Some(position);
            }
        }
    }
    timeout.end_wait(outcome, deadline);
    choice
}
