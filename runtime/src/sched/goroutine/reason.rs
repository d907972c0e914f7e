//! What a goroutine waits for, for reports.

use std::fmt;

macro_rules! reasons {
    ($($reason:ident: $text:literal,)*) => {
        /// What a goroutine waits for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = concat!("It waits ", $text, ".")] $reason,)*
        }

        impl Reason {
            pub(super) const ALL: &[Self] = &[$(Self::$reason),*];
        }

        /// What follows "waits".
        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self { $(Self::$reason => $text,)* })
            }
        }
    };
}

reasons! {
    Park: "to be unparked",
    Sleep: "in a sleep",
    Join: "to join a goroutine",
    Scope: "for a scope's goroutines",
    Send: "to send",
    Receive: "to receive",
    Select: "in a select",
    Mutex: "for a mutex",
    Read: "for a read lock",
    Write: "for a write lock",
    Condvar: "on a condition variable",
    Semaphore: "for a permit",
    Barrier: "at a barrier",
    WaitGroup: "for a wait group",
    Future: "for a future",
    Io: "for a socket or pipe",
    Futex: "for a lock, a condition variable or a channel that is not gmp's",
    Child: "for a child process",
}
