//! Why a channel operation did not happen. A send's error holds the value.

use std::error::Error;
use std::fmt;

/// The channel is disconnected. From [`Sender::send`](super::Sender::send).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

/// From [`Sender::try_send`](super::Sender::try_send).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room, and no receiver is waiting.
    Full(T),
    /// The channel is disconnected.
    Disconnected(T),
}

/// From [`Sender::send_timeout`](super::Sender::send_timeout) and `send_deadline`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendTimeoutError<T> {
    /// There was no room, and no receiver, in time.
    Timeout(T),
    /// The channel is disconnected.
    Disconnected(T),
}

/// The channel is empty and disconnected. From [`Receiver::recv`](super::Receiver::recv).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecvError;

/// From [`Receiver::try_recv`](super::Receiver::try_recv).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is no message, and no sender is waiting.
    Empty,
    /// The channel is empty and disconnected.
    Disconnected,
}

/// From [`Receiver::recv_timeout`](super::Receiver::recv_timeout) and `recv_deadline`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvTimeoutError {
    /// No message came in time.
    Timeout,
    /// The channel is empty and disconnected.
    Disconnected,
}

/// No operation was ready. From [`Select::try_select`](super::Select::try_select).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrySelectError;

/// No operation was ready in time. From [`Select::select_timeout`](super::Select::select_timeout).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SelectTimeoutError;

/// No operation was ready. From [`Select::try_ready`](super::Select::try_ready).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TryReadyError;

/// No operation was ready in time. From [`Select::ready_timeout`](super::Select::ready_timeout).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadyTimeoutError;

const SEND_DISCONNECTED: &str = "sending on a disconnected channel";
const RECV_DISCONNECTED: &str = "receiving on an empty and disconnected channel";

macro_rules! messages {
    ($($error:ident $(<$value:ident>)? { $($case:pat => $message:expr),+ })*) => {$(
        impl$(<$value>)? fmt::Display for $error$(<$value>)? {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self { $($case => $message),+ })
            }
        }

        impl$(<$value>)? Error for $error$(<$value>)? {}
    )*};
}

messages! {
    SendError<T> { _ => SEND_DISCONNECTED }
    TrySendError<T> { Self::Full(_) => "sending on a full channel", _ => SEND_DISCONNECTED }
    SendTimeoutError<T> { Self::Timeout(_) => "timed out waiting on send operation", _ => SEND_DISCONNECTED }
    RecvError { _ => RECV_DISCONNECTED }
    TryRecvError { Self::Empty => "receiving on an empty channel", _ => RECV_DISCONNECTED }
    RecvTimeoutError { Self::Timeout => "timed out waiting on receive operation", _ => RECV_DISCONNECTED }
    TrySelectError { _ => "all operations in select would block" }
    SelectTimeoutError { _ => "timed out waiting on select" }
    TryReadyError { _ => "no operation in select is ready" }
    ReadyTimeoutError { _ => "timed out waiting for an operation in select to be ready" }
}

impl<T> SendError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        self.0
    }

    /// The result of a send that has either taken the message or found the channel closed.
    #[inline]
    pub(super) fn if_unsent(message: &mut Option<T>) -> Result<(), Self> {
        if let Some(value) = message.take() { Err(Self(value)) } else { Ok(()) }
    }
}

macro_rules! two_cases {
    ($error:ident $(<$value:ident>)?, $case:ident, $is_case:ident) => {
        impl$(<$value>)? $error$(<$value>)? {
            #[doc = concat!("Whether it is [`", stringify!($case), "`](Self::", stringify!($case), ").")]
            pub fn $is_case(&self) -> bool {
                matches!(self, Self::$case { .. })
            }

            /// Whether the channel is disconnected.
            pub fn is_disconnected(&self) -> bool {
                !self.$is_case()
            }

            $(
                /// The value that was not sent.
                pub fn into_inner(self) -> $value {
                    let (Self::$case(value) | Self::Disconnected(value)) = self;
                    value
                }
            )?
        }

        two_cases!(@conversions $error $(<$value>)?, $case);
    };
    (@conversions $error:ident, $case:ident) => {
        impl From<RecvError> for $error {
            fn from(_: RecvError) -> Self {
                Self::Disconnected
            }
        }
    };
    (@conversions $error:ident<$value:ident>, $case:ident) => {
        impl<T> From<SendError<T>> for $error<T> {
            fn from(error: SendError<T>) -> Self {
                Self::Disconnected(error.0)
            }
        }

        impl<T> fmt::Debug for $error<T> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(if self.is_disconnected() { "Disconnected(..)" } else { concat!(stringify!($case), "(..)") })
            }
        }
    };
}

two_cases!(TrySendError<T>, Full, is_full);
two_cases!(SendTimeoutError<T>, Timeout, is_timeout);
two_cases!(TryRecvError, Empty, is_empty);
two_cases!(RecvTimeoutError, Timeout, is_timeout);
