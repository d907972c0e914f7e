//! Channels that give each message to every subscriber.
//!
//! Each subscriber has an ordinary channel of its own, so a select, a timeout or a future needs nothing new, and
//! subscribers that wake together share no lock. A sender holds the list's mutex while it goes through the channels,
//! which gives all subscribers the same order. Where a channel is full, the sender takes out the oldest message.

use super::channel::publish;
use super::state::{Failure, Room, State};
use super::{Receiver, Sender, end};
use crate::sync::Mutex;
use crate::sys::parking;
use crate::wait::{self, queue::Lock};
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

/// Sends a clone of each message to every subscriber, all in the same order. Clones are the same broadcast.
///
/// A sender never waits for a subscriber. One that falls more than `capacity` messages behind loses the oldest, and
/// receives a [`Lagged`] in their place. Subscribers are disconnected when the last clone is dropped or one is closed.
///
/// ```
/// use gmp::chan::{Broadcast, Lagged};
///
/// let news = Broadcast::new(2);
/// let (quick, slow) = (news.subscribe(), news.subscribe());
/// for number in 1..=5 {
///     news.send(number);
///     assert_eq!(quick.recv(), Ok(Ok(number)));
/// }
/// drop(news);
/// assert_eq!(Vec::from_iter(slow), [Err(Lagged(3)), Ok(4), Ok(5)]);
/// ```
///
/// The sender makes the clones, so put a large message in an `Arc`.
pub struct Broadcast<T>(Arc<Mutex<Subscribers<Result<T, Lagged>>>>);

/// A subscriber of a [`Broadcast`] has missed this many messages, because it was too slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lagged(pub u64);

impl<T> Broadcast<T> {
    /// Keeps up to `capacity` messages for each subscriber. Memory is taken only for those that do pile up.
    ///
    /// # Panics
    /// If the capacity is zero.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        assert!(capacity > 0, "a broadcast's capacity of 0 is impossible");
        Self(Arc::new(Mutex::new(Subscribers::new(capacity))))
    }

    /// A receiver of the messages that are sent from now on. Drop it to unsubscribe. Its clones share one
    /// subscription, so each message goes to only one of them.
    #[track_caller]
    pub fn subscribe(&self) -> Receiver<Result<T, Lagged>> {
        self.0.lock().add(None)
    }

    /// Sends `value`, and returns how many subscribers there were. It waits only for other senders.
    #[track_caller]
    pub fn send(&self, value: T) -> usize
    where
        T: Clone,
    {
        let mut displaced = Vec::new();
        let mut subscribers = self.0.lock();
        subscribers.send(&Ok(value), |buffer, capacity| {
            // A `Lagged` is only ever at the front, and does not count against the capacity.
            let missed = buffer.front().and_then(|first| first.as_ref().err()).map(|lagged| lagged.0);
            if buffer.len() - usize::from(missed.is_some()) >= capacity {
                buffer.pop_front_if(|first| first.is_err());
                displaced.push(std::mem::replace(&mut buffer[0], Err(Lagged(missed.unwrap_or(0) + 1))));
            }
        })
    }

    /// How many subscribers there are.
    #[track_caller]
    pub fn subscriber_count(&self) -> usize {
        self.0.lock().prune()
    }

    /// Disconnects all subscribers, later ones too. They can still receive what has been sent.
    #[track_caller]
    pub fn close(&self) {
        self.0.lock().close();
    }
}

/// Holds one value, and tells every subscriber when that changes. Clones are the same watch.
///
/// A subscriber receives the current value first. If it is slow it skips values, but it always gets the latest.
/// Subscribers are disconnected when the last clone is dropped or one is closed.
///
/// ```
/// let level = gmp::chan::Watch::new("info");
/// let changes = level.subscribe();
/// assert_eq!(changes.recv(), Ok("info"));
/// level.set("debug");
/// level.set("trace");
/// assert_eq!(changes.recv(), Ok("trace"));
/// assert!(changes.is_empty());
/// ```
///
/// Each change is cloned for each subscriber, so put a large value in an `Arc`.
pub struct Watch<T>(Arc<Mutex<(T, Subscribers<T>)>>);

