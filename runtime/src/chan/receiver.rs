//! The receiving end, and its iterators.

use super::channel::{Channel, Failure};
use super::end::End;
use super::error::{RecvError, RecvTimeoutError, TryRecvError};
use crate::sched::Reason;
use crate::wait::{self, Timeout};
use std::fmt;
use std::iter::FusedIterator;
use std::panic::Location;
use std::time::{Duration, Instant};

/// The receiving end of a channel. Clone it for more receivers, among whom each message goes to one. When the last
/// is dropped the channel disconnects, and what is buffered is dropped.
pub struct Receiver<T>(pub(super) Option<End<T, false>>);

/// Where a call is, for reports. An iterator's `next` is often called from inside std, so it keeps where it was made.
type Site = &'static Location<'static>;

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
        self.recv_within(Timeout::Expired, Location::caller()).map_err(|failure| match failure {
            Failure::WouldWait => TryRecvError::Empty,
            Failure::Closed => TryRecvError::Disconnected,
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
    fn recv_timed(&self, limit: Timeout) -> Result<T, RecvTimeoutError> {
        self.recv_within(limit, Location::caller()).map_err(|failure| match failure {
            Failure::WouldWait => RecvTimeoutError::Timeout,
            Failure::Closed => RecvTimeoutError::Disconnected,
        })
    }

    #[inline(always)]
    fn recv_within(&self, limit: Timeout, site: Site) -> Result<T, Failure> {
        let mut slot = None;
        self.recv_into(&mut slot, limit, site)?;
        slot.ok_or(Failure::Closed)
    }

    #[inline(always)]
    fn recv_into(&self, slot: &mut Option<T>, limit: Timeout, site: Site) -> Result<(), Failure> {
        #[cold]
        fn wait_in_vain(mut limit: Timeout) -> Failure {
            if !limit.is_expired() {
                wait::sleep_until(limit.deadline());
            }
            Failure::WouldWait
        }
        wait::enter_at(Reason::Receive, site);
        match &self.0 {
            Some(end) => end.receive(slot, limit),
            None => Err(wait_in_vain(limit)),
        }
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
            self.0.iter().for_each(|end| end.drain(batch, more));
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

    /// Whether the channel is disconnected. Messages may still be buffered.
    #[track_caller]
    pub fn is_closed(&self) -> bool {
        wait::announce("asks whether a channel is closed");
        self.0.as_ref().is_some_and(End::is_closed)
    }

    /// How many messages are buffered.
    #[track_caller]
    pub fn len(&self) -> usize {
        wait::announce("looks at a channel's length");
        self.0.as_ref().map_or(0, End::len)
    }

    /// Whether no message is buffered. Without a buffer there is none, unless it was left for a future.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the buffer is full, as is always so without one.
    #[track_caller]
    pub fn is_full(&self) -> bool {
        self.capacity().is_some_and(|capacity| self.len() >= capacity)
    }

    /// `None` if the channel is unbounded.
    pub fn capacity(&self) -> Option<usize> {
        self.0.as_ref().map_or(Some(0), End::capacity)
    }

    /// Whether both receive from one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    #[inline(always)]
    pub(super) fn channel(&self) -> Option<&Channel<T>> {
        self.0.as_deref()
    }

    /// Closes a channel from [`closing_at`](super::closing_at).
    pub(crate) fn close_early(&self) {
        self.0.iter().for_each(|end| _ = end.close());
    }

    /// Changes a timer's schedule. Returns whether a message was still to be received.
    #[track_caller]
    pub(crate) fn reschedule(&self, delay: Option<Duration>, period: Option<Duration>) -> bool {
        wait::announce("stops or resets a timer");
        let due = delay.map(super::due_after);
        self.channel().expect("a timer has a channel").change(|state| {
            let schedule = state.schedule.as_mut().expect("a timer has a schedule");
            schedule.period = period;
            std::mem::replace(&mut schedule.due, due).is_some()
        })
    }
}

impl<T> Clone for Receiver<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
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
    ($($iterator:ty: $limit:expr),*) => {$(
        impl<T> Iterator for $iterator {
            type Item = T;

            #[inline(always)]
            fn next(&mut self) -> Option<T> {
                let mut slot = None;
                _ = self.0.recv_into(&mut slot, $limit, self.1);
                slot
            }
        }
    )*};
}

iterate!(Iter<'_, T>: Timeout::NEVER, TryIter<'_, T>: Timeout::Expired, IntoIter<T>: Timeout::NEVER);

impl<T> FusedIterator for Iter<'_, T> {}
impl<T> FusedIterator for IntoIter<T> {}

macro_rules! debug_as {
    ($($type:ty: $text:literal),*) => {$(
        impl<T> fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(concat!($text, " { .. }"))
            }
        }
    )*};
}

debug_as!(Receiver<T>: "Receiver", Iter<'_, T>: "Iter", TryIter<'_, T>: "TryIter", IntoIter<T>: "IntoIter");
