//! Lets a wait for something else also end when a channel is ready to be received from.

use super::Receiver;
use super::channel::{Channel, Port};
use super::post::{Post, Side, Slot};
use crate::sched::Record;
use crate::sys::time::Time;
use crate::wait::queue::Node;

pub struct Watch<'a> {
    channel: Option<&'a Channel<()>>,
    node: Node<Post>,
}

impl<'a> Watch<'a> {
    pub fn new(receiver: &'a Receiver<()>) -> Self {
        Self { channel: receiver.channel(), node: Node::new(Post::new(Side::Receive, Slot::Observer)) }
    }

    /// Returns when the waiter should look again, or `None` if the channel is ready now.
    ///
    /// # Safety
    /// `me` has begun a wait, and calls `delist` after that has ended and before the watch moves or is enlisted again.
    pub unsafe fn enlist(&self, me: &Record) -> Option<Time> {
        // SAFETY: the caller's promise, and an observer has no slot.
        self.channel.map_or(Some(Time::NEVER), |channel| unsafe { channel.enlist(me, &self.node) })
    }

    pub fn delist(&self) {
        if let Some(channel) = self.channel.filter(|_| !self.node.take_popped()) {
            // SAFETY: the node is only ever in this channel's queue.
            unsafe { channel.delist(&self.node) }
        }
    }
}
