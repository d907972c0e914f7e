//! The methods and traits that several types share. Each type has a field `io`, which is a `Watched`.

/// Methods of std's type that never wait.
macro_rules! forward {
    ($std:ty: $($(#[$attribute:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[doc = concat!("As [std's](", stringify!($std), "::", stringify!($name), ").")]
        $(#[$attribute])*
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$result> {
            self.io.get().$name($($argument),*)
        }
    )*};
}

/// Methods of std's type that wait to `read` or to `write`. `$call` makes one attempt.
macro_rules! forward_waiting {
    ($std:ty: $($direction:ident fn $name:ident($buffer:ident: $type:ty) -> $result:ty = $call:expr;)*) => {$(
        #[doc = concat!("As [std's](", stringify!($std), "::", stringify!($name), "), but it parks the goroutine.")]
        #[track_caller]
        pub fn $name(&self, $buffer: $type) -> std::io::Result<$result> {
            self.io.$direction($call)
        }
    )*};
}

macro_rules! timeouts {
    () => {
        timeouts!(Read, "read", set_read_timeout, read_timeout);
        timeouts!(Write, "write", set_write_timeout, write_timeout);
    };
    ($direction:ident, $call:literal, $set:ident, $get:ident) => {
        #[doc = concat!("Limits the wait of each later ", $call, ", which then fails with")]
        /// [`WouldBlock`](std::io::ErrorKind::WouldBlock) as std's does on Unix. Setting it costs no system call.
        ///
        /// # Errors
        /// [`InvalidInput`](std::io::ErrorKind::InvalidInput) if the timeout is zero.
        #[inline]
        pub fn $set(&self, timeout: Option<std::time::Duration>) -> std::io::Result<()> {
            self.io.set_timeout($crate::net::source::Direction::$direction, timeout)
        }

        #[doc = concat!("How long a ", $call, " may wait. `None` is for ever.")]
        pub fn $get(&self) -> std::io::Result<Option<std::time::Duration>> {
            Ok(self.io.timeout($crate::net::source::Direction::$direction))
        }
    };
}

macro_rules! mode {
    () => {
        /// Whether a call that would wait fails with [`WouldBlock`](std::io::ErrorKind::WouldBlock) instead.
        pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
            self.io.set_nonblocking(nonblocking);
            Ok(())
        }
    };
}

macro_rules! readiness {
    () => {
        /// A receiver for [`select!`](crate::select), which has a message whenever a read, a receive or an `accept`
        /// would not wait. See [waiting for several things](crate::net#waiting-for-several-things).
        pub fn readable(&self) -> $crate::chan::Receiver<()> {
            self.io.ready($crate::net::source::Direction::Read)
        }

        /// The same as [`readable`](Self::readable), for a write or a send. One `write` then takes some bytes without
        /// waiting, but `write_all` may still wait.
        pub fn writable(&self) -> $crate::chan::Receiver<()> {
            self.io.ready($crate::net::source::Direction::Write)
        }
    };
}

/// The conversions to and from a descriptor, given the system's module of `std::os` and its names for them.
macro_rules! descriptor {
    (
        $name:ident, $std:ty, $($module:ident)::+: $Owned:ident, $Borrowed:ident, $Raw:ident,
        $As:ident::$as:ident, $AsRaw:ident::$as_raw:ident, $FromRaw:ident::$from_raw:ident, $IntoRaw:ident::$into_raw:ident
    ) => {
        use std::os::$($module)::+::{$As, $AsRaw, $Borrowed, $FromRaw, $IntoRaw, $Owned, $Raw};

        impl From<$Owned> for $name {
            fn from(fd: $Owned) -> Self {
                <$std>::from(fd).into()
            }
        }

        impl From<$name> for $Owned {
            fn from(socket: $name) -> Self {
                <$std>::from(socket).into()
            }
        }

        impl $FromRaw for $name {
            unsafe fn $from_raw(fd: $Raw) -> Self {
                // SAFETY: the caller promises that the descriptor is open, and is its to give away.
                unsafe { $Owned::$from_raw(fd) }.into()
            }
        }

        impl $IntoRaw for $name {
            fn $into_raw(self) -> $Raw {
                $Owned::from(self).$into_raw()
            }
        }

        impl $As for $name {
            fn $as(&self) -> $Borrowed<'_> {
                self.io.note_exposed();
                self.io.get().$as()
            }
        }

        impl $AsRaw for $name {
            fn $as_raw(&self) -> $Raw {
                self.$as().$as_raw()
            }
        }
    };
}

