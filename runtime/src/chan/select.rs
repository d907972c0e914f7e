//! Select over a list of operations that is made at run time.

use super::channel::Port;
use super::choice::{Arm, Choice, choose, give_up};
use super::error::*;
use super::post::{Post, Side, Slot, Stash};
use super::{Receiver, Sender};
use crate::sched::{Reason, running};
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};
use crate::wait::{self, Timeout};
use std::fmt;
use std::time::{Duration, Instant};

/// Waits for one of a list of operations. [`select!`](crate::select) is easier when the list is fixed.
///
/// [`select`](Self::select) commits to an operation, which must then be completed. [`ready`](Self::ready) only says
/// that one would not have had to wait, which may have changed by the time that it is tried. An operation on a
/// disconnected channel is ready.
///
/// ```
/// use gmp::chan::{self, Select};
///
/// let (senders, receivers): (Vec<_>, Vec<_>) = (0..10).map(|_| chan::bounded(1)).unzip();
/// senders[7].send("seven").unwrap();
///
/// let mut select = Select::new();
/// for receiver in &receivers {
///     select.recv(receiver);
/// }
/// let operation = select.select();
/// let index = operation.index();
/// assert_eq!((index, operation.recv(&receivers[index])), (7, Ok("seven")));
/// ```
#[derive(Default)]
pub struct Select<'a> {
    arms: Vec<Arm<'a>>,
    /// Each arm's index, which rises.
    indices: Vec<usize>,
    /// By position: of a receive, the flag that says that it would fail.
    dryness: Vec<Option<&'a AtomicBool>>,
    /// The arms that a wide select finds worth trying, and their positions.
    shortlist: (Vec<Arm<'a>>, Vec<usize>),
    next_index: usize,
    is_biased: bool,
}

// SAFETY: a select only moves messages, under their channels' locks. To get one, or to have it dropped, takes the
// channel's own end, which is `Sync` only if they are `Send`. Between calls no node is linked.
unsafe impl Send for Select<'_> {}
// SAFETY: as above; and a shared reference only reads the list.
unsafe impl Sync for Select<'_> {}

impl<'a> Select<'a> {
    /// An empty list. Among the operations that are ready, each is equally likely.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty list. Among the operations that are ready, the one with the lowest index wins.
    pub fn new_biased() -> Self {
        Self { is_biased: true, ..Self::default() }
    }

    /// Adds a send, and returns its index.
    pub fn send<T>(&mut self, sender: &'a Sender<T>) -> usize {
        self.add(Some(&*sender.0), Side::Send)
    }

    /// Adds a receive, and returns its index.
    pub fn recv<T>(&mut self, receiver: &'a Receiver<T>) -> usize {
        self.add(receiver.channel().map(|channel| channel as _), Side::Receive)
    }

    fn add(&mut self, port: Option<&'a dyn Port>, side: Side) -> usize {
        self.arms.push(arm(port, side));
        self.indices.push(self.next_index);
        self.dryness.push(port.filter(|_| side == Side::Receive).map(Port::dryness));
        self.next_index += 1;
        self.next_index - 1
    }

    /// Removes an operation. The others keep their indices.
    ///
    /// # Panics
    /// If there is none with that index.
    #[track_caller]
    pub fn remove(&mut self, index: usize) {
        assert!(index < self.next_index, "index out of bounds; {index} >= {}", self.next_index);
        let position = self.indices.binary_search(&index).expect("no operation with this index");
        self.indices.remove(position);
        self.arms.remove(position);
        self.dryness.remove(position);
    }

