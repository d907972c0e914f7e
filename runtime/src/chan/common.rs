//! What the public types have in common.

use super::*;
use crate::wait::queue::Lock;
use std::fmt;

/// The questions that both ends answer alike. Each end has a method `channel`.
macro_rules! queries {
    ($($end:ident),*) => {$(
        impl<T> $end<T> {
            /// Whether the channel is disconnected. Messages may still be buffered.
            #[track_caller]
            pub fn is_closed(&self) -> bool {
                wait::announce("asks whether a channel is closed");
                self.channel().is_some_and(|channel| channel.lock().is_disconnected())
            }

            /// How many messages are buffered.
            #[track_caller]
            pub fn len(&self) -> usize {
                wait::announce("looks at a channel's length");
                self.channel().map_or(0, |channel| channel.lock().len())
            }

            /// Whether no message is buffered. Without a buffer there is none, unless it was left for a future.
            #[track_caller]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the buffer is full, as is always so without one.
            #[track_caller]
            pub fn is_full(&self) -> bool {
                self.capacity().is_some_and(|capacity| self.len() >= capacity)
            }

            /// `None` if the channel is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                self.channel().map_or(Some(0), |channel| channel.lock().capacity)
            }

            /// Whether both are ends of one channel.
            pub fn same_channel(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }
    )*};
}

queries!(Sender, Receiver);

macro_rules! debug_as {
    ($($(<$message:ident>)? $text:literal: $type:ty,)*) => {$(
        impl$(<$message>)? fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad($text)
            }
        }
    )*};
}

debug_as! {
    <T> "Sender { .. }": Sender<T>,
    <T> "Receiver { .. }": Receiver<T>,
    <T> "Iter { .. }": Iter<'_, T>,
    <T> "TryIter { .. }": TryIter<'_, T>,
    <T> "IntoIter { .. }": IntoIter<T>,
    <T> "SendFuture { .. }": SendFuture<'_, T>,
    <T> "RecvFuture { .. }": RecvFuture<'_, T>,
    <T> "SendError(..)": SendError<T>,
    "Select { .. }": Select<'_>,
    "SelectedOperation { .. }": SelectedOperation<'_>,
}
