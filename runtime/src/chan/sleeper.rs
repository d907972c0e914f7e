//! Sending to a goroutine that has waited so long that its stack has left the cache, without touching that stack.
//!
//! With thousands of goroutines, reaching a waiter's node takes a walk of the page tables, which costs more than all the
//! rest of a send. So a channel remembers the task of a receiver that waits alone. A sender ends that task's wait, leaves
//! the message in its payload, which is free between its closure and its result, and empties the queue. The receiver goes to
//! the back of the ring, and its stack is fetched in a batch with others when its turn is near.

use super::state::State;
use crate::fiber::prefetch;
use crate::sched::goroutine::TaskFlags;
use crate::sched::{Outcome, Payload, Task, Wakeup, current};
use crate::sys::{cache, time::Time};
use crate::wait::queue::Queue;
use std::ptr::NonNull;
use std::time::Duration;

/// A goroutine that has waited for this long, by the coarse clock, is taken to have left the cache.
const COLD: Duration = Duration::from_millis(2);

/// The receiver that joined a channel's queue last, and found it empty. It is still there unless the queue is empty
/// again, because whoever else joins makes the channel forget this.
pub struct Sleeper {
    task: NonNull<Task>,
    since: Time,
}

// SAFETY: a task is `Sync`.
unsafe impl Send for Sleeper {}

#[inline(always)]
fn coarse_now() -> Option<Time> {
    current::with_scheduler(|own| own.map(|own| own.coarse_now()))
}

impl<T> State<T> {
    /// The caller is about to join the queue of receivers, and calls [`collect`] after its wait.
    #[inline(always)]
    pub fn note_receiver(&mut self, me: &Task) {
        self.sleeper = None;
        if Payload::fits::<T>() && prefetch::is_worthwhile() && self.receivers.is_empty() {
            // A sliced task keeps its closure in its payload, and a plain thread its parker.
            let is_payload_free = !me.is_thread() && !me.flags.is(TaskFlags::SLICED | TaskFlags::PAYLOAD_IN_USE);
            self.sleeper = coarse_now().filter(|_| is_payload_free).map(|since| Sleeper { task: me.into(), since });
        }
    }

    /// Takes the message if there is a sleeper for it, whom the caller must then wake.
    #[inline(always)]
    pub fn hand_to_sleeper(&mut self, message: &mut Option<T>) -> Option<Wakeup> {
        let sleeper = self.sleeper.as_ref().filter(|_| Payload::fits::<T>() && !self.receivers.is_empty())?;
        if coarse_now()? < sleeper.since + COLD {
            return None;
        }
        cache::prefetch(sleeper.task.addr().get() + cache::LINE);
        // Its next receive needs these.
        cache::prefetch(std::ptr::from_ref(&self.buffer).addr());
        cache::prefetch(std::ptr::from_ref(&self.schedule).addr());
        // SAFETY: its node is in the queue, and it takes the lock to leave.
        let wakeup = unsafe { sleeper.task.as_ref() }.try_wake(Outcome::HANDED)?;
        (self.sleeper, self.receivers) = (None, Queue::new());
        // SAFETY: the payload is free, and the receiver does not go on before it is woken.
        unsafe { wakeup.task().payload.put(Payload::pack(message.take().expect("a sender has a message"))) };
        Some(wakeup)
    }
}

/// Fills the empty `slot` if the wait was ended by `hand_to_sleeper`.
///
/// # Safety
/// The caller's wait on a channel of `T` has just ended with this outcome.
#[inline(always)]
pub unsafe fn collect<T>(outcome: Outcome, slot: &mut Option<T>) {
    if Payload::fits::<T>() && outcome == Outcome::HANDED {
        // SAFETY: the sender has left a `T` there.
        super::state::fill(slot, Some(unsafe { current::me().payload.take() }));
    }
}
