//! What a waiting operation leaves in a channel's queue: where its message is, or is to go.
//!
//! A waiter does not know the type of the messages, so that one select can wait on channels of many types.

use crate::sched::Payload;
use crate::sys::time::Time;
use crate::wait::queue::WakeGuard;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Send,
    Receive,
}

#[derive(Clone, Copy)]
pub enum Slot {
    /// An `Option<T>`: full for a sender, empty for a receiver.
    Typed(NonNull<()>),
    /// The slot of a receiver that cannot name `T`.
    Erased(NonNull<ErasedSlot>),
    /// A select's send arm has no message yet. It computes one after it has won a [`SendPermit`].
    SendArm,
    /// A watcher moves no message. It only wants to know when an operation would succeed.
    Watcher,
}

/// The right to send one message without waiting.
pub enum SendPermit {
    /// A place in the buffer is reserved.
    Place,
    /// This receiver waits until the message comes or the permit is dropped.
    Receiver(WakeGuard<ChanWaiter>),
}

pub struct ChanWaiter {
    pub side: Side,
    slot: Slot,
    /// The select always takes the permit, so the waiter needs no destructor.
    permit: ManuallyDrop<Cell<Option<SendPermit>>>,
    /// When it wakes to look at a timer, if this select has waited for one. See `timer.rs`.
    pub wakes_at: Cell<Option<Time>>,
    /// Which of a context's seats it has, while it is registered there. See `seats.rs`.
    pub seat: Cell<Option<u32>>,
}

// SAFETY: the slot and the permit carry only the channel's messages, and a channel is shared only if those are `Send`.
unsafe impl Send for ChanWaiter {}

impl ChanWaiter {
    #[inline]
    pub fn new(side: Side, slot: Slot) -> Self {
        let (permit, wakes_at, seat) = Default::default();
        Self { side, slot, permit, wakes_at, seat }
    }

    #[inline]
    pub fn typed<T>(side: Side, slot: &mut Option<T>) -> Self {
        Self::new(side, Slot::Typed(NonNull::from(slot).cast()))
    }

    #[inline]
    pub fn is_watcher(&self) -> bool {
        matches!(self.slot, Slot::Watcher)
    }

    pub fn is_send_arm(&self) -> bool {
        matches!(self.slot, Slot::SendArm)
    }

    /// Moves the message, if there is one, to this receiver.
    ///
    /// # Safety
    /// The slot is valid and for a `T`. The waiter is the caller's own, or the caller holds its `WakeGuard`.
    #[inline(always)]
    pub unsafe fn put<T>(&self, message: &mut Option<T>) {
        // SAFETY: the caller has sole use of the slot, and a receiver's is empty.
        unsafe {
            match self.slot {
                Slot::Typed(slot) => slot.cast().write(message.take()),
                Slot::Erased(slot) => slot.as_ref().put(message),
                Slot::SendArm | Slot::Watcher => unreachable!("a receiver has a slot"),
            }
        }
    }

    /// Takes this sender's message, if it has one yet.
    ///
    /// # Safety
    /// As for `put`.
    #[inline(always)]
    pub unsafe fn take<T>(&self) -> Option<T> {
        let Slot::Typed(slot) = self.slot else { return None };
        // SAFETY: the caller has sole use of the slot.
        unsafe { slot.cast::<Option<T>>().as_mut().take() }
    }

    /// Whether a select's arm has been given a message or a permit.
    ///
    /// # Safety
    /// As for `put`.
    #[inline]
    pub unsafe fn is_served<T>(&self) -> bool {
        // SAFETY: the caller has sole use of the slot and the permit.
        unsafe {
            match self.slot {
                Slot::Typed(slot) => slot.cast::<Option<T>>().as_ref().is_some(),
                Slot::Erased(slot) => slot.as_ref().is_full.get(),
                Slot::SendArm | Slot::Watcher => (*self.permit.as_ptr()).is_some(),
            }
        }
    }

    /// # Safety
    /// The permit is for the channel that this send arm is on.
    pub unsafe fn grant(&self, permit: SendPermit) {
        self.permit.set(Some(permit));
    }

    #[inline]
    pub fn take_permit(&self) -> Option<SendPermit> {
        self.permit.take()
    }
}

/// An `Option` of a message whose type only the channel knows. It never drops the message, because a `Select` can be
/// sent to a thread where the message must not go.
#[derive(Default)]
pub struct ErasedSlot {
    payload: Payload,
    is_full: Cell<bool>,
}

impl ErasedSlot {
    /// Leaves it empty.
    pub fn move_out(&self) -> Self {
        // SAFETY: a payload is any bytes at all, and the flag that makes them a message moves with them.
        Self { payload: unsafe { std::ptr::read(&self.payload) }, is_full: self.is_full.take().into() }
    }

    fn put<T>(&self, message: &mut Option<T>) {
        let Some(message) = message.take() else { return };
        // SAFETY: the slot is not `Sync`, and lends out no reference to its payload.
        unsafe { self.payload.put(Payload::pack(message)) };
        self.is_full.set(true);
    }

    /// # Safety
    /// If the slot holds anything, that is a `T`.
    pub unsafe fn take<T>(&self) -> Option<T> {
        // SAFETY: the flag says that the payload holds a message, and is cleared.
        if self.is_full.take() { Some(unsafe { self.payload.take() }) } else { None }
    }
}
