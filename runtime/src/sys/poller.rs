//! The kernel's word on which descriptors are ready, through `mio`. Events are edge-triggered.

use super::clock;
use super::time::Time;
use mio::{Events, Interest, Poll, Registry, Token, Waker};
use std::io;
use std::time::Duration;

const INTERRUPT: Token = Token(0);

#[derive(Clone, Copy)]
pub struct Event {
    pub is_readable: bool,
    pub is_writable: bool,
    /// The stream has an end, an error or urgent data, any of which stops a read short.
    pub is_irregular: bool,
}

/// The half that any thread may use at any time.
pub struct Selector {
    registry: Registry,
    waker: Waker,
}

/// The half that waits.
pub struct Inbox {
    poll: Poll,
    events: Events,
}

pub fn open() -> io::Result<(Selector, Inbox)> {
    let poll = Poll::new()?;
    let selector = Selector { registry: poll.registry().try_clone()?, waker: Waker::new(poll.registry(), INTERRUPT)? };
    Ok((selector, Inbox { poll, events: Events::with_capacity(256) }))
}

impl Selector {
    /// `token` is not zero. If the descriptor is ready now, that is an event too.
    pub fn add(&self, source: &mut impl mio::event::Source, token: usize) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        #[cfg(target_os = "linux")]
        let interest = interest | Interest::PRIORITY;
        super::fork::check("poll a descriptor")?;
        self.registry.register(source, Token(token), interest)
    }

    pub fn remove(&self, source: &mut impl mio::event::Source) {
        // The child of a fork shares the kernel's list with its parent.
        if !super::fork::is_child() {
            _ = self.registry.deregister(source);
        }
    }

    /// Ends the current wait, or else the next.
    pub fn interrupt(&self) {
        if let Err(error) = self.waker.wake() {
            super::fatal(format_args!("cannot wake the poller (has its descriptor been closed?): {error}"));
        }
    }
}

impl Inbox {
    /// Waits for events until `deadline` at most. It may return early with none.
    pub fn wait(&mut self, deadline: Time) -> impl Iterator<Item = (usize, Event)> {
        let timeout = match deadline {
            Time::NEVER => None,
            Time(0) => Some(Duration::ZERO),
            _ => Some(self.approach(deadline - clock::now())),
        };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                super::fatal(format_args!("cannot poll (has the poller's descriptor been closed?): {error}"))
            }
            _ => {}
        }
        self.events.iter().filter(|event| event.token() != INTERRUPT).map(|event| {
            let is_irregular = event.is_read_closed() || event.is_error() || event.is_priority();
            let is_writable = event.is_writable() || event.is_write_closed() || event.is_error();
            (event.token().0, Event { is_readable: event.is_readable() || is_irregular, is_writable, is_irregular })
        })
    }

    /// `epoll_wait` counts in milliseconds, and oversleeps by up to a two-hundredth. So it is asked to end early, and
    /// the last stretch is a `ppoll` of the poller itself.
    #[cfg(target_os = "linux")]
    fn approach(&self, left: Duration) -> Duration {
        use std::os::fd::AsRawFd;
        let whole = Duration::from_millis((left - left / 128).as_millis() as u64);
        if left >= Duration::from_millis(2) {
            return whole;
        }
        let mut own = libc::pollfd { fd: self.poll.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let timeout = libc::timespec { tv_sec: 0, tv_nsec: left.subsec_nanos() as _ };
        // SAFETY: both pointers are to locals, and there is one `pollfd`.
        unsafe { libc::ppoll(&mut own, 1, &timeout, std::ptr::null()) };
        Duration::ZERO
    }

    #[cfg(not(target_os = "linux"))]
    fn approach(&self, left: Duration) -> Duration {
        left
    }
}
