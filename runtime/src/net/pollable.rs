//! Descriptors other than our sockets.

use super::macros::{mode, readiness, timeouts};
use super::source::Source;
use super::watched::Watched;
use crate::sys::{interception, invalid};
use socket2::SockRef;
use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

/// Makes a pipe, a terminal or any other pollable descriptor park the goroutine, with timeouts, kills and contexts as
/// for a socket. A regular file is always ready, so it works as it did.
///
/// It reads and writes if `T` does, and by shared reference if `&T` does.
///
/// ```
/// use gmp::net::Pollable;
/// use std::process::{Command, Stdio};
///
/// let mut child = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let output = Pollable::new(child.stdout.take().unwrap())?;
/// assert_eq!(std::io::read_to_string(output)?, "hello\n");
/// assert!(gmp::blocking(|| child.wait())?.success());
/// # std::io::Result::Ok(())
/// ```
///
/// The descriptor becomes non-blocking. The kernel shares that mode among all duplicates, in other processes too, so
/// dropping this leaves it: another wrapper may depend on it. Only [`into_inner`](Self::into_inner) puts it back.
pub struct Pollable<T> {
    io: Watched<Duplicate>,
    inner: T,
}

/// What is polled. It is not `T`'s own descriptor, which safe code with a `&mut T` could close under the poller.
struct Duplicate {
    fd: OwnedFd,
    /// The number of `T`'s own.
    original: RawFd,
    was_nonblocking: bool,
}

impl Duplicate {
    /// Makes a call on `T`. If that has closed its descriptor and has a blocking one by that number, the thread blocks.
    #[inline]
    fn attempt<R>(&self, call: impl FnOnce() -> R) -> R {
        interception::with_nonblocking(self.original, call)
    }
}

impl AsFd for Duplicate {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl<T: AsFd> Pollable<T> {
    /// Wraps `inner`. This takes one more descriptor.
    ///
    /// # Errors
    /// Besides the system's, for a standard stream that is a terminal. It is usually a duplicate of the others, and
    /// `println!` panics on one that is non-blocking. Read it in [`blocking`](crate::blocking).
    pub fn new(inner: T) -> io::Result<Self> {
        if inner.as_fd().as_raw_fd() <= libc::STDERR_FILENO && inner.as_fd().is_terminal() {
            return Err(invalid("a standard stream that is a terminal must stay blocking: use gmp::blocking".into()));
        }
        Source::prepare()?;
        let fd = inner.as_fd().try_clone_to_owned()?;
        let was_nonblocking = SockRef::from(&fd).nonblocking()?;
        let original = inner.as_fd().as_raw_fd();
        Ok(Self { io: Watched::unblock(Duplicate { fd, original, was_nonblocking })?, inner })
    }
}

impl<T> Pollable<T> {
    /// What it wraps.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// What it wraps. The descriptor that is waited for stays the one that `T` had at first.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Gives back what it wraps, in the blocking mode that it came with. Its duplicates get that mode too.
    pub fn into_inner(self) -> T {
        _ = SockRef::from(&self.io.get().fd).set_nonblocking(self.io.get().was_nonblocking);
        self.inner
    }

    /// Calls `attempt` until it gives anything but `WouldBlock` or `Interrupted`, and between the calls waits for the
    /// descriptor to become readable. So `WouldBlock` must come from the kernel, for this descriptor.
    ///
    /// ```
    /// use std::os::unix::net::UnixDatagram;
    ///
    /// let (sender, receiver) = UnixDatagram::pair()?;
    /// let receiver = gmp::net::Pollable::new(receiver)?;
    /// gmp::spawn(move || sender.send(b"ping"));
    /// assert_eq!(receiver.read_with(|socket| socket.recv(&mut [0; 16]))?, 4);
    /// # std::io::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn read_with<'a, R>(&'a self, mut attempt: impl FnMut(&'a T) -> io::Result<R>) -> io::Result<R> {
        self.io.read(|fd| fd.attempt(|| attempt(&self.inner)))
    }

    /// The same as [`read_with`](Self::read_with), for writing.
    #[track_caller]
    pub fn write_with<'a, R>(&'a self, mut attempt: impl FnMut(&'a T) -> io::Result<R>) -> io::Result<R> {
        self.io.write(|fd| fd.attempt(|| attempt(&self.inner)))
    }

