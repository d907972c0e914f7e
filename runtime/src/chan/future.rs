//! Sending and receiving as futures. `pending.rs` has the protocol.

use super::alarm::{self, Setting};
use super::channel::{Channel, Guard};
use super::error::{RecvError, SendError};
use super::pending::Ticket;
use super::post::{Post, Side};
use super::state::{State, Taken};
use super::{Receiver, Sender};
use crate::sched::{contain, running};
use crate::wait::queue::{Lock, WakeGuard};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

impl<T> Sender<T> {
    /// [`send`](Self::send) as a future, for any executor.
    ///
    /// It is safe to cancel: the value stays in the future until the `poll` that returns `Ready`, and
    /// [`SendFuture::into_inner`] gives it back. So on an unbuffered channel a
    /// [`try_recv`](Receiver::try_recv) cannot take it: that fails, and has the future leave the message for the next.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::bounded(0);
    /// let worker = gmp::spawn(move || rx.recv());
    /// futures_lite::future::block_on(tx.send_async(7)).unwrap();
    /// assert_eq!(worker.join().unwrap(), Ok(7));
    /// ```
    pub fn send_async(&self, value: T) -> SendFuture<'_, T> {
        SendFuture {
            place: Place { channel: &self.0, side: Side::Send, ticket: None },
            value: Some(value),
            is_unbuffered: self.capacity() == Some(0),
        }
    }
}

impl<T> Receiver<T> {
    /// [`recv`](Self::recv) as a future, for any executor.
    ///
    /// It is safe to cancel: a message stays in the channel until the `poll` that returns it. On an unbuffered
    /// channel, [`send_async`](Sender::send_async), [`try_send`](Sender::try_send) and a select's send arm succeed as
    /// soon as this future waits; if it is then dropped, their message goes to the next receiver.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::bounded(0);
    /// gmp::spawn(move || tx.send(7));
    /// assert_eq!(futures_lite::future::block_on(rx.recv_async()), Ok(7));
    /// ```
    ///
    /// # Panics
    /// Waiting for a timer or a deadline takes a goroutine, as [`after_func`](crate::time::after_func) does. The
    /// future panics if that would exceed [`max_goroutines`](crate::RuntimeBuilder::max_goroutines).
    pub fn recv_async(&self) -> RecvFuture<'_, T> {
        let place = self.channel().map(|channel| Place { channel, side: Side::Receive, ticket: None });
        RecvFuture { receiver: self, place }
    }
}

/// See [`Sender::send_async`].
#[must_use = "a future does nothing unless it is awaited"]
pub struct SendFuture<'a, T> {
    place: Place<'a, T>,
    value: Option<T>,
    is_unbuffered: bool,
}

impl<T> SendFuture<'_, T> {
    /// Cancels the send, and returns the value. `None` if the future has finished.
    ///
    /// ```
    /// use futures_lite::future::{block_on, poll_once};
    ///
    /// let (tx, _rx) = gmp::chan::bounded(0);
    /// let mut send = tx.send_async("unheard");
    /// assert!(block_on(poll_once(&mut send)).is_none());
    /// assert_eq!(send.into_inner(), Some("unheard"));
    /// ```
    pub fn into_inner(self) -> Option<T> {
        self.value
    }
}

impl<T> Unpin for SendFuture<'_, T> {}

impl<T> Future for SendFuture<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Self { place, value, is_unbuffered } = self.get_mut();
        assert!(value.is_some(), "a `SendFuture` was polled after it had finished");
        let attempt = |state: &mut State<T>| {
            if state.is_closed {
                return Some((Err(SendError(value.take()?)), None));
            }
            let receiver = state.receivers.pop();
            match &receiver {
                // SAFETY: it waits on this channel, so for a `T`.
                Some(receiver) => unsafe { receiver.put(value.take()?) },
                None if state.has_room() || state.has_lent_place() => state.buffer.push_back(value.take()?),
                None => return None,
            }
            Some((Ok(()), receiver))
        };
        let channel = place.channel;
        place.poll(context.waker(), attempt, |mut state, _| {
            state.pending.get_or_insert_default().is_unbuffered = *is_unbuffered;
            channel.publish_waiter(state);
        })
    }
}

