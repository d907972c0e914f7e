//! The kernel's word on which descriptors are ready, through `mio`. Events are edge-triggered.

use super::clock;
use super::parking;
use super::time::Time;
use mio::{Interest, Poll, Registry, Token, Waker};
use std::io;
use std::time::Duration;

const INTERRUPT: Token = Token(0);

#[cfg(target_os = "linux")]
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE).add(Interest::PRIORITY);
#[cfg(not(target_os = "linux"))]
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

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
    events: waiting::Events,
}

pub fn open() -> io::Result<(Selector, Inbox)> {
    let poll = Poll::new()?;
    let selector = Selector { registry: poll.registry().try_clone()?, waker: Waker::new(poll.registry(), INTERRUPT)? };
    Ok((selector, Inbox { poll, events: waiting::Events::with_capacity(256) }))
}

impl Selector {
    /// `token` is not zero. If the descriptor is ready now, that is an event too.
    pub fn add(&self, source: &mut impl mio::event::Source, token: usize) -> io::Result<()> {
        super::fork::check("poll a descriptor")?;
        self.registry.register(source, Token(token), INTEREST)
    }

    /// The same as `add`, for a descriptor that has been added with another token.
    pub fn change(&self, source: &mut impl mio::event::Source, token: usize) -> io::Result<()> {
        super::fork::check("poll a descriptor")?;
        self.registry.reregister(source, Token(token), INTEREST)
    }

    pub fn remove(&self, source: &mut impl mio::event::Source) {
        // The child of a fork shares the kernel's list with its parent.
        if !super::fork::is_child() {
            _ = self.registry.deregister(source);
        }
    }

    /// Ends the current wait, or else the next.
    pub fn interrupt(&self) {
        // This is a `write`, which must not park.
        if let Err(error) = parking::forbid(|| self.waker.wake()) {
            super::fatal(format_args!("cannot wake the poller (has its descriptor been closed?): {error}"));
        }
    }
}

#[cfg(windows)]
impl Drop for Selector {
    fn drop(&mut self) {
        super::descriptor::forget_all(&self.registry);
    }
}

impl Inbox {
    /// Waits for events until `deadline` at most. It may return early with none.
    pub fn wait(&mut self, deadline: Time) -> impl Iterator<Item = (usize, Event)> {
        let timeout = match deadline {
            Time::NEVER => None,
            Time(0) => Some(Duration::ZERO),
            _ => Some(deadline - clock::now()),
        };
        match waiting::wait(&mut self.poll, &mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                super::fatal(format_args!("cannot poll (has the poller's descriptor been closed?): {error}"))
            }
            _ => self.events.iter().map(waiting::decode).filter(|&(token, _)| Token(token) != INTERRUPT),
        }
    }
}

/// On Linux the wait goes straight to the kernel, as those of `kernel` do.
#[cfg(target_os = "linux")]
mod waiting {
    use super::{Duration, Event, Poll, io};
    use crate::sys::kernel;
    use rustix::event::{PollFd, PollFlags, Timespec, epoll};
    use std::os::fd::AsFd;

    pub struct Events(Vec<epoll::Event>);

    // SAFETY: an event's data may be a pointer in general, but here it is always a number.
    unsafe impl Send for Events {}

    impl Events {
        pub fn with_capacity(capacity: usize) -> Self {
            Self(Vec::with_capacity(capacity))
        }

        pub fn iter(&self) -> impl Iterator<Item = &epoll::Event> {
            self.0.iter()
        }
    }

    /// `epoll_wait` counts in milliseconds, and oversleeps by up to a two-hundredth. So it is asked to end early, and
    /// the last stretch is a `ppoll` of the poller itself.
    pub fn wait(poll: &mut Poll, Events(events): &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        let descriptor = poll.registry().as_fd();
        let to_timespec = |duration: Duration| Timespec::try_from(duration).expect("it is a day at most");
        events.clear();
        let whole_milliseconds = match timeout.map(|left| left.min(LONGEST)) {
            Some(left) if left >= Duration::from_millis(2) => {
                Some(Duration::from_millis((left - left / 128).as_millis() as u64))
            }
            Some(left) if !left.is_zero() => {
                let mut own = [PollFd::new(&descriptor, PollFlags::IN)];
                _ = kernel::with_precise_timers(left, || rustix::event::poll(&mut own, Some(&to_timespec(left))));
                Some(Duration::ZERO)
            }
            zero_or_none => zero_or_none,
        };
        epoll::wait(descriptor, rustix::buffer::spare_capacity(events), whole_milliseconds.map(to_timespec).as_ref())?;
        Ok(())
    }

    pub fn decode(event: &epoll::Event) -> (usize, Event) {
        use epoll::EventFlags as Is;
        let epoll::Event { flags, data, .. } = *event;
        let is_irregular = flags.intersects(Is::HUP | Is::RDHUP | Is::ERR | Is::PRI);
        let is_writable = flags.intersects(Is::OUT | Is::HUP | Is::ERR);
        (data.u64() as usize, Event { is_readable: flags.contains(Is::IN) || is_irregular, is_writable, is_irregular })
    }
}

#[cfg(not(target_os = "linux"))]
mod waiting {
    use super::{Duration, Event, Poll, io};

    pub use mio::Events;

    pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        poll.poll(events, timeout)
    }

    pub fn decode(event: &mio::event::Event) -> (usize, Event) {
        let is_irregular = event.is_read_closed() || event.is_error() || event.is_priority();
        let is_writable = event.is_writable() || event.is_write_closed() || event.is_error();
        (event.token().0, Event { is_readable: event.is_readable() || is_irregular, is_writable, is_irregular })
    }
}
