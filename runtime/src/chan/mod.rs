//! Channels with many senders and many receivers, for goroutines and plain threads in any mix.
//!
//! The names, signatures, errors and behaviour are those of `crossbeam-channel` 0.5, so such code moves here by its
//! `use` line. On top of that there are [`close`](Sender::close), [`recv_batch`](Receiver::recv_batch), guards in
//! [`select!`], and the futures [`send_async`](Sender::send_async) and [`recv_async`](Receiver::recv_async).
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
//!
//! Each message goes to one receiver. To give it to all of them use a [`Broadcast`], or a [`Watch`] if only the latest
//! value matters.

mod alarm;
mod broadcast;
mod channel;
mod choice;
mod common;
mod end;
mod error;
mod future;
mod pending;
pub(crate) mod probe;
mod receiver;
mod schedule;
mod seats;
mod select;
#[allow(missing_docs, reason = "only the macro names what is public here")]
pub(crate) mod select_macro;
mod selectable;
mod sender;
mod sleeper;
mod state;
mod timer;
mod waiter;
pub(crate) mod watch;

pub use crate::{select, select_biased};
pub use broadcast::{Broadcast, Lagged, Watch};
pub use error::*;
pub use future::{RecvFuture, SendFuture};
pub use receiver::{IntoIter, Iter, Receiver, TryIter};
pub(crate) use schedule::Cancellation;
pub use select::{Select, SelectedOperation};
pub use sender::Sender;

use crate::sched::Reason;
use crate::sys::clock;
use crate::wait::{self, Timeout};
use schedule::{Schedule, Source};
use state::State;
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};
use timer::Timer;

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
    end::pair(State::new(buffer, Some(capacity), None))
}

/// A channel that holds any number of messages, so that a send never waits.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    end::pair(State::new(VecDeque::new(), None, None))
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
    at(due_after(duration))
}

/// A receiver of one message, `when`, at that time. It never disconnects.
pub fn at(when: Instant) -> Receiver<Instant> {
    scheduled(Source::Timer(Timer::new(when, None), |due| due))
}

/// A receiver of a message each `period`: the time at which it was due. While one is not taken, the following ones
/// are skipped. It never disconnects. With a period of zero it is always ready.
pub fn tick(period: Duration) -> Receiver<Instant> {
    scheduled(Source::Timer(Timer::new(due_after(period), Some(period)), |due| due))
}

/// A delay is cut to a century, which every platform's `Instant` can hold.
pub(crate) fn due_after(delay: Duration) -> Instant {
    clock::instant() + delay.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

/// A channel that carries nothing, and disconnects when `context` is cancelled.
pub(crate) fn closing_with(context: Arc<dyn Cancellation>) -> Receiver<()> {
    scheduled(Source::Context(Some(context), seats::Seats::default()))
}

fn scheduled<T: Send + 'static>(source: Source<T>) -> Receiver<T> {
    let schedule = Box::new(Schedule { source, spawn_alarm: alarm::spawn });
    end::receiver_alone(State::new(VecDeque::new(), Some(1), Some(schedule)))
}

/// Begins a send or a receive. A kill takes effect here if the call may wait, whether or not it will have to.
#[inline(always)]
fn enter(reason: Reason, site: &'static Location<'static>, timeout: Timeout) {
    wait::enter_at(reason, site);
    if !timeout.is_expired() {
        wait::unwind_if_killed();
    }
}

/// Begins a select. A kill takes effect at every one, so that it also ends a loop around a `default`.
#[inline(always)]
#[track_caller]
fn enter_select() {
    enter(Reason::Select, Location::caller(), Timeout::NEVER);
}
