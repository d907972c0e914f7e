//! `AsyncRead` and `AsyncWrite`, as futures-io and tokio each define them.

/// Implements all four traits for a type with a field `io`. Each expression makes one attempt, given the value as
/// `$this` and what its `Watched` holds as `$inner`. The brackets hold the bounds for reading and for writing.
macro_rules! async_io {
    (impl[$($generics:tt)*] for $type:ty, |$this:ident, $inner:pat_param| {
        read[$($can_read:tt)*]($target:ident) => $read:expr,
        write[$($can_write:tt)*] $($writing:tt)*
    }) => {
        #[allow(unused_variables, reason = "not every attempt needs `$inner`")]
        const _: () = {
            use std::io::{IoSlice, Result};
            use std::pin::Pin;
            use std::task::{Context, Poll};
            use $crate::net::asynchronous::async_io;
            use $crate::net::source::Direction::{Read as READ, Write as WRITE};

            #[cfg(feature = "futures-io")]
            impl<$($generics)*> futures_io::AsyncRead for $type where $($can_read)* {
                fn poll_read(self: Pin<&mut Self>, context: &mut Context, $target: &mut [u8]) -> Poll<Result<usize>> {
                    let $this = self.get_mut();
                    $this.io.poll(READ, context, |$inner| $read)
                }
            }

            #[cfg(feature = "futures-io")]
            impl<$($generics)*> futures_io::AsyncWrite for $type where $($can_write)* {
                async_io!(@writing poll_close, |$this, $inner| $($writing)*);
            }

            #[cfg(feature = "tokio")]
            impl<$($generics)*> tokio::io::AsyncRead for $type where $($can_read)* {
                fn poll_read(
                    self: Pin<&mut Self>,
                    context: &mut Context,
                    buffer: &mut tokio::io::ReadBuf,
                ) -> Poll<Result<()>> {
                    // What has not been initialised must be zeroed first, so a huge buffer is offered in parts.
                    let $target = buffer.initialize_unfilled_to(buffer.remaining().min(64 << 10));
                    let $this = self.get_mut();
                    $this.io.poll(READ, context, |$inner| $read).map_ok(|length| buffer.advance(length))
                }
            }

            #[cfg(feature = "tokio")]
            impl<$($generics)*> tokio::io::AsyncWrite for $type where $($can_write)* {
                async_io!(@writing poll_shutdown, |$this, $inner| $($writing)*);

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

pub(super) use async_io;
