//! Channels with many senders and many receivers, for goroutines and plain threads in any mix.
//!
//! The names, signatures, errors and behaviour are those of `crossbeam-channel` 0.5, so such code moves here by its
//! `use` line. On top of that there are [`close`](Sender::close), [`recv_batch`](Receiver::recv_batch), guards in
//! [`select!`], and the futures [`send_async`](Sender::send_async) and [`recv_async`](Receiver::recv_async). Unlike
//! crossbeam's, [`tick`] panics if its period is zero.
//!
//! ```
//! use gmp::{chan, go};
//!
//! let (tx, rx) = chan::bounded(0);
//! for worker in 0..3 {
//!     let tx = tx.clone();
//!     go!(move || tx.send(worker * 10).unwrap());
//! }
//! drop(tx);
//! assert_eq!(rx.iter().sum::<i32>(), 30);
//! ```
//!
//! A channel is *disconnected* once it has been closed, or all its senders or all its receivers are gone. Sending
//! then fails and gives the value back; receiving drains what is buffered and then fails.

mod alarm;
mod channel;
mod choice;
mod end;
mod error;
mod future;
mod pending;
mod post;
mod receiver;
mod schedule;
mod select;
#[allow(missing_docs, reason = "only the macro names what is public here")]
pub(crate) mod select_macro;
mod sender;
mod state;
#[cfg(unix)]
pub(crate) mod watch;

pub use crate::{select, select_biased};
pub use error::*;
pub use future::{RecvFuture, SendFuture};
pub use receiver::{IntoIter, Iter, Receiver, TryIter};
pub use select::{Select, SelectedOperation};
pub use sender::Sender;

use crate::sys::clock;
use schedule::Schedule;
use state::State;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A channel that holds up to `capacity` messages. With zero it holds none: a send waits for a receive, as on Go's
/// unbuffered channels.
///
/// # Panics
/// If there is no memory for so many.
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let mut buffer = VecDeque::new();
    if let Err(error) = buffer.try_reserve_exact(capacity) {
        panic!("a channel's capacity of {capacity} is impossible: {error}");
    }
    let (sender, receiver) = end::pair(State::new(buffer, capacity, None), Some(capacity));
    (Sender(sender), Receiver(Some(receiver)))
}

/// A channel that holds any number of messages, so that a send never waits.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = end::pair(State::new(VecDeque::new(), state::UNBOUNDED, None), None);
    (Sender(sender), Receiver(Some(receiver)))
}

/// A receiver that never gets a message and never disconnects, like Go's nil channel.
pub const fn never<T>() -> Receiver<T> {
    Receiver(None)
}

/// A receiver of one message, the time at which it was due, after `duration`. It never disconnects.
///
/// ```
/// use gmp::chan::{after, never, select};
///
/// select! {
///     recv(never::<u32>()) -> _ => unreachable!(),
///     recv(after(std::time::Duration::from_millis(1))) -> _ => println!("gave up"),
/// }
/// ```
pub fn after(duration: Duration) -> Receiver<Instant> {
    timer(due_after(duration), None)
}

/// A receiver of one message, `when`, at that time. It never disconnects.
pub fn at(when: Instant) -> Receiver<Instant> {
    timer(when, None)
}

/// A receiver of a message each `period`: the time at which it was due. While one is not taken, the following ones
/// are skipped. It never disconnects.
///
/// # Panics
/// If the period is zero.
#[track_caller]
pub fn tick(period: Duration) -> Receiver<Instant> {
    timer(due_after(period), Some(check_period(period)))
}

#[track_caller]
pub(crate) fn check_period(period: Duration) -> Duration {
    assert!(!period.is_zero(), "a tick period of zero is impossible");
    period
}

/// A delay is cut to a century, which every platform's `Instant` can hold.
pub(crate) fn due_after(delay: Duration) -> Instant {
    clock::instant() + delay.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

fn timer(due: Instant, period: Option<Duration>) -> Receiver<Instant> {
    scheduled(Some(Schedule { due: Some(due), period, message: Some(|due| due), spawn_alarm: alarm::spawn }))
}

/// A channel without senders that disconnects when it is closed, or at `deadline`.
pub(crate) fn closing_at(deadline: Option<Instant>) -> Receiver<()> {
    scheduled(deadline.map(|due| Schedule { due: Some(due), period: None, message: None, spawn_alarm: alarm::spawn }))
}

fn scheduled<T>(schedule: Option<Schedule<T>>) -> Receiver<T> {
    Receiver(Some(end::receiver_alone(State::new(VecDeque::new(), 0, schedule.map(Box::new)))))
}
