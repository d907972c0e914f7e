//! `AsyncRead` and `AsyncWrite`, as futures-io and tokio each define them.

/// Implements both `AsyncWrite` traits for a type with a field `io`. Each expression makes one attempt, given the value as
/// `$this` and what its `Watched` holds as `$inner`. The brackets hold the bounds for writing.
macro_rules! async_write {
    (impl[$($generics:tt)*] for $type:ty, |$this:ident, $inner:pat_param| {
        write[$($can_write:tt)*] $($writing:tt)*
    }) => {
        #[allow(unused_variables, reason = "not every attempt needs `$inner`")]
        const _: () = {
            use std::io::{IoSlice, Result};
            use std::pin::Pin;
            use std::task::{Context, Poll};
            use $crate::net::asynchronous::async_write;
            use $crate::net::source::Direction::Write as WRITE;

            #[cfg(feature = "futures-io")]
            impl<$($generics)*> futures_io::AsyncWrite for $type where $($can_write)* {
                async_write!(@writing poll_close, |$this, $inner| $($writing)*);
            }

            #[cfg(feature = "tokio")]
            impl<$($generics)*> tokio::io::AsyncWrite for $type where $($can_write)* {
                async_write!(@writing poll_shutdown, |$this, $inner| $($writing)*);

                fn is_write_vectored(&self) -> bool {
                    true
                }
            }
        };
    };
    (@writing $poll_close:ident, |$this:ident, $inner:pat_param|
        ($bytes:ident) => $write:expr,
        write_vectored($slices:ident) => $write_vectored:expr,
        flush => $flush:expr,
        close => $close:expr,
    ) => {
        fn poll_write(self: Pin<&mut Self>, context: &mut Context, $bytes: &[u8]) -> Poll<Result<usize>> {
            let $this = self.get_mut();
            $this.io.poll(WRITE, context, |$inner| $write)
        }

        fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, $slices: &[IoSlice]) -> Poll<Result<usize>> {
            let $this = self.get_mut();
            $this.io.poll(WRITE, context, |$inner| $write_vectored)
        }

        fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
            let $this = self.get_mut();
            $this.io.poll(WRITE, context, |$inner| $flush)
        }

        fn $poll_close(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
            let $this = self.get_mut();
            $this.io.poll(WRITE, context, |$inner| $close)
        }
    };
}

/// Implements both `AsyncRead` traits for a stream socket, which reads into a buffer without zeroing it first.
macro_rules! async_receive {
    ($type:ty) => {
        const _: () = {
            use std::io::Result;
            use std::pin::Pin;
            use std::task::{Context, Poll};

            #[cfg(feature = "futures-io")]
            impl futures_io::AsyncRead for $type {
                fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut [u8]) -> Poll<Result<usize>> {
                    // SAFETY: the call writes only bytes that it has received.
                    self.get_mut().io.poll_receive(context, unsafe { $crate::net::calls::as_uninit(buffer) })
                }
            }

            #[cfg(feature = "tokio")]
            impl tokio::io::AsyncRead for $type {
                fn poll_read(
                    self: Pin<&mut Self>,
                    context: &mut Context,
                    buffer: &mut tokio::io::ReadBuf,
                ) -> Poll<Result<()>> {
                    // SAFETY: the call writes only bytes that it has received, and returns how many.
                    unsafe {
                        let length = std::task::ready!(self.get_mut().io.poll_receive(context, buffer.unfilled_mut()))?;
                        buffer.assume_init(length);
                        buffer.advance(length);
                    }
                    Poll::Ready(Ok(()))
                }
            }
        };
    };
}

pub(super) use {async_receive, async_write};
