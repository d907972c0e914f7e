//! Lets a wait for something else also end when a channel is ready to be received from.

use super::Receiver;
use super::channel::Channel;
use super::selectable::Selectable;
use super::waiter::{ChanWaiter, Side, Slot};
use crate::sched::{Outcome, Task};
use crate::sys::time::Time;
use crate::wait::Wait;
use crate::wait::queue::{Lock, Node};

pub struct Watch<'a> {
    channel: Option<&'a Channel<()>>,
    node: Node<ChanWaiter>,
}

impl<'a> Watch<'a> {
    pub fn new(receiver: &'a Receiver<()>) -> Self {
        Self { channel: receiver.channel(), node: Node::new(ChanWaiter::new(Side::Receive, Slot::Watcher)) }
    }

    pub fn is_ready(&self) -> bool {
        self.channel.is_some_and(|channel| channel.lock().looks_ready(Side::Receive, None))
    }

    /// [`block`] for this watch alone.
    pub fn block(&self, wait: Wait, deadline: Time) -> Outcome {
        // SAFETY: a watch is registered only inside `block`, which runs no other code, and it is not `Sync`.
        unsafe { block(wait, deadline, std::iter::once(self)) }
    }

    /// Returns when the waiter should look again, or `None` if the channel is ready now.
    ///
    /// # Safety
    /// `me` has begun a wait, and calls `unregister` before the watch moves or is registered again.
    unsafe fn register(&self, me: &Task) -> Option<Time> {
        // SAFETY: the caller keeps the node in place, and a watcher has no slot.
        self.channel.map_or(Some(Time::NEVER), |channel| unsafe { channel.register(me, &self.node, 0) })
    }

    /// Returns whether it was the channel that ended the wait.
    ///
    /// # Safety
    /// The wait for which the watch was registered has ended.
    unsafe fn unregister(&self) -> bool {
        let has_ended_wait = self.node.take_popped();
        if !has_ended_wait && let Some(channel) = self.channel {
            // SAFETY: the node is only ever in this channel's queue, and its wait has ended.
            unsafe { channel.unregister(&self.node) };
        }
        has_ended_wait
    }
}

/// Blocks in `wait`, which also ends when one of `watches` is ready. The outcome is `WOKEN` only if something else
/// has ended the wait.
///
/// # Safety
/// The watches are not registered.
pub unsafe fn block<'a, 'b: 'a>(
    wait: Wait,
    mut deadline: Time,
    watches: impl Iterator<Item = &'a Watch<'b>> + Clone,
) -> Outcome {
    let mut registered = 0;
    // SAFETY: nothing unwinds before the watches are out of their queues again.
    unsafe {
        let must_wait = watches.clone().all(|watch| {
            let Some(due) = watch.register(wait.task()) else { return false };
            deadline = deadline.min(due);
            registered += 1;
            true
        });
        let outcome = if must_wait { wait.block(deadline) } else { wait.withdraw() };
        let winners = watches.take(registered).filter(|watch| watch.unregister()).count();
        if winners == 0 { outcome } else { Outcome::WITHDRAWN }
    }
}
