//! The sending end.

use super::channel::{Channel, TimedOut};
use super::end::End;
use super::error::{SendError, SendTimeoutError, TrySendError};
use super::sleeper::SleeperHint;
use crate::sched::Reason;
use crate::wait::{self, Timeout};
use std::panic::Location;
use std::time::{Duration, Instant};

/// The sending end of a channel. Clone it for more senders; when the last is dropped the channel disconnects.
pub struct Sender<T>(pub(super) End<T, true>, pub(super) SleeperHint);

impl<T> Clone for Sender<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T> Sender<T> {
    /// Sends `value`, waiting for room or for a receiver.
    ///
    /// # Errors
    /// If the channel is or becomes disconnected.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let mut message = Some(value);
        _ = self.send_within(&mut message, Timeout::NEVER);
        SendError::if_unsent(&mut message)
    }

    /// Sends `value` if there is room or a receiver is waiting.
    #[inline]
    #[track_caller]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        self.send_timed(value, Timeout::Expired).map_err(|error| match error {
            SendTimeoutError::Timeout(value) => TrySendError::Full(value),
            SendTimeoutError::Disconnected(value) => TrySendError::Disconnected(value),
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

    #[inline]
    #[track_caller]
    fn send_timed(&self, value: T, timeout: Timeout) -> Result<(), SendTimeoutError<T>> {
        let mut message = Some(value);
        let error = match self.send_within(&mut message, timeout) {
            Ok(()) => SendTimeoutError::Disconnected,
            Err(TimedOut) => SendTimeoutError::Timeout,
        };
        message.map_or(Ok(()), |unsent| Err(error(unsent)))
    }

    #[inline(always)]
    #[track_caller]
    fn send_within(&self, message: &mut Option<T>, timeout: Timeout) -> Result<(), TimedOut> {
        super::enter(Reason::Send, Location::caller(), timeout);
        self.0.send(message, timeout, &self.1)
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

    /// Whether the buffer holds this message. The comparison runs under the channel's lock, so it must be trivial.
    #[cfg(unix)]
    pub(crate) fn holds(&self, message: &T) -> bool
    where
        T: PartialEq,
    {
        crate::wait::queue::Lock::lock(&*self.0).buffer.contains(message)
    }

    pub(super) fn channel(&self) -> Option<&Channel<T>> {
        Some(&self.0)
    }
}
