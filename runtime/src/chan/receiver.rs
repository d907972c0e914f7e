//! The receiving end, and its iterators.

use super::channel::{Channel, TimedOut};
use super::choice::{Arm, Order, choose};
use super::end::End;
use super::error::{RecvError, RecvTimeoutError, TryRecvError};
use super::selectable::Selectable;
use super::state::fill;
use super::waiter::{ChanWaiter, Side};
use crate::sched::Reason;
use crate::wait::{self, Timeout};
use std::iter::FusedIterator;
use std::panic::Location;
use std::time::{Duration, Instant};

/// The receiving end of a channel. Clone it for more receivers, among whom each message goes to one. When the last
/// is dropped the channel disconnects, and what is buffered is dropped.
pub struct Receiver<T>(pub(super) Option<End<T, false>>);

/// Where a call is, for reports. An iterator's `next` is often called from inside std, so it keeps where it was made.
type Site = &'static Location<'static>;

impl<T> Clone for Receiver<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Receiver<T> {
    /// Waits for a message.
    ///
    /// # Errors
    /// If the channel is or becomes empty and disconnected.
    #[inline]
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        let mut slot = None;
        _ = self.recv_into(&mut slot, Timeout::NEVER, Location::caller());
        slot.ok_or(RecvError)
    }

    /// Takes a message if one is buffered or a sender is waiting.
    #[inline]
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.recv_timed(Timeout::Expired).map_err(|error| match error {
            RecvTimeoutError::Timeout => TryRecvError::Empty,
            RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
        })
    }

    /// Waits for a message for at most `timeout`.
    #[inline]
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_timed(Timeout::after(timeout))
    }

    /// Waits for a message until `deadline` at most.
    #[inline]
    #[track_caller]
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.recv_timed(Timeout::at(deadline))
    }

    #[inline(always)]
    #[track_caller]
    fn recv_timed(&self, timeout: Timeout) -> Result<T, RecvTimeoutError> {
        let mut slot = None;
        self.recv_into(&mut slot, timeout, Location::caller()).map_err(|TimedOut| RecvTimeoutError::Timeout)?;
        slot.ok_or(RecvTimeoutError::Disconnected)
    }

    /// Fills the empty `slot`, or leaves it empty if the channel is closed or the time is up.
    #[inline(always)]
    fn recv_into(&self, slot: &mut Option<T>, timeout: Timeout, site: Site) -> Result<(), TimedOut> {
        super::enter(Reason::Receive, site, timeout);
        if let Some(end) = &self.0
            && let result = end.receive(slot, timeout)
            && (result.is_ok() || timeout.is_expired() || end.has_senders())
        {
            return result;
        }
        self.select_alone(timeout).map(|message| fill(slot, message))
    }

    /// Only a select knows how to wait for a timer, a context or nothing.
    #[cold]
    fn select_alone(&self, timeout: Timeout) -> Result<Option<T>, TimedOut> {
        let (mut slot, channel) = (None, self.channel().map(|channel| channel as _));
        // SAFETY: the slot is of the channel's type, and outlives the arm.
        let arm = unsafe { Arm::new(channel, ChanWaiter::typed(Side::Receive, &mut slot)) };
        choose(&mut [arm], timeout, Order::Biased).ok_or(TimedOut)?;
        Ok(slot)
    }

    /// Waits for one message, then takes those that are buffered behind it too, up to `most` in all. It appends them
    /// to `batch` and returns how many there were, which is zero only if `most` is.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::unbounded();
    /// (1..=5).for_each(|n| tx.send(n).unwrap());
    /// let mut batch = Vec::new();
    /// assert_eq!(rx.recv_batch(&mut batch, 3), Ok(3));
    /// assert_eq!(rx.recv_batch(&mut batch, 3), Ok(2));
    /// assert_eq!(batch, [1, 2, 3, 4, 5]);
    /// ```
    ///
    /// # Errors
    /// If the channel is or becomes empty and disconnected.
    #[track_caller]
    pub fn recv_batch(&self, batch: &mut Vec<T>, most: usize) -> Result<usize, RecvError> {
        let before = batch.len();
        if most > 0 {
            batch.push(self.recv()?);
            let more = self.len().min(most - 1);
            batch.reserve(more);
            if let Some(channel) = self.channel() {
                channel.drain(batch, more);
            }
        }
        Ok(batch.len() - before)
    }

    /// Waits for each message in turn, until the channel is empty and disconnected.
    #[track_caller]
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self, Location::caller())
    }

    /// Takes messages for as long as that needs no wait.
    #[track_caller]
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self, Location::caller())
    }

    /// The same as [`Sender::close`](super::Sender::close). It does nothing to a channel that has no senders: one
    /// from [`never`](super::never), a timer or a context.
    #[track_caller]
    pub fn close(&self) -> bool {
        wait::announce("closes a channel");
        self.0.as_ref().is_some_and(|end| end.has_senders() && end.close())
    }

    #[inline]
    pub(super) fn channel(&self) -> Option<&Channel<T>> {
        self.0.as_deref()
    }

    /// Wakes those that wait on a context's channel, after the context has been cancelled.
    pub(crate) fn notify_cancelled(&self) {
        self.channel().expect("a context has a channel").change(|state| {
            state.is_closed = true;
            state.schedule.as_mut()?.take_context()
        });
    }

    /// Changes a timer's setting. Returns whether a message was still to be received.
    #[track_caller]
    pub(crate) fn reschedule(&self, delay: Option<Duration>, period: Option<Duration>) -> bool {
        wait::announce("stops or resets a timer");
        let (channel, due) = (self.channel().expect("a timer has a channel"), delay.map(super::due_after));
        crate::sched::note_deadline(due);
        let was_pending = channel.change(|state| {
            // The timer may have been ready until now.
            state.epochs[Side::Receive as usize] += 2;
            let timer = state.timer().expect("the channel is a timer's");
            timer.period = period;
            std::mem::replace(&mut timer.due, due).is_some()
        });
        channel.pass_turn();
        was_pending
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    #[track_caller]
    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    #[track_caller]
    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self, Location::caller())
    }
}

/// See [`Receiver::iter`].
pub struct Iter<'a, T>(&'a Receiver<T>, Site);

/// See [`Receiver::try_iter`].
pub struct TryIter<'a, T>(&'a Receiver<T>, Site);

/// The same as [`Iter`], and owns its receiver.
pub struct IntoIter<T>(Receiver<T>, Site);

macro_rules! iterate {
    ($($iterator:ty: $timeout:expr),*) => {$(
        impl<T> Iterator for $iterator {
            type Item = T;

            #[inline(always)]
            fn next(&mut self) -> Option<T> {
                let mut slot = None;
                _ = self.0.recv_into(&mut slot, $timeout, self.1);
                slot
            }
        }
    )*};
}

iterate!(Iter<'_, T>: Timeout::NEVER, TryIter<'_, T>: Timeout::Expired, IntoIter<T>: Timeout::NEVER);

impl<T> FusedIterator for Iter<'_, T> {}
impl<T> FusedIterator for IntoIter<T> {}
