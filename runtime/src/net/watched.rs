//! What every socket and [`Pollable`](super::Pollable) is made of: a descriptor whose calls never block, its
//! readiness, and the mode and timeouts that its user sees.
//!
//! std keeps the mode and the timeouts in the kernel. Here they are kept beside the descriptor, where setting them
//! costs no system call, and cross over only in a conversion.

use super::source::{self, Direction, Source};
use crate::chan::Receiver;
use crate::sys::descriptor::{self, AsFd, AsRawFd};
use crate::sys::interception;
use crate::sys::sync::Mutex;
use crate::wait::Timeout;
use socket2::SockRef;
use std::io::{self, ErrorKind};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub struct Watched<T: AsFd> {
    /// `None` only once it has been given away.
    inner: Option<T>,
    source: Source,
    /// Shared with clones, as the kernel's are.
    settings: Arc<Settings>,
}

impl<T: AsFd + UnwindSafe> UnwindSafe for Watched<T> {}
impl<T: AsFd + RefUnwindSafe> RefUnwindSafe for Watched<T> {}

#[derive(Default)]
struct Settings {
    is_nonblocking: AtomicBool,
    /// For each direction, in nanoseconds. Zero is none.
    timeouts: [AtomicU64; 2],
    /// The socket is plain TCP, and no other code has had its descriptor. Only then does a short read prove that
    /// nothing is queued: other protocols and kernel TLS stop at the end of a record, and an urgent byte that other
    /// code has taken leaves a mark at which a read stops. Such a listener is also certain to be non-blocking.
    is_private_tcp: AtomicBool,
    /// Held from a look at a blocking listener until the `accept` that follows.
    accepting: Mutex<()>,
    /// A clone has become std's, and may have made the socket blocking. Only Windows needs to know.
    is_shared_with_std: AtomicBool,
}

impl<T: AsFd> Watched<T> {
    /// `inner` is non-blocking already.
    pub fn new(inner: T) -> Self {
        Self { inner: Some(inner), source: Source::new(), settings: Arc::default() }
    }

    /// Takes a descriptor that may be blocking.
    pub fn unblock(inner: T) -> io::Result<Self> {
        SockRef::from(&inner).set_nonblocking(true)?;
        Ok(Self::new(inner))
    }

    /// For a constructor of std's that does not wait.
    pub fn open(make: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        Source::prepare()?;
        Self::unblock(make()?)
    }

    #[cfg(unix)]
    pub fn open_pair(make: impl FnOnce() -> io::Result<(T, T)>) -> io::Result<(Self, Self)> {
        Source::prepare()?;
        let (first, second) = make()?;
        Ok((Self::unblock(first)?, Self::unblock(second)?))
    }

    /// Takes over a socket and its timeouts. Not its mode: a clone of it may have been converted before.
    ///
    /// The calls fail only on what is no socket, and as in std that is for the first use to report.
    pub fn adopt(inner: T) -> Self {
        let this = Self::new(inner);
        let socket = SockRef::from(this.get());
        _ = socket.set_nonblocking(true);
        _ = socket.read_timeout().and_then(|timeout| this.set_timeout(Direction::Read, timeout));
        _ = socket.write_timeout().and_then(|timeout| this.set_timeout(Direction::Write, timeout));
        this
    }

    /// The reverse of [`adopt`](Self::adopt).
    pub fn release(mut self) -> T {
        let inner = self.take().expect("it is given away once");
        self.note_exposed();
        self.settings.is_shared_with_std.store(true, Relaxed);
        let socket = SockRef::from(&inner);
        // Less than the kernel's unit would mean no timeout.
        let timeout = |direction| self.timeout(direction).map(|timeout| timeout.max(Duration::from_micros(1)));
        _ = socket.set_nonblocking(self.settings.is_nonblocking.load(Relaxed));
        _ = socket.set_read_timeout(timeout(Direction::Read));
        _ = socket.set_write_timeout(timeout(Direction::Write));
        inner
    }

    fn take(&mut self) -> Option<T> {
        self.inner.take().inspect(|inner| self.source.forget(inner.as_fd()))
    }

    pub fn try_clone(&self, duplicate: impl FnOnce(&T) -> io::Result<T>) -> io::Result<Self> {
        Source::prepare()?;
        Ok(Self { inner: Some(duplicate(self.get())?), source: Source::new(), settings: self.settings.clone() })
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.inner.as_ref().expect("it is not used once given away")
    }

    /// For a socket that has just been made, and is known to be plain TCP.
    pub fn note_private_tcp(&self) {
        // Only Linux's poller tells of urgent data.
        self.settings.is_private_tcp.store(cfg!(target_os = "linux"), Relaxed);
    }

    #[inline]
    pub fn is_private_tcp(&self) -> bool {
        self.settings.is_private_tcp.load(Relaxed)
    }

    /// Other code is about to get the descriptor.
    pub fn note_exposed(&self) {
        self.settings.is_private_tcp.store(false, Relaxed);
    }

