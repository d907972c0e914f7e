//! Lets a wait for something else also end when a channel is ready to be received from.

use super::Receiver;
use super::channel::Channel;
use super::selectable::Selectable;
use super::waiter::{ChanWaiter, Side, Slot};
use crate::sched::Task;
use crate::sys::time::Time;
use crate::wait::queue::Node;

pub struct Watch<'a> {
    channel: Option<&'a Channel<()>>,
    node: Node<ChanWaiter>,
}

impl<'a> Watch<'a> {
    pub fn new(receiver: &'a Receiver<()>) -> Self {
        Self { channel: receiver.channel(), node: Node::new(ChanWaiter::new(Side::Receive, Slot::Watcher)) }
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
