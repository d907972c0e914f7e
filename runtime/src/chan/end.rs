//! The counted pointer inside a sender or a receiver. The last of either side closes the channel, and the last of
//! both frees it.

use super::channel::Channel;
use super::sleeper::SleeperHint;
use super::state::State;
use super::{Receiver, Sender};
use crate::sys::cache::LINE;
use crate::sys::sync::{AtomicBool, AtomicUsize, Ordering::*};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem::{MaybeUninit, needs_drop};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

/// It begins a cache line, so that the lock and the buffer's ends pass between cores in one.
#[repr(C)]
struct Counted<T> {
    channel: Channel<T>,
    /// The numbers of receivers and of senders.
    counts: [AtomicUsize; 2],
    is_one_side_gone: AtomicBool,
    has_senders: bool,
    /// The bytes before it in its allocation.
    padding: u8,
}

/// Room for a `Counted` and its padding. Asking `malloc` for the alignment would take several times as long.
type Padded<T> = (Counted<T>, [u8; LINE - align_of::<usize>()]);

pub struct End<T, const SENDS: bool>(NonNull<Counted<T>>, PhantomData<Counted<T>>);

// SAFETY: messages pass from one thread to another, and are never shared.
unsafe impl<T: Send, const SENDS: bool> Send for End<T, SENDS> {}
// SAFETY: a shared end gives access to messages only under the channel's lock, and by moving them.
unsafe impl<T: Send, const SENDS: bool> Sync for End<T, SENDS> {}
impl<T, const SENDS: bool> Unpin for End<T, SENDS> {}
impl<T, const SENDS: bool> std::panic::UnwindSafe for End<T, SENDS> {}
impl<T, const SENDS: bool> std::panic::RefUnwindSafe for End<T, SENDS> {}

pub fn pair<T>(state: State<T>) -> (Sender<T>, Receiver<T>) {
    assert!(state.schedule.is_none(), "a channel with a schedule has no senders");
    let counted = allocate(state);
    (Sender(End(counted, PhantomData), SleeperHint::default()), Receiver(Some(End(counted, PhantomData))))
}

pub fn receiver_alone<T>(state: State<T>) -> Receiver<T> {
    Receiver(Some(End(allocate(state), PhantomData)))
}

fn allocate<T>(state: State<T>) -> NonNull<Counted<T>> {
    let has_senders = state.schedule.is_none();
    let (counts, is_one_side_gone) = ([AtomicUsize::new(1), AtomicUsize::new(1)], AtomicBool::new(!has_senders));
    let start = NonNull::from(Box::leak(Box::<Padded<T>>::new_uninit())).cast::<u8>();
    let padding = (start.addr().get().wrapping_neg() % LINE) as u8;
    // SAFETY: the allocation is aligned for a word at least, so the padding leaves room for the value.
    unsafe {
        let counted = start.add(padding.into()).cast();
        counted.write(Counted { channel: Channel::new(state), counts, is_one_side_gone, has_senders, padding });
        counted
    }
}

/// # Safety
/// It is from `allocate`, and nobody uses it again.
unsafe fn free<T>(counted: NonNull<Counted<T>>) {
    // SAFETY: the caller's promise.
    unsafe {
        let start = counted.cast::<u8>().sub(counted.as_ref().padding.into());
        let _allocation = Box::from_raw(start.cast::<MaybeUninit<Padded<T>>>().as_ptr());
        counted.drop_in_place();
    }
}

impl<T, const SENDS: bool> End<T, SENDS> {
    #[inline]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: it is not freed while this side has an end.
        unsafe { self.0.as_ref() }
    }

    /// Whether the channel was made with senders.
    pub fn has_senders(&self) -> bool {
        self.counted().has_senders
    }
}

impl<T, const SENDS: bool> Deref for End<T, SENDS> {
    type Target = Channel<T>;

    #[inline]
    fn deref(&self) -> &Channel<T> {
        &self.counted().channel
    }
}

impl<T, const SENDS: bool> PartialEq for End<T, SENDS> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T, const SENDS: bool> Clone for End<T, SENDS> {
    #[inline]
    fn clone(&self) -> Self {
        if self.counted().counts[usize::from(SENDS)].fetch_add(1, Relaxed) > usize::MAX / 2 {
            std::process::abort();
        }
        Self(self.0, PhantomData)
    }
}

impl<T, const SENDS: bool> Drop for End<T, SENDS> {
    #[inline]
    fn drop(&mut self) {
        if self.counted().counts[usize::from(SENDS)].fetch_sub(1, AcqRel) == 1 {
            self.drop_last();
        }
    }
}

impl<T, const SENDS: bool> End<T, SENDS> {
    #[inline(never)]
    fn drop_last(&mut self) {
        if self.has_senders() {
            let what = if SENDS { "drops a channel's last sender" } else { "drops a channel's last receiver" };
            crate::wait::announce_drop(what);
        }
        let is_gone = &self.counted().is_one_side_gone;
        let is_alone = is_gone.load(Acquire);
        let mut messages = VecDeque::new();
        if !is_alone || !SENDS && needs_drop::<T>() {
            self.change(|state| {
                state.is_closed = true;
                if !SENDS {
                    messages = std::mem::take(&mut state.buffer);
                }
            });
        }
        if is_alone || is_gone.swap(true, AcqRel) {
            // SAFETY: both sides are done with it.
            unsafe { free(self.0) };
        }
        // Last, since a message's destructor may panic, or drop this very channel's last sender.
        drop_each(messages);
    }
}

/// Passes on the first panic. The queue's own destructor would abort the process at a second.
fn drop_each<T>(messages: VecDeque<T>) {
    if needs_drop::<T>() {
        let panics = messages.into_iter().filter_map(|message| catch_unwind(AssertUnwindSafe(|| drop(message))).err());
        if let Some(first) = panics.reduce(|first, _| first) {
            resume_unwind(first);
        }
    }
}
