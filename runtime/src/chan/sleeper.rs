//! Sending to a goroutine that has waited so long that its stack has left the cache, without touching that stack.
//!
//! With thousands of goroutines, reaching a waiter's node takes a walk of the page tables, which costs more than all the
//! rest of a send. So a channel remembers the task of a receiver that waits alone, in a plain receive or in a select. A
//! sender ends that task's wait, leaves the message in its payload, which is free between its closure and its result, and
//! empties the queue. The receiver goes to the back of the ring, and its stack is fetched in a batch with others when its
//! turn is near.

use super::channel::Channel;
use super::state::State;
use crate::fiber::prefetch;
use crate::sched::goroutine::TaskFlags;
use crate::sched::{Outcome, Payload, Task, Wakeup, Whereabouts, current};
use crate::sys::cache;
use crate::wait::queue::Queue;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A goroutine that has waited for this many ticks, or 2 ms, is taken to have left the cache.
const COLD: u16 = 8;

/// Says that a channel's last waiter is a receiver which found the queue empty. It is still there unless the queue is
/// empty again, because whoever else joins makes the channel forget this.
#[derive(Clone, Copy)]
pub struct Sleeper {
    /// Its position in its select.
    arm: u8,
    since: u16,
}

/// The coarse clock, in units of a quarter of a millisecond. It wraps, which only sends a rare message the usual way.
#[inline(always)]
fn ticks() -> Option<u16> {
    current::with_scheduler(|own| own.map(|own| (own.coarse_now().0 >> 18) as u16))
}

impl<T> State<T> {
    /// `me` joins a queue during this hold of the lock. `arm` is its position in its select, or 0, if it is the only
    /// receiver there. It must then call [`collect`] if the outcome of its wait names that arm.
    #[inline(always)]
    pub fn note_waiter(&mut self, me: &Task, arm: Option<usize>) {
        self.sleeper = None;
        if !prefetch::is_worthwhile() {
            return;
        }
        self.last_waiter = Whereabouts::of(me);
        // A sliced task keeps its closure in its payload, a plain thread its parker, and a proxy its waker.
        let is_payload_free = || !me.is_thread() && !me.flags.is(TaskFlags::SLICED | TaskFlags::PAYLOAD_IN_USE);
        if let Some(Ok(arm)) = arm.map(u8::try_from)
            && Payload::fits::<T>()
            && is_payload_free()
        {
            self.sleeper = ticks().map(|since| Sleeper { arm, since });
        }
    }

    /// Takes the message if there is a sleeper for it, whom the caller must then wake.
    #[inline(always)]
    pub fn hand_to_sleeper(&mut self, message: &mut Option<T>) -> Option<Wakeup> {
        let sleeper = self.sleeper.filter(|_| Payload::fits::<T>() && !self.receivers.is_empty())?;
        if ticks()?.wrapping_sub(sleeper.since) < COLD {
            return None;
        }
        let task = self.last_waiter.task();
        cache::prefetch(task.addr() + cache::LINE);
        // SAFETY: the last waiter is the sleeper. Its node is in the queue, and it takes the lock to leave.
        let wakeup = unsafe { &*task }.try_wake(Outcome::handed(sleeper.arm))?;
        (self.sleeper, self.receivers) = (None, Queue::new());
        // SAFETY: the payload is free, and the receiver does not go on before it is woken.
        unsafe { wakeup.task().payload.put(Payload::pack(message.take().expect("a sender has a message"))) };
        Some(wakeup)
    }
}

/// Takes the message that `hand_to_sleeper` has left.
///
/// # Safety
/// A channel of `T` has just ended the caller's wait in that way.
#[inline(always)]
pub unsafe fn collect<T>() -> T {
    // SAFETY: the sender has left a `T` there.
    unsafe { current::me().payload.take() }
}

/// The address of the last sleeper that a sender has woken, or 0. A mailbox keeps its receiver, so the next send can
/// fetch that task at the same time as the channel, and not after it.
#[derive(Default)]
pub struct SleeperHint(AtomicUsize);

impl SleeperHint {
    #[inline(always)]
    pub fn prefetch<T>(&self, channel: &Channel<T>) {
        let task = self.0.load(Relaxed);
        if task != 0 {
            for start in [std::ptr::from_ref(channel).addr(), task] {
                cache::prefetch(start);
                cache::prefetch(start + cache::LINE);
            }
        }
    }

    #[inline(always)]
    pub fn remember(&self, task: &Task) {
        let address = std::ptr::from_ref(task).addr();
        // Other cores may be reading this line.
        if self.0.load(Relaxed) != address {
            self.0.store(address, Relaxed);
        }
    }
}

impl Clone for SleeperHint {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}
