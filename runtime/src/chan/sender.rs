//! The sending end.

use super::channel::Failure;
use super::end::End;
use super::error::{SendError, SendTimeoutError, TrySendError};
use crate::sched::Reason;
use crate::wait::{self, Timeout};
use std::fmt;
use std::time::{Duration, Instant};

/// The sending end of a channel. Clone it for more senders; when the last is dropped the channel disconnects.
pub struct Sender<T>(pub(super) End<T, true>);

impl<T> Sender<T> {
    /// Sends `value`, waiting for room or for a receiver.
    ///
    /// # Errors
    /// If the channel is or becomes disconnected.
    #[inline]
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.send_within(value, Timeout::NEVER).map_err(|(value, _)| SendError(value))
    }

    /// Sends `value` if there is room or a receiver is waiting.
    #[inline]
    #[track_caller]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.send_within(value, Timeout::Expired).map_err(|(value, failure)| match failure {
            Failure::WouldWait => TrySendError::Full(value),
            Failure::Closed => TrySendError::Disconnected(value),
        })
    }

    /// Sends `value`, waiting for at most `timeout`.
    #[track_caller]
    pub fn send_timeout(&self, value: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.send_timed(value, Timeout::after(timeout))
    }

    /// Sends `value`, waiting until `deadline` at most.
    #[track_caller]
    pub fn send_deadline(&self, value: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
        self.send_timed(value, Timeout::at(deadline))
    }

    #[track_caller]
    fn send_timed(&self, value: T, limit: Timeout) -> Result<(), SendTimeoutError<T>> {
        self.send_within(value, limit).map_err(|(value, failure)| match failure {
            Failure::WouldWait => SendTimeoutError::Timeout(value),
            Failure::Closed => SendTimeoutError::Disconnected(value),
        })
    }

    #[inline(always)]
    #[track_caller]
    fn send_within(&self, value: T, limit: Timeout) -> Result<(), (T, Failure)> {
        wait::enter(Reason::Send);
        self.0.send(value, limit)
    }

    /// Disconnects the channel, though other ends remain. What is buffered can still be received, and senders that
    /// are waiting get their values back. Returns `false` if it was disconnected already.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::unbounded();
    /// tx.send(1).unwrap();
    /// tx.close();
    /// assert_eq!(tx.send(2).unwrap_err().into_inner(), 2);
    /// assert_eq!(rx.iter().collect::<Vec<_>>(), [1]);
    /// ```
    #[track_caller]
    pub fn close(&self) -> bool {
        wait::announce("closes a channel");
        self.0.close()
    }

    /// Whether the channel is disconnected.
    #[track_caller]
    pub fn is_closed(&self) -> bool {
        wait::announce("asks whether a channel is closed");
        self.0.is_closed()
    }

    /// How many messages are buffered.
    #[track_caller]
    pub fn len(&self) -> usize {
        wait::announce("looks at a channel's length");
        self.0.len()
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
        self.0.capacity()
    }

    /// Whether both send on one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Clone for Sender<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("Sender { .. }")
    }
}