impl<T: Clone> Watch<T> {
    /// Starts with `value`.
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new((value, Subscribers::new(1)))))
    }

    /// A receiver of the current value, and then of later ones. Drop it to unsubscribe. Its clones share one
    /// subscription, so each value goes to only one of them.
    #[track_caller]
    pub fn subscribe(&self) -> Receiver<T> {
        let (value, subscribers) = &mut *self.0.lock();
        subscribers.add(Some(value.clone()))
    }

    /// A clone of the current value.
    #[track_caller]
    pub fn get(&self) -> T {
        self.0.lock().0.clone()
    }

    /// Replaces the value, even by an equal one, and returns the old one. It never waits for a subscriber.
    #[track_caller]
    pub fn set(&self, value: T) -> T {
        self.update(|old| std::mem::replace(old, value))
    }

    /// Changes the value in place, with no other change in between. `change` must not use this watch.
    ///
    /// ```
    /// let online = gmp::chan::Watch::new(0);
    /// online.update(|count| *count += 1);
    /// assert_eq!(online.get(), 1);
    /// ```
    #[track_caller]
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut displaced = Vec::new();
        let (value, subscribers) = &mut *self.0.lock();
        let result = change(value);
        subscribers.send(value, |buffer, _| displaced.extend(buffer.drain(..)));
        result
    }

    /// How many subscribers there are.
    #[track_caller]
    pub fn subscriber_count(&self) -> usize {
        self.0.lock().1.prune()
    }

    /// Disconnects all subscribers, later ones too. They can still receive the value that they have not seen.
    #[track_caller]
    pub fn close(&self) {
        self.0.lock().1.close();
    }
}

struct Subscribers<M> {
    channels: Vec<Sender<M>>,
    capacity: usize,
    is_closed: bool,
}

impl<M> Subscribers<M> {
    fn new(capacity: usize) -> Self {
        Self { channels: Vec::new(), capacity, is_closed: false }
    }

    fn add(&mut self, first: Option<M>) -> Receiver<M> {
        // Subscribers may come and go while nothing is sent. The room keeps the cost of looking for them constant.
        if self.channels.len() == self.channels.capacity() {
            let left = self.prune();
            self.channels.reserve(left);
        }
        let (sender, receiver) = end::pair(State::new(VecDeque::from_iter(first), Some(self.capacity), None));
        if !self.is_closed {
            self.channels.push(sender);
        }
        receiver
    }

    /// Forgets the subscribers that have gone, and counts the others.
    fn prune(&mut self) -> usize {
        self.channels.retain(|channel| !channel.0.lock().is_closed);
        self.channels.len()
    }

    fn close(&mut self) {
        self.is_closed = true;
        self.channels.clear();
    }

    /// Returns how many subscribers there were. `make_room` is given a buffer and the capacity. It runs under the
    /// channel's lock, so it must keep what it takes out: the caller drops that once it has unlocked the list.
    #[track_caller]
    fn send(&mut self, message: &M, mut make_room: impl FnMut(&mut VecDeque<M>, usize)) -> usize
    where
        M: Clone,
    {
        let mut count = 0;
        for channel in &self.channels {
            wait::announce("sends to a subscriber");
            let mut copy = Some(message.clone());
            let mut state = channel.0.lock();
            if !state.is_closed {
                parking::forbid(|| make_room(&mut state.buffer, self.capacity));
            }
            match state.offer(&mut copy, Room::Reserved) {
                Ok(receiver) => {
                    count += 1;
                    publish(state, receiver);
                }
                Err(Failure::Closed | Failure::WouldWait) => drop(state),
            }
        }
        if count < self.channels.len() {
            self.prune();
        }
        count
    }
}

macro_rules! handles {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(concat!(stringify!($name), " { .. }"))
            }
        }
    )*};
}

handles!(Broadcast, Watch);

impl<T: Clone + Default> Default for Watch<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl fmt::Display for Lagged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the subscriber was too slow, and missed {} of the messages", self.0)
    }
}

impl std::error::Error for Lagged {}