    timeouts!();
    mode!();
    readiness!();
}

/// `$reader` and `$writer` implement the traits, given the wrapper as `$this`.
macro_rules! read_and_write {
    (<$($lifetime:lifetime)?> $wrapper:ty, $read:path, $write:path, |$this:ident| $reader:expr, $writer:expr) => {
        impl<$($lifetime,)? T: $read> Read for $wrapper {
            #[track_caller]
            fn read(&mut $this, buffer: &mut [u8]) -> io::Result<usize> {
                $this.io.read(|fd| fd.attempt(|| $reader.read(buffer)))
            }

            #[track_caller]
            fn read_vectored(&mut $this, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                $this.io.read(|fd| fd.attempt(|| $reader.read_vectored(buffers)))
            }
        }

        impl<$($lifetime,)? T: $write> Write for $wrapper {
            #[track_caller]
            fn write(&mut $this, buffer: &[u8]) -> io::Result<usize> {
                $this.io.write(|fd| fd.attempt(|| $writer.write(buffer)))
            }

            #[track_caller]
            fn write_vectored(&mut $this, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
                $this.io.write(|fd| fd.attempt(|| $writer.write_vectored(buffers)))
            }

            #[track_caller]
            fn flush(&mut $this) -> io::Result<()> {
                $this.io.write(|fd| fd.attempt(|| $writer.flush()))
            }
        }
    };
}

read_and_write!(<> Pollable<T>, Read, Write, |self| self.inner, self.inner);
read_and_write!(<'a> &'a Pollable<T>, ReadsByRef<'a>, WritesByRef<'a>, |self| self.get_ref().reader(), self.get_ref().writer());

/// `&T` implements `Read`. With that bound written out, the compiler would try `&Pollable<Pollable<..>>` without end
/// wherever a program reads from a reference whose type it has yet to infer.
pub trait ReadsByRef<'a> {
    fn reader(&'a self) -> impl Read;
}

impl<'a, T: 'a> ReadsByRef<'a> for T
where
    &'a T: Read,
{
    fn reader(&'a self) -> impl Read {
        self
    }
}

/// The same as [`ReadsByRef`], for `Write`.
pub trait WritesByRef<'a> {
    fn writer(&'a self) -> impl Write;
}

impl<'a, T: 'a> WritesByRef<'a> for T
where
    &'a T: Write,
{
    fn writer(&'a self) -> impl Write {
        self
    }
}

#[cfg(any(feature = "futures-io", feature = "tokio"))]
super::asynchronous::async_write! {
    impl[T] for Pollable<T>, |this, fd| {
        write[T: Write + Unpin](buffer) => fd.attempt(|| this.inner.write(buffer)),
        write_vectored(buffers) => fd.attempt(|| this.inner.write_vectored(buffers)),
        flush => fd.attempt(|| this.inner.flush()),
        close => fd.attempt(|| this.inner.flush()),
    }
}

#[cfg(feature = "futures-io")]
impl<T: Read + Unpin> futures_io::AsyncRead for Pollable<T> {
    fn poll_read(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context,
        buffer: &mut [u8],
    ) -> std::task::Poll<io::Result<usize>> {
        let this = self.get_mut();
        this.io.poll(super::source::Direction::Read, context, |fd| fd.attempt(|| this.inner.read(buffer)))
    }
}

#[cfg(feature = "tokio")]
impl<T: Read + Unpin> tokio::io::AsyncRead for Pollable<T> {
    fn poll_read(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context,
        buffer: &mut tokio::io::ReadBuf,
    ) -> std::task::Poll<io::Result<()>> {
        // What has not been initialised must be zeroed first, so a huge buffer is offered in parts.
        let (this, target) = (self.get_mut(), buffer.initialize_unfilled_to(buffer.remaining().min(64 << 10)));
        let read = this.io.poll(super::source::Direction::Read, context, |fd| fd.attempt(|| this.inner.read(target)));
        read.map_ok(|length| buffer.advance(length))
    }
}

impl<T: AsFd> AsFd for Pollable<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl<T: AsFd> AsRawFd for Pollable<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: fmt::Debug> fmt::Debug for Pollable<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Pollable").field(&self.inner).finish()
    }
}
