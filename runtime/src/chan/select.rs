//! Select over a list of operations that is made at run time.

use super::choice::{Arm, Choice, Order, choose_again};
use super::error::*;
use super::selectable::Selectable;
use super::waiter::{ChanWaiter, ErasedSlot, Side, Slot};
use super::{Receiver, Sender};
use crate::wait::Timeout;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Waits for one of a list of operations. [`select!`](crate::select) is easier when the list is fixed.
///
/// [`select`](Self::select) commits to an operation, which must then be completed. [`ready`](Self::ready) only says
/// that one would not have had to wait, which may have changed by the time that it is tried. An operation on a
/// disconnected channel is ready.
///
/// A call tries the operations one by one until it finds one ready, and a wait registers with them all. So its time grows
/// with the length of the list, and hundreds of producers are better served by one channel that they share. The list
/// borrows its channels. If those come and go, keep clones of their ends, and make a new list when one is added.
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
    /// In the order of their indices.
    operations: Vec<Operation<'a>>,
    arms: Vec<Arm<'a>>,
    /// What the arms have been made for, if they can be used again.
    purpose: Option<Purpose>,
    /// Where the arms put a message. It is never shared, and stays in place when the select moves.
    slot: Rc<ErasedSlot>,
    next_index: usize,
    order: Order,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Commit,
    Watch,
}

#[derive(Clone, Copy)]
struct Operation<'a> {
    index: usize,
    channel: Option<&'a dyn Selectable>,
    side: Side,
}

// SAFETY: a select only moves messages, under their channels' locks. To get one, or to have it dropped, takes the
// channel's own end, which is `Sync` only if they are `Send`. Between calls no node is linked. The `Rc` has no clone.
unsafe impl Send for Select<'_> {}
// SAFETY: a shared reference only reads the list of operations, and does none of them.
unsafe impl Sync for Select<'_> {}

impl<'a> Select<'a> {
    /// An empty list. Among the operations that are ready, each is equally likely.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty list. Among the operations that are ready, the one with the lowest index wins.
    pub fn new_biased() -> Self {
        Self { order: Order::Biased, ..Self::default() }
    }

    /// Adds a send, and returns its index.
    pub fn send<T>(&mut self, sender: &'a Sender<T>) -> usize {
        self.add(Some(&*sender.0), Side::Send)
    }

    /// Adds a receive, and returns its index.
    pub fn recv<T>(&mut self, receiver: &'a Receiver<T>) -> usize {
        self.add(receiver.channel().map(|channel| channel as _), Side::Receive)
    }

    fn add(&mut self, channel: Option<&'a dyn Selectable>, side: Side) -> usize {
        self.operations.push(Operation { index: self.next_index, channel, side });
        (self.next_index, self.purpose) = (self.next_index + 1, None);
        self.next_index - 1
    }

    /// Removes an operation. The others keep their indices, and its own is not used again.
    ///
    /// # Panics
    /// If there is none with that index.
    #[track_caller]
    pub fn remove(&mut self, index: usize) {
        assert!(index < self.next_index, "index out of bounds; {index} >= {}", self.next_index);
        let position = self.operations.binary_search_by_key(&index, |operation| operation.index);
        self.operations.remove(position.expect("no operation with this index"));
        self.purpose = None;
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
        assert!(!self.operations.is_empty(), "no operations have been added to `Select`");
    }

    #[track_caller]
    fn select_within(&mut self, timeout: Timeout) -> Option<SelectedOperation<'a>> {
        let choice = self.choose(timeout, Purpose::Commit)?;
        let slot = self.slot.move_out();
        Some(SelectedOperation { index: self.operations[choice.position].index, choice: Some(choice), slot })
    }

    #[track_caller]
    fn ready_within(&mut self, timeout: Timeout) -> Option<usize> {
        self.choose(timeout, Purpose::Watch).map(|choice| self.operations[choice.position].index)
    }

    #[track_caller]
    fn choose(&mut self, timeout: Timeout, purpose: Purpose) -> Option<Choice<'a>> {
        super::enter_select();
        // It stays `None` if this call unwinds.
        if self.purpose.take() != Some(purpose) {
            self.make_arms(purpose);
        }
        // SAFETY: only `make_arms` changes the list, and it replaces them all.
        let choice = unsafe { choose_again(&mut self.arms, timeout, self.order) };
        self.purpose = Some(purpose);
        choice
    }

    fn make_arms(&mut self, purpose: Purpose) {
        self.slot.move_out();
        self.arms.clear();
        self.arms.extend(self.operations.iter().map(|&Operation { channel, side, .. }| {
            let slot = match (purpose, side) {
                (Purpose::Watch, _) => Slot::Watcher,
                (Purpose::Commit, Side::Send) => Slot::SendArm,
                (Purpose::Commit, Side::Receive) => Slot::Erased((&*self.slot).into()),
            };
            // SAFETY: the slot is not typed, and lasts as long as the arm.
            unsafe { Arm::new(channel, ChanWaiter::new(side, slot)) }
        }));
    }
}

impl Clone for Select<'_> {
    fn clone(&self) -> Self {
        Self { operations: self.operations.clone(), next_index: self.next_index, order: self.order, ..Self::default() }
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
    slot: ErasedSlot,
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
        let choice = self.choice.take_if(|choice| choice.is_on(&sender.0, Side::Send));
        let mut message = Some(value);
        choice.expect("passed a sender that wasn't selected").send(&sender.0, &mut message);
        SendError::if_unsent(&mut message)
    }

    /// Completes a receive.
    ///
    /// # Panics
    /// If it was not a receive on `receiver`'s channel that was selected.
    #[track_caller]
    pub fn recv<T>(mut self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        let choice =
            self.choice.take_if(|choice| receiver.channel().is_some_and(|own| choice.is_on(own, Side::Receive)));
        assert!(choice.is_some(), "passed a receiver that wasn't selected");
        // SAFETY: the channel is borrowed since the select, so one at its address is the same, with the same `T`.
        unsafe { self.slot.take() }.ok_or(RecvError)
    }
}

impl Drop for SelectedOperation<'_> {
    fn drop(&mut self) {
        if let Some(choice) = self.choice.take() {
            // SAFETY: only the arm that has won can have filled the slot.
            unsafe { choice.channel().return_message(&self.slot) };
            assert!(std::thread::panicking(), "dropped `SelectedOperation` without completing the operation");
        }
    }
}
