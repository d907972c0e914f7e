//! A blocking call on a non-blocking descriptor: try, wait for an event, try again.
//!
//! A descriptor belongs to no runtime. It joins the poller of each one whose goroutine has to wait for it, so one
//! that never waits costs no system call, and one that outlives a runtime goes on in the next. A plain thread waits
//! in `poll`, unless a context must be able to wake it: then it borrows the default runtime's poller.
//!
//! `readiness` says why no event is lost between the attempt and the wait.

pub use super::readiness::Direction;

use super::cancel;
use super::readiness::{Baton, Mark, Readiness};
use crate::chan::{self, Receiver};
use crate::sched::{self, Outcome, Poller, Reason, Scheduler, current};
use crate::sys::descriptor::{self, AsRawFd, BorrowedFd, POLLIN, POLLOUT};
use crate::sys::sync::Mutex;
use crate::sys::{clock, time::Time};
use crate::task;
use crate::wait::{self, Timeout};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

pub struct Source {
    readiness: Arc<Readiness>,
    /// Each poller that it has joined, and its token there.
    pollers: Mutex<Vec<(Weak<Poller>, usize)>>,
    /// The address of one of them, which cannot be reused while it is listed.
    latest: AtomicUsize,
}

impl std::panic::UnwindSafe for Source {}
impl std::panic::RefUnwindSafe for Source {}

impl Source {
    /// Has a shortage of descriptors fail the call that makes one, and not a later read.
    pub fn prepare() -> io::Result<()> {
        sched::prepare_simulated_descriptor()
            .unwrap_or_else(|| current::with_scheduler(|own| own.map_or(Ok(()), |own| own.poller().map(drop))))
    }

    pub fn new() -> Self {
        Self { readiness: Arc::new(Readiness::new()), pollers: Mutex::default(), latest: AtomicUsize::new(0) }
    }

    /// Calls `attempt` until it neither would block nor is interrupted. At the limit it has one last try, so that
    /// what came in time is no timeout.
    #[track_caller]
    #[inline]
    pub fn perform<R>(
        &self,
        fd: BorrowedFd,
        direction: Direction,
        limit: Timeout,
        mut attempt: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        self.persist(fd, direction, limit, |_, _| attempt())
    }

    /// The same for a read of up to `wanted` bytes from a plain TCP stream, where a shorter one proves the buffer
    /// empty. The next read then waits first, which saves a request and its reply a third of their system calls.
    #[track_caller]
    #[inline]
    pub fn read_stream(
        &self,
        fd: BorrowedFd,
        limit: Timeout,
        wanted: usize,
        mut attempt: impl FnMut() -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut may_skip = wanted > 0;
        self.persist(fd, Direction::Read, limit, |mark, is_last| {
            if std::mem::take(&mut may_skip) && !is_last && self.readiness.is_drained(mark) {
                return Err(ErrorKind::WouldBlock.into());
            }
            attempt().inspect(|&length| self.note_read(mark, length, wanted))
        })
    }

    #[inline]
    fn note_read(&self, mark: Mark, length: usize, wanted: usize) {
        // One call moves 2 GiB at most.
        if (1..wanted.min(1 << 30)).contains(&length) {
            self.readiness.note_drained(mark);
        }
    }

