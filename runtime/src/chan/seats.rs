//! Where thousands of goroutines wait for one context.
//!
//! To leave a queue, a waiter writes to its neighbours' stacks, which have left the cache. A context wakes all its
//! waiters at once, so they need no order, and each can have a *seat*: a queue of its own, in one array.

use super::waiter::ChanWaiter;
use crate::sys::parking;
use crate::wait::queue::{Node, Queue, WakeList};
use slab::Slab;

/// An array for this many is kept when all have left.
const KEPT: usize = 1024;

#[derive(Default)]
pub struct Seats(Slab<Queue<ChanWaiter>>);

impl Seats {
    /// The waiter must join the queue that this returns.
    pub fn take(&mut self, waiter: &ChanWaiter) -> &mut Queue<ChanWaiter> {
        let seat = parking::forbid(|| self.0.insert(Queue::new()));
        waiter.seat.set(Some(seat.try_into().expect("fewer waiters than a process could hold")));
        &mut self.0[seat]
    }

    /// # Safety
    /// The node has joined the queue of this seat, and no other queue since.
    pub unsafe fn leave(&mut self, seat: u32, node: &Node<ChanWaiter>) {
        // Otherwise `pop_all` has freed the seat.
        if node.is_linked() {
            // SAFETY: the caller's promise.
            unsafe { self.0.remove(seat as usize).remove(node) };
            if self.0.is_empty() && self.0.capacity() > KEPT {
                parking::forbid(|| self.0 = Slab::new());
            }
        }
    }

    pub fn pop_all(&mut self, popped: &mut WakeList<ChanWaiter>) {
        parking::forbid(|| {
            std::mem::take(&mut self.0).into_iter().for_each(|(_, mut queue)| queue.pop_all(popped, |_| true));
        });
    }
}
