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

    /// Blocks as `wait` would, but no longer than until the channel is ready. The outcome is `WOKEN` only if something
    /// else has ended the wait.
    pub fn block(&self, wait: Wait, deadline: Time) -> Outcome {
        // SAFETY: the wait has begun, and nothing unwinds or runs user code before the node is out of the queue.
        unsafe {
            let Some(due) = self.register(wait.task()) else { return wait.withdraw() };
            let outcome = wait.block(deadline.min(due));
            if self.node.take_popped() {
                return Outcome::WITHDRAWN;
            }
            self.unregister();
            outcome
        }
    }

    /// Returns when the waiter should look again, or `None` if the channel is ready now.
    ///
    /// # Safety
    /// `me` has begun a wait, and calls `unregister` before the watch moves or is registered again.
    pub unsafe fn register(&self, me: &Task) -> Option<Time> {
        // SAFETY: the caller keeps the node in place, and a watcher has no slot.
        self.channel.map_or(Some(Time::NEVER), |channel| unsafe { channel.register(me, &self.node) })
    }

    /// # Safety
    /// The wait for which the watch was registered has ended.
    pub unsafe fn unregister(&self) {
        // SAFETY: the node is only ever in this channel's queue, and its wait has ended.
        _ = self.channel.map(|channel| unsafe { channel.unregister(&self.node) });
    }
}

/// Blocks in `wait`, which also ends when one of `watches` is ready.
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
        watches.take(registered).for_each(|watch| watch.unregister());
        outcome
    }
}