    #[track_caller]
    #[inline]
    fn persist<R>(
        &self,
        fd: BorrowedFd,
        direction: Direction,
        mut limit: Timeout,
        mut attempt: impl FnMut(Mark, bool) -> io::Result<R>,
    ) -> io::Result<R> {
        let _simulated = sched::OwnCall::begin(fd.as_raw_fd())?;
        wait::enter(Reason::Io);
        wait::unwind_if_killed();
        let mut baton: Option<Baton> = None;
        loop {
            cancel::check()?;
            let mark = self.readiness.mark(direction);
            match attempt(mark, limit.is_expired() || is_killed()) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock && !limit.is_expired() => {
                    if let Some(baton) = baton.take() {
                        baton.lay_down();
                    }
                    baton = self.wait(fd, direction, mark, &mut limit)?;
                }
                result => return result,
            }
        }
    }

    fn wait(
        &self,
        fd: BorrowedFd,
        direction: Direction,
        mark: Mark,
        limit: &mut Timeout,
    ) -> io::Result<Option<Baton<'_>>> {
        let (deadline, mut baton) = (limit.deadline(), None);
        if current::goroutine().is_none() && !cancel::is_any() {
            block_thread(fd, direction, deadline)?;
        } else {
            task::try_with_scheduler(|scheduler| self.join(scheduler, fd))?;
            let outcome;
            // SAFETY: the watches are used within this call.
            (outcome, baton) =
                sched::awaiting_descriptor(|| self.readiness.wait(mark, deadline, unsafe { cancel::watches() }));
            if outcome == Outcome::KILLED {
                refuse_if_killed()?;
            }
        }
        if deadline != Time::NEVER && clock::now() >= deadline {
            limit.note_reached(deadline);
        }
        Ok(baton)
    }

    /// A channel that has a message whenever `is_ready` finds the descriptor ready. That is not called after `forget`.
    ///
    /// If the descriptor cannot be watched the channel is disconnected, so the call that follows reports why.
    pub fn channel(
        &self,
        fd: BorrowedFd,
        direction: Direction,
        is_ready: impl Fn() -> bool + Send + 'static,
    ) -> Receiver<()> {
        let joined = task::try_with_scheduler(|scheduler| self.join(scheduler, fd));
        if joined.is_ok() { self.readiness.channel(direction, is_ready) } else { chan::bounded(0).1 }
    }

    /// [`read_stream`](Self::read_stream) for a future.
    #[cfg(any(feature = "futures-io", feature = "tokio"))]
    pub fn poll_stream(
        &self,
        fd: BorrowedFd,
        waker: &Waker,
        wanted: usize,
        mut attempt: impl FnMut() -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        self.poll(fd, Direction::Read, waker, || {
            let mark = self.readiness.mark(Direction::Read);
            if wanted > 0 && self.readiness.is_drained(mark) && !is_killed() {
                return Err(ErrorKind::WouldBlock.into());
            }
            attempt().inspect(|&length| self.note_read(mark, length, wanted))
        })
    }

    /// [`perform`](Self::perform) for a future. Calls for one direction must not overlap.
    #[allow(dead_code, reason = "only the async traits use it, and they are optional")]
    pub fn poll<R>(
        &self,
        fd: BorrowedFd,
        direction: Direction,
        waker: &Waker,
        mut attempt: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let _simulated = sched::OwnCall::begin(fd.as_raw_fd())?;
        sched::worker::check_preempt();
        wait::unwind_if_killed();
        loop {
            let mark = self.readiness.mark(direction);
            match attempt() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    refuse_if_killed()?;
                    task::try_with_scheduler(|scheduler| self.join(scheduler, fd))?;
                    if self.readiness.wake_after(mark, waker) {
                        return Poll::Pending;
                    }
                }
                result => return Poll::Ready(result),
            }
        }
    }

    #[inline]
    fn join(&self, scheduler: &Scheduler, fd: BorrowedFd) -> io::Result<()> {
        if let Some(simulation) = scheduler.simulation() {
            self.latest.store(std::ptr::from_ref(simulation).addr(), Release);
            return simulation.watch(fd.as_raw_fd(), &self.readiness);
        }
        let poller = scheduler.poller()?;
        let address = Arc::as_ptr(poller).addr();
        descriptor::ask_for_next_event(fd.as_raw_fd());
        if self.latest.load(Acquire) == address {
            return Ok(());
        }
        let mut pollers = self.pollers.lock();
        if !pollers.iter().any(|(known, _)| known.as_ptr().addr() == address) {
            let token = poller.watch(fd.as_raw_fd(), self.readiness.clone())?;
            pollers.push((Arc::downgrade(poller), token));
            scheduler.notify_watch();
        }
        self.latest.store(address, Release);
        pollers.retain(|(known, _)| known.strong_count() > 0);
        Ok(())
    }

    /// Before the descriptor is closed or given away.
    pub fn forget(&mut self, fd: BorrowedFd) {
        // Selects and futures join a poller before they leave anything here.
        if std::mem::take(self.latest.get_mut()) != 0 {
            self.readiness.dismiss();
        }
        for (poller, token) in self.pollers.lock().drain(..) {
            if let Some(poller) = poller.upgrade() {
                poller.forget(fd.as_raw_fd(), token);
            }
        }
    }
}

fn is_killed() -> bool {
    current::goroutine().is_some_and(|me| me.wait_state.is_killed())
}

/// For a call that would wait. A goroutine that has been killed unwinds. One that cannot, because it is in a
/// destructor, gets an error, so that a peer which has stopped reading cannot keep it alive.
pub fn refuse_if_killed() -> io::Result<()> {
    wait::unwind_if_killed();
    if is_killed() && !task::is_kill_deferred() {
        return Err(io::Error::other("the goroutine has been killed, and waits for no socket any more"));
    }
    Ok(())
}

/// Waits until a call in this direction would not block, and returns whether that is so.
fn poll(fd: BorrowedFd, direction: Direction, milliseconds: i32) -> io::Result<bool> {
    descriptor::poll(fd, if direction == Direction::Read { POLLIN } else { POLLOUT }, milliseconds)
        .map(|found| found != 0)
}

pub fn is_ready(fd: BorrowedFd, direction: Direction) -> bool {
    poll(fd, direction, 0).unwrap_or(false)
}

/// It may return early.
fn block_thread(fd: BorrowedFd, direction: Direction, deadline: Time) -> io::Result<()> {
    let milliseconds = (deadline - clock::now()).as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
    match poll(fd, direction, milliseconds) {
        Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}
