//! Sending and receiving as futures. `pending.rs` has the protocol.

use super::alarm::{self, Setting};
use super::channel::{Channel, Guard, publish, publish_to_watchers};
use super::error::{RecvError, SendError};
use super::pending::Ticket;
use super::state::{Attempt, Failure, Room, State};
use super::waiter::{ChanWaiter, Side};
use super::{Receiver, Sender};
use crate::sched::{catch_and_report, worker};
use crate::sys::parking;
use crate::wait::queue::{Lock, WakeGuard};
use crate::wait::unwind_if_killed;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

impl<T> Sender<T> {
    /// [`send`](Self::send) as a future, for any executor.
    ///
    /// It is safe to cancel: the value stays in the future until the `poll` that returns `Ready`, and
    /// [`SendFuture::into_inner`] gives it back. On an unbuffered channel, a [`try_recv`](Receiver::try_recv) therefore
    /// cannot take the value. It fails, but wakes the future, which then leaves its message in the channel for the next
    /// receive.
    ///
    /// ```
    /// let (tx, rx) = gmp::chan::bounded(0);
    /// let worker = gmp::spawn(move || rx.recv());
    /// futures_lite::future::block_on(tx.send_async(7)).unwrap();
    /// assert_eq!(worker.join().unwrap(), Ok(7));
    /// ```
    pub fn send_async(&self, value: T) -> SendFuture<'_, T> {
        SendFuture { place: Place { channel: &self.0, side: Side::Send, ticket: None }, value: Some(value) }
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
        let Self { place, value } = self.get_mut();
        assert!(value.is_some(), "a `SendFuture` was polled after it had finished");
        ready!(place.poll(
            context.waker(),
            |state| state.offer(value, Room::Lent),
            |state, _| publish_to_watchers(state)
        ));
        Poll::Ready(SendError::if_unsent(value))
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
        let mut slot = None;
        // A future cannot stay while a send arm computes its message, so it lends the arm a place instead.
        let attempt = |state: &mut State<T>| state.take(&mut slot, |sender| !sender.is_send_arm());
        ready!(place.poll(context.waker(), attempt, |mut state, is_new| {
            let setting = Setting::begin(&mut state);
            if state.capacity == Some(0) && (is_new || state.has_room(Room::Lent) && !state.senders.is_empty()) {
                let arm = state.admit(Room::Lent, ChanWaiter::is_send_arm);
                publish(state, arm);
            } else {
                drop(state);
            }
            if let Some(setting) = setting {
                setting.finish(receiver);
            }
        }));
        Poll::Ready(slot.ok_or(RecvError))
    }
}

/// A future's place in its channel's line.
struct Place<'a, T> {
    channel: &'a Channel<T>,
    side: Side,
    /// The future has one from the first time that it is pending until it finishes.
    ticket: Option<Ticket>,
}

impl<'a, T> Place<'a, T> {
    /// If `attempt` would wait, this leaves the waker under the same hold of the lock. `settle` then gets that lock,
    /// and is told whether the ticket is new.
    fn poll(
        &mut self,
        waker: &Waker,
        mut attempt: impl FnMut(&mut State<T>) -> Attempt,
        settle: impl FnOnce(Guard<'a, T>, bool),
    ) -> Poll<()> {
        worker::check_preempt();
        unwind_if_killed();
        let (side, mut clone) = (self.side, None);
        loop {
            let mut state = self.channel.lock();
            let result = attempt(&mut state);
            if !matches!(result, Err(Failure::WouldWait)) {
                self.leave(state, result.unwrap_or(None));
                discard(clone);
                return Poll::Ready(());
            }
            let pending = state.pending.get_or_insert_with(|| parking::forbid(Box::default));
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
            state.has_watchers = true;
            settle(state, is_new);
            discard(earlier);
            return Poll::Pending;
        }
    }

    fn leave(&mut self, mut state: Guard<T>, waiter: Option<WakeGuard<ChanWaiter>>) {
        let (mut waker, mut alarm) = (None, None);
        if let Some((ticket, pending)) = self.ticket.take().zip(state.pending.as_mut()) {
            waker = pending.return_ticket(self.side, ticket);
            if pending.receivers == 0 {
                alarm = pending.alarm.reset(None);
            }
        }
        publish(state, waiter);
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

/// Drops a waker. A panic in its destructor would lose a message that has been taken, so it is contained.
fn discard(waker: Option<Waker>) {
    if let Some(waker) = waker {
        catch_and_report(|| drop(waker));
    }
}

// SAFETY: it uses the channel as the end does from which it is borrowed, and that is `Sync` if messages are `Send`.
unsafe impl<T: Send> Send for Place<'_, T> {}
// SAFETY: a shared reference gives no access.
unsafe impl<T> Sync for Place<'_, T> {}
