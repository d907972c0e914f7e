//! What a waiter leaves in a channel's queue: where its value is, or is to go.
//!
//! A post does not know the type of the messages, so that one select can wait on channels of many. The channel does.

use crate::sched::Payload;
use crate::wait::queue::WakeGuard;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Send,
    Receive,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Send { Self::Receive } else { Self::Send }
    }
}

#[derive(Clone, Copy)]
pub enum Slot {
    /// An `Option<T>`: full for a sender, empty for a receiver.
    Typed(NonNull<()>),
    /// For a receiver that cannot name `T`.
    Erased(NonNull<Stash>),
    /// A select's send arm, whose value is computed only once it has won.
    Later,
    Observer,
}

/// What a send arm has won: the right to send without waiting.
pub enum Grant {
    /// A place in the buffer.
    Place,
    /// A place that a future has lent to an unbuffered channel.
    LentPlace,
    /// A receiver, who waits until the value comes or this is dropped.
    Receiver(WakeGuard<Post>),
    Closed,
}

pub struct Post {
    pub side: Side,
    pub slot: Slot,
    /// Its waiter always takes it, so the post needs no destructor.
    grant: ManuallyDrop<Cell<Option<Grant>>>,
}

// SAFETY: the slot and the grant carry only the channel's messages, and a channel is shared only if those are `Send`.
unsafe impl Send for Post {}

impl Post {
    #[inline(always)]
    pub fn new(side: Side, slot: Slot) -> Self {
        Self { side, slot, grant: ManuallyDrop::new(Cell::new(None)) }
    }

    /// The slot must outlive the post's use.
    #[inline(always)]
    pub fn typed<T>(side: Side, slot: &mut Option<T>) -> Self {
        Self::new(side, Slot::Typed(NonNull::from(slot).cast()))
    }

    #[inline(always)]
    pub fn is_observer(&self) -> bool {
        matches!(self.slot, Slot::Observer)
    }

    pub fn is_send_arm(&self) -> bool {
        matches!(self.slot, Slot::Later)
    }

    /// Gives a receiver its value.
    ///
    /// # Safety
    /// The post is a receiver's of `T`, and is the caller's own or claimed by it.
    #[inline(always)]
    pub unsafe fn put<T>(&self, value: T) {
        // SAFETY: the caller's promise. The slot is empty, so nothing is overwritten.
        unsafe {
            match self.slot {
                Slot::Typed(slot) => slot.cast().write(Some(value)),
                Slot::Erased(stash) => stash.as_ref().put(value),
                Slot::Later | Slot::Observer => unreachable!("a receiver has a slot"),
            }
        }
    }

    /// Whether a receiver has been given its value.
    ///
    /// # Safety
    /// As for `put`.
    #[inline(always)]
    pub unsafe fn is_filled<T>(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            match self.slot {
                Slot::Typed(slot) => slot.cast::<Option<T>>().as_ref().is_some(),
                Slot::Erased(stash) => stash.as_ref().is_full.get(),
                Slot::Later | Slot::Observer => false,
            }
        }
    }

    /// A sender's value, if it has one yet.
    ///
    /// # Safety
    /// The post is a sender's of `T`, and claimed by the caller.
    #[inline(always)]
    pub unsafe fn take<T>(&self) -> Option<T> {
        match self.slot {
            // SAFETY: the caller's promise.
            Slot::Typed(slot) => unsafe { slot.cast::<Option<T>>().as_mut().take() },
            _ => None,
        }
    }

    pub fn grant(&self, grant: Grant) {
        self.grant.set(Some(grant));
    }

    #[inline]
    pub fn has_grant(&self) -> bool {
        // SAFETY: the post is not `Sync`, and nothing changes the cell during this look.
        unsafe { (*self.grant.as_ptr()).is_some() }
    }

    #[inline(always)]
    pub fn take_grant(&self) -> Option<Grant> {
        self.grant.take()
    }
}

/// An `Option` of a message whose type only the channel knows. It never drops the message: a `Select` can be sent to
/// a thread where that could not be.
pub struct Stash {
    payload: Payload,
    is_full: Cell<bool>,
}

impl Stash {
    pub fn new() -> Self {
        Self { payload: Payload::empty(), is_full: Cell::new(false) }
    }

    fn put<T>(&self, value: T) {
        // SAFETY: a stash is not `Sync`.
        unsafe { self.payload.put(Payload::pack(value)) };
        self.is_full.set(true);
    }

    /// # Safety
    /// If it holds anything, that is a `T`.
    pub unsafe fn take<T>(&self) -> Option<T> {
        // SAFETY: the caller's promise.
        self.is_full.take().then(|| unsafe { self.payload.take() })
    }
}