    /// Waits for an operation, and commits to it.
    ///
    /// # Panics
    /// If the list is empty.
    #[track_caller]
    pub fn select(&mut self) -> SelectedOperation<'a> {
        self.check_not_empty();
        self.select_within(Timeout::NEVER).expect("there is no limit")
    }

    /// Commits to an operation if one is ready.
    #[track_caller]
    pub fn try_select(&mut self) -> Result<SelectedOperation<'a>, TrySelectError> {
        self.select_within(Timeout::Expired).ok_or(TrySelectError)
    }

    /// The same as [`select`](Self::select), for at most `timeout`.
    #[track_caller]
    pub fn select_timeout(&mut self, timeout: Duration) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.select_within(Timeout::after(timeout)).ok_or(SelectTimeoutError)
    }

    /// The same as [`select`](Self::select), until `deadline` at most.
    #[track_caller]
    pub fn select_deadline(&mut self, deadline: Instant) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.select_within(Timeout::at(deadline)).ok_or(SelectTimeoutError)
    }

    /// Waits until an operation is ready, and returns its index.
    ///
    /// # Panics
    /// If the list is empty.
    #[track_caller]
    pub fn ready(&mut self) -> usize {
        self.check_not_empty();
        self.ready_within(Timeout::NEVER).expect("there is no limit")
    }

    /// The index of an operation that is ready.
    #[track_caller]
    pub fn try_ready(&mut self) -> Result<usize, TryReadyError> {
        self.ready_within(Timeout::Expired).ok_or(TryReadyError)
    }

    /// The same as [`ready`](Self::ready), for at most `timeout`.
    #[track_caller]
    pub fn ready_timeout(&mut self, timeout: Duration) -> Result<usize, ReadyTimeoutError> {
        self.ready_within(Timeout::after(timeout)).ok_or(ReadyTimeoutError)
    }

    /// The same as [`ready`](Self::ready), until `deadline` at most.
    #[track_caller]
    pub fn ready_deadline(&mut self, deadline: Instant) -> Result<usize, ReadyTimeoutError> {
        self.ready_within(Timeout::at(deadline)).ok_or(ReadyTimeoutError)
    }

    #[track_caller]
    fn check_not_empty(&self) {
        assert!(!self.arms.is_empty(), "no operations have been added to `Select`");
    }

    #[track_caller]
    fn select_within(&mut self, limit: Timeout) -> Option<SelectedOperation<'a>> {
        let stash = Stash::new();
        let Some(choice) = self.choose(limit, Slot::Later, Slot::Erased((&stash).into())) else {
            give_up(&self.arms);
            return None;
        };
        Some(SelectedOperation { index: self.indices[choice.position], choice: Some(choice), stash })
    }

    #[track_caller]
    fn ready_within(&mut self, limit: Timeout) -> Option<usize> {
        self.choose(limit, Slot::Observer, Slot::Observer).map(|choice| self.indices[choice.position])
    }

    #[track_caller]
    fn choose(&mut self, mut limit: Timeout, send: Slot, receive: Slot) -> Option<Choice<'a>> {
        wait::enter(Reason::Select);
        let slot_for = |side| if side == Side::Send { send } else { receive };
        if self.arms.len() >= WIDE {
            if let choice @ Some(_) = self.try_shortlist(slot_for) {
                return choice;
            }
            if limit.is_expired() {
                return None;
            }
            // Enlisting everywhere costs many switches' worth, and whoever is about to send may be next in line.
            limit.deadline();
            running::yield_now();
            if let choice @ Some(_) = self.try_shortlist(slot_for) {
                return choice;
            }
        }
        for arm in &mut self.arms {
            // SAFETY: neither slot is typed, and both last until the next call replaces them unused.
            unsafe { arm.reset(slot_for(arm.side())) };
        }
        choose(&mut self.arms, limit, self.is_biased)
    }

    /// Tries all arms, at the cost of one load for each that is known to fail.
    fn try_shortlist(&mut self, slot_for: impl Fn(Side) -> Slot) -> Option<Choice<'a>> {
        let (arms, positions) = &mut self.shortlist;
        positions.clear();
        positions.extend(
            self.dryness
                .iter()
                .zip(0..)
                .filter(|(dry, _)| !dry.is_some_and(|dry| dry.load(Relaxed)))
                .map(|(_, position)| position),
        );
        arms.clear();
        arms.extend(positions.iter().map(|&position| {
            let original = &self.arms[position];
            // SAFETY: as in `choose`.
            unsafe { Arm::new(original.port(), Post::new(original.side(), slot_for(original.side()))) }
        }));
        let mut choice = choose(arms, Timeout::Expired, self.is_biased)?;
        choice.position = positions[choice.position];
        Some(choice)
    }
}

/// From this many arms on, it pays to pass over the dry ones first.
const WIDE: usize = 24;

fn arm(port: Option<&dyn Port>, side: Side) -> Arm<'_> {
    // SAFETY: this slot points to nothing.
    unsafe { Arm::new(port, Post::new(side, Slot::Observer)) }
}

impl Clone for Select<'_> {
    fn clone(&self) -> Self {
        let arms = self.arms.iter().map(|original| arm(original.port(), original.side())).collect();
        Self {
            arms,
            indices: self.indices.clone(),
            dryness: self.dryness.clone(),
            shortlist: Default::default(),
            ..*self
        }
    }
}

impl fmt::Debug for Select<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("Select { .. }")
    }
}

/// An operation that a [`Select`] has committed to. Complete it at once with [`send`](Self::send) or
/// [`recv`](Self::recv): on an unbuffered channel a receiver is waiting for it.
///
/// # Panics
/// If it is dropped instead. A message that it was to receive then goes back to the front of its channel.
#[must_use = "a selected operation must be completed"]
pub struct SelectedOperation<'a> {
    index: usize,
    choice: Option<Choice<'a>>,
    stash: Stash,
}

impl SelectedOperation<'_> {
    /// What [`Select::send`] or [`Select::recv`] returned for it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Completes a send.
    ///
    /// # Panics
    /// If it was not a send on `sender`'s channel that was selected.
    #[track_caller]
    pub fn send<T>(mut self, sender: &Sender<T>, value: T) -> Result<(), SendError<T>> {
        let choice = self.choice.take_if(|choice| choice.is_on(Some(&sender.0), Side::Send));
        choice.expect("passed a sender that wasn't selected").send(Some(&sender.0), value).map_err(SendError)
    }

    /// Completes a receive.
    ///
    /// # Panics
    /// If it was not a receive on `receiver`'s channel that was selected.
    #[track_caller]
    pub fn recv<T>(mut self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        let choice = self.choice.take_if(|choice| choice.is_on(receiver.channel(), Side::Receive));
        assert!(choice.is_some(), "passed a receiver that wasn't selected");
        // SAFETY: the channel is borrowed since the select, so one at its address is the same, with the same `T`.
        unsafe { self.stash.take() }.ok_or(RecvError)
    }
}

impl Drop for SelectedOperation<'_> {
    fn drop(&mut self) {
        if let Some(choice) = self.choice.take() {
            // SAFETY: only the arm that has won can have filled the stash.
            unsafe { choice.port.return_message(&self.stash) };
            assert!(std::thread::panicking(), "dropped `SelectedOperation` without completing the operation");
        }
    }
}

impl fmt::Debug for SelectedOperation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("SelectedOperation { .. }")
    }
}