    /// Waits for a connection, and takes it with `accept`.
    ///
    /// No flag keeps one `accept` from blocking. So if a clone has made the listener blocking, each call first looks
    /// whether a connection is there.
    #[track_caller]
    pub fn accept<R>(&self, accept: impl Fn(&T) -> io::Result<R>) -> io::Result<R> {
        self.read(|listener| {
            #[cfg(unix)]
            let is_nonblocking = self.is_private_tcp() || SockRef::from(listener).nonblocking()?;
            #[cfg(windows)]
            let is_nonblocking = !self.settings.is_shared_with_std.load(Relaxed);
            if is_nonblocking {
                return interception::with_nonblocking(listener.as_fd().as_raw_fd(), || accept(listener));
            }
            let _alone = self.settings.accepting.lock();
            if source::is_ready(listener.as_fd(), Direction::Read) {
                accept(listener)
            } else {
                Err(ErrorKind::WouldBlock.into())
            }
        })
    }

    pub fn set_nonblocking(&self, is_nonblocking: bool) {
        self.settings.is_nonblocking.store(is_nonblocking, Relaxed);
    }

    #[inline]
    pub fn set_timeout(&self, direction: Direction, timeout: Option<Duration>) -> io::Result<()> {
        let nanoseconds = timeout.map(refuse_zero).transpose()?.unwrap_or_default().as_nanos();
        self.settings.timeouts[direction as usize].store(nanoseconds.try_into().unwrap_or(u64::MAX), Relaxed);
        Ok(())
    }

    #[inline]
    pub fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanoseconds = self.settings.timeouts[direction as usize].load(Relaxed);
        (nanoseconds != 0).then(|| Duration::from_nanos(nanoseconds))
    }

    /// How long a call may wait.
    #[inline]
    pub fn limit(&self, direction: Direction) -> Timeout {
        if self.settings.is_nonblocking.load(Relaxed) {
            return Timeout::Expired;
        }
        self.timeout(direction).map_or(Timeout::NEVER, Timeout::After)
    }

    #[track_caller]
    #[inline]
    pub fn perform<R>(
        &self,
        direction: Direction,
        limit: Timeout,
        mut attempt: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        let inner = self.get();
        self.source
            .perform(inner.as_fd(), direction, limit, || self.check_ready(direction).and_then(|()| attempt(inner)))
    }

    /// Fails where an attempt would block the thread.
    #[inline]
    fn check_ready(&self, direction: Direction) -> io::Result<()> {
        let may_block = cfg!(windows) && self.settings.is_shared_with_std.load(Relaxed);
        if may_block && !source::is_ready(self.get().as_fd(), direction) {
            Err(ErrorKind::WouldBlock.into())
        } else {
            Ok(())
        }
    }

    #[track_caller]
    #[inline]
    pub fn read<R>(&self, attempt: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.perform(Direction::Read, self.limit(Direction::Read), attempt)
    }

    #[track_caller]
    #[inline]
    pub fn write<R>(&self, attempt: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.perform(Direction::Write, self.limit(Direction::Write), attempt)
    }

    /// A channel that has a message whenever a call in this direction would not wait.
    pub fn ready(&self, direction: Direction) -> Receiver<()> {
        let fd = self.get().as_fd();
        let number = fd.as_raw_fd();
        self.source.channel(fd, direction, move || {
            // SAFETY: the source forgets this closure before the descriptor is closed or given away.
            let fd = unsafe { descriptor::borrow(number) };
            let Ok(_simulated) = crate::sched::OwnCall::begin(number) else { return true };
            let is_ready = source::is_ready(fd, direction);
            if !is_ready {
                descriptor::ask_for_next_event(number);
            }
            is_ready
        })
    }

    /// See [`Source::poll`]. The exclusive borrow keeps calls from overlapping.
    #[cfg(any(feature = "futures-io", feature = "tokio"))]
    pub fn poll<R>(
        &mut self,
        direction: Direction,
        context: &std::task::Context,
        mut attempt: impl FnMut(&T) -> io::Result<R>,
    ) -> std::task::Poll<io::Result<R>> {
        let inner = self.get();
        self.source.poll(inner.as_fd(), direction, context.waker(), || {
            self.check_ready(direction).and_then(|()| attempt(inner))
        })
    }

    /// Receives from a stream socket, for a future.
    #[cfg(any(feature = "futures-io", feature = "tokio"))]
    pub fn poll_receive(
        &mut self,
        context: &std::task::Context,
        buffer: &mut [std::mem::MaybeUninit<u8>],
    ) -> std::task::Poll<io::Result<usize>> {
        use super::calls::{Receive, recv_uninit};
        let (inner, wanted) = (self.get(), buffer.len());
        let attempt = || self.check_ready(Direction::Read).and_then(|()| recv_uninit(inner, buffer, Receive::Take));
        if self.is_private_tcp() {
            self.source.poll_stream(inner.as_fd(), context.waker(), wanted, attempt)
        } else {
            self.source.poll(inner.as_fd(), Direction::Read, context.waker(), attempt)
        }
    }

    /// See [`Source::read_stream`].
    #[track_caller]
    #[inline]
    pub fn read_stream(&self, wanted: usize, mut attempt: impl FnMut(&T) -> io::Result<usize>) -> io::Result<usize> {
        if !self.is_private_tcp() {
            return self.read(attempt);
        }
        let inner = self.get();
        self.source.read_stream(inner.as_fd(), self.limit(Direction::Read), wanted, || attempt(inner))
    }
}

impl<T: AsFd> Drop for Watched<T> {
    fn drop(&mut self) {
        self.take();
    }
}

#[inline]
pub fn refuse_zero(timeout: Duration) -> io::Result<Duration> {
    if timeout.is_zero() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "a timeout cannot be zero"));
    }
    Ok(timeout)
}