/// See [`Receiver::recv_async`].
#[must_use = "a future does nothing unless it is awaited"]
pub struct RecvFuture<'a, T> {
    receiver: &'a Receiver<T>,
    /// `None` on a channel from `never`.
    place: Option<Place<'a, T>>,
}

impl<T> Future for RecvFuture<'_, T> {
    type Output = Result<T, RecvError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Self { receiver, place: Some(place) } = self.get_mut() else { return Poll::Pending };
        let channel = place.channel;
        let attempt = |state: &mut State<T>| {
            let mut slot = None;
            match state.take_without_promise(&mut slot) {
                Taken::Value(sender) => Some((slot.ok_or(RecvError), sender)),
                Taken::Closed => Some((Err(RecvError), None)),
                Taken::Nothing | Taken::Promise(_) => None,
            }
        };
        place.poll(context.waker(), attempt, |mut state, is_new| {
            let is_unbuffered = receiver.capacity() == Some(0);
            state.pending.get_or_insert_default().is_unbuffered = is_unbuffered;
            let setting = Setting::begin(&mut state);
            if is_unbuffered && (is_new || state.has_lent_place() && !state.senders.is_empty()) {
                let select = state.lend_to_select();
                channel.publish(state, select);
            } else {
                drop(state);
            }
            setting.into_iter().for_each(|setting| setting.finish(receiver));
        })
    }
}

/// A future's standing with its channel.
struct Place<'a, T> {
    channel: &'a Channel<T>,
    side: Side,
    /// From the first time that it is pending until it finishes.
    ticket: Option<Ticket>,
}

impl<'a, T> Place<'a, T> {
    /// `attempt` gives the result, and the waiter who is to be woken. If it gives none, the waker is left under the
    /// same hold of the lock, and `settle` gets that lock, and whether the ticket is new.
    fn poll<R>(
        &mut self,
        waker: &Waker,
        mut attempt: impl FnMut(&mut State<T>) -> Option<(R, Option<WakeGuard<Post>>)>,
        settle: impl FnOnce(Guard<'a, T>, bool),
    ) -> Poll<R> {
        running::heed_monitor();
        let (side, mut clone) = (self.side, None);
        loop {
            let mut state = self.channel.lock();
            if let Some((result, waiter)) = attempt(&mut state) {
                self.leave(state, waiter);
                discard(clone);
                return Poll::Ready(result);
            }
            let pending = state.pending.get_or_insert_default();
            let is_new = self.ticket.is_none();
            let earlier = match clone.take() {
                Some(clone) => {
                    let ticket = *self.ticket.get_or_insert_with(|| pending.issue_ticket(side));
                    pending.set_waker(side, ticket, clone)
                }
                None if self.ticket.is_some_and(|ticket| pending.will_wake(side, ticket, waker)) => None,
                None => {
                    drop(state);
                    clone = Some(waker.clone());
                    continue;
                }
            };
            state.has_audience = true;
            settle(state, is_new);
            discard(earlier);
            return Poll::Pending;
        }
    }

    fn leave(&mut self, mut state: Guard<T>, waiter: Option<WakeGuard<Post>>) {
        let (mut waker, mut alarm) = (None, None);
        if let Some((ticket, pending)) = self.ticket.take().zip(state.pending.as_mut()) {
            waker = pending.return_ticket(self.side, ticket);
            if pending.receivers == 0 {
                alarm = pending.alarm.reset(None);
            }
        }
        self.channel.publish(state, waiter);
        alarm::cancel(alarm);
        discard(waker);
    }
}

impl<T> Drop for Place<'_, T> {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.leave(self.channel.lock(), None);
        }
    }
}

/// A panic here would lose a message that has been taken.
fn discard(waker: Option<Waker>) {
    waker.into_iter().for_each(|waker| contain(|| drop(waker)));
}

// SAFETY: it uses the channel as the end does from which it is borrowed, and that is `Sync` if messages are `Send`.
unsafe impl<T: Send> Send for Place<'_, T> {}
// SAFETY: a shared reference gives no access.
unsafe impl<T> Sync for Place<'_, T> {}

impl<T> fmt::Debug for SendFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("SendFuture { .. }")
    }
}

impl<T> fmt::Debug for RecvFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("RecvFuture { .. }")
    }
}