/// What all sockets have.
macro_rules! socket {
    ($name:ident, $std:ty, $address:ty) => {
        const _: () = {
            use std::{fmt, io};
            use $crate::net::watched::Watched;

            impl $name {
                $crate::net::macros::forward! { $std:
                    fn local_addr() -> $address;
                    fn take_error() -> Option<io::Error>;
                }
                $crate::net::macros::mode!();
                $crate::net::macros::readiness!();

                /// Another descriptor for the same socket. The two share their timeouts and their mode.
                pub fn try_clone(&self) -> io::Result<Self> {
                    Ok(Self { io: self.io.try_clone(<$std>::try_clone)? })
                }
            }

            /// Keeps the timeouts. Calls on the result wait, whatever the mode was.
            impl From<$std> for $name {
                fn from(socket: $std) -> Self {
                    Self { io: Watched::adopt(socket) }
                }
            }

            /// Keeps the timeouts and the mode.
            impl From<$name> for $std {
                fn from(socket: $name) -> Self {
                    socket.io.release()
                }
            }

            #[cfg(unix)]
            $crate::net::macros::descriptor! {
                $name, $std, fd: OwnedFd, BorrowedFd, RawFd,
                AsFd::as_fd, AsRawFd::as_raw_fd, FromRawFd::from_raw_fd, IntoRawFd::into_raw_fd
            }
            #[cfg(windows)]
            $crate::net::macros::descriptor! {
                $name, $std, windows::io: OwnedSocket, BorrowedSocket, RawSocket,
                AsSocket::as_socket, AsRawSocket::as_raw_socket, FromRawSocket::from_raw_socket, IntoRawSocket::into_raw_socket
            }

            impl fmt::Debug for $name {
                fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                    self.io.get().fmt(f)
                }
            }
        };
    };
}

/// `Read` and `Write` for a stream and for a reference to it, given its private method `receive`.
macro_rules! stream {
    ($name:ident) => {
        stream!(for $name);
        stream!(for &$name);
        #[cfg(any(feature = "futures-io", feature = "tokio"))]
        $crate::net::asynchronous::async_receive!($name);
        #[cfg(any(feature = "futures-io", feature = "tokio"))]
        $crate::net::asynchronous::async_write! {
            impl[] for $name, |this, socket| {
                write[](buffer) => $crate::net::calls::send(socket, buffer),
                write_vectored(buffers) => $crate::net::calls::send_vectored(socket, buffers),
                flush => Ok(()),
                close => socket.shutdown(std::net::Shutdown::Write),
            }
        }
    };
    (for $type:ty) => {
        impl std::io::Read for $type {
            #[track_caller]
            #[inline]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.receive(buffer)
            }

            #[track_caller]
            fn read_vectored(&mut self, buffers: &mut [std::io::IoSliceMut<'_>]) -> std::io::Result<usize> {
                self.io.read(|socket| $crate::net::calls::recv_vectored(socket, buffers))
            }
        }

        impl std::io::Write for $type {
            #[track_caller]
            #[inline]
            fn write(&mut self, buffer: &[u8]) -> std::io::Result<usize> {
                self.io.write(|socket| $crate::net::calls::send(socket, buffer))
            }

            #[track_caller]
            fn write_vectored(&mut self, buffers: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                self.io.write(|socket| $crate::net::calls::send_vectored(socket, buffers))
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    };
}

/// A listener's `incoming`, and its type.
macro_rules! incoming {
    ($listener:ident, $stream:ident) => {
        impl $listener {
            /// Calls [`accept`](Self::accept) for ever.
            pub fn incoming(&self) -> Incoming<'_> {
                Incoming(self)
            }
        }

        #[doc = concat!("See [`", stringify!($listener), "::incoming`].")]
        #[derive(Debug)]
        #[must_use = "an iterator accepts nothing until it is used"]
        pub struct Incoming<'a>(&'a $listener);

        impl Iterator for Incoming<'_> {
            type Item = std::io::Result<$stream>;

            #[track_caller]
            fn next(&mut self) -> Option<Self::Item> {
                Some(self.0.accept().map(|(stream, _)| stream))
            }
        }

        impl std::iter::FusedIterator for Incoming<'_> {}
    };
}

pub(super) use {descriptor, forward, forward_waiting, incoming, mode, readiness, socket, stream, timeouts};
