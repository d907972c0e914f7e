//! A blocking call on one descriptor: try without blocking, wait for an event, try again.

use super::cut::{self, Cut};
use super::descriptor::{Descriptor, GRACE, Mode, is_standard_output, socket_option};
use super::errno::Result;
use super::gate;
use super::polling::poll_now;
use crate::net::readiness::{Baton, Direction};
use crate::net::unix::backoff::Pauses;
use crate::sched::{Reason, Scheduler};
use crate::sys::clock;
use crate::sys::time::Time;
use crate::{task, wait};
use libc::{EAGAIN, c_int};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How an attempt makes its system call.
#[derive(Clone, Copy, PartialEq)]
pub enum How {
    /// It fails with `EAGAIN` where it would wait, or with one of the codes below.
    Try,
    /// As the caller asked.
    Block,
}

/// It would wait, for something that the poller will not report.
pub const TRY_SOON: c_int = -1;
/// It cannot be tried without blocking.
pub const MUST_BLOCK: c_int = -2;

/// One call of a C function. That may take several transfers, which share its timeout.
pub struct Call {
    descriptor: &'static Descriptor,
    direction: Direction,
    cut: Cut,
    /// Known from the first wait on.
    plan: Option<Plan>,
    /// Some bytes have gone, so a cut must end the call with their count and not with an error.
    has_progressed: bool,
    /// The size of the buffer, for a plain receive.
    pub room: Option<usize>,
}

#[derive(Clone, Copy)]
struct Plan {
    start: Time,
    mode: Mode,
    is_from_hint: bool,
}

impl Call {
    /// Returns `None` for a number that is no descriptor's. A goroutine whose calls never wait is preempted here, unless
    /// it is printing, and so holds a lock that everyone needs.
    #[inline]
    pub fn new(fd: c_int, direction: Direction) -> Option<Self> {
        if !is_standard_output(fd) {
            gate::check_preempt();
        }
        let descriptor = Descriptor::of(fd)?;
        Some(Self { descriptor, direction, cut: Cut::of(fd), plan: None, has_progressed: false, room: None })
    }

    pub fn descriptor(&self) -> &'static Descriptor {
        self.descriptor
    }

    /// Repeats `attempt` until it has a result, as the kernel would within one blocking call.
    #[inline]
    pub fn perform<T>(&mut self, mut attempt: impl FnMut(How) -> Result<T>) -> Result<T> {
        let (readiness, mut pauses) = (&self.descriptor.readiness, Pauses::new());
        let mut baton: Option<Baton> = None;
        loop {
            let mark = readiness.mark(self.direction);
            let pause = match attempt(How::Try) {
                Err(EAGAIN) if !self.has_read_side_closed() => None,
                Err(TRY_SOON) => Some(pauses.next()),
                Err(EAGAIN | MUST_BLOCK) => break,
                result => return result,
            };
            if let Some(baton) = baton.take() {
                baton.lay_down();
            }
            let now = clock::now();
            let Some(deadline) = self.next_deadline(now)? else { break };
            let deadline = pause.map_or(deadline, |pause| deadline.min(now + pause));
            wait::note_foreign(Reason::Io);
            // SAFETY: the watches are used within this call.
            (_, baton) = self.cut.wait(|| readiness.wait(mark, deadline, unsafe { self.cut.watches() }));
        }
        drop(baton);
        gate::blocking(|| attempt(How::Block))
    }

    /// Repeats a transfer until `total` bytes have gone, or one moves nothing. It is told how many have gone so far.
    #[inline]
    pub fn perform_all(&mut self, total: usize, mut attempt: impl FnMut(How, usize) -> Result<isize>) -> Result<isize> {
        /// The most that the kernel moves in one call.
        const MOST: usize = 0x7fff_f000;
        let (descriptor, fd, mut done) = (self.descriptor, self.descriptor.fd(), 0);
        let (is_write, mut has_tried) = (self.direction == Direction::Write, false);
        loop {
            let mut has_blocked = false;
            let moved = self.perform(|how| {
                has_blocked = how == How::Block;
                // The kernel keeps an error that comes in mid-call for the next call, and an attempt would take it.
                if done > 0 && poll_now(fd, 0) & libc::POLLERR != 0 {
                    return Ok(0);
                }
                // A write that is waiting when a Unix socket is reset gets that error, where a new one gets `EPIPE`.
                let has_waited = std::mem::replace(&mut has_tried, true) && done == 0;
                if is_write
                    && has_waited
                    && descriptor.has_hung_up.load(Relaxed)
                    && let Ok(error @ 1..) = socket_option::<c_int>(fd, libc::SO_ERROR)
                {
                    return Err(error);
                }
                attempt(how, done)
            });
            match moved {
                Err(error) if done == 0 => return Err(error),
                Ok(moved @ 1..) => done += moved as usize,
                _ => return Ok(done as isize),
            }
            if has_blocked || done >= total.min(MOST) {
                return Ok(done as isize);
            }
            self.has_progressed = true;
        }
    }

    /// A datagram socket that has been shut down ends a blocking read with no bytes, and yet says `EAGAIN` to others.
    #[inline]
    fn has_read_side_closed(&self) -> bool {
        let has_hung_up = &self.descriptor.has_hung_up;
        if self.direction == Direction::Write || !has_hung_up.load(Relaxed) {
            return false;
        }
        // The flag may be from an earlier file with this number.
        has_hung_up.swap(false, Acquire);
        let is_closed = poll_now(self.descriptor.fd(), libc::POLLRDHUP) & libc::POLLRDHUP != 0;
        has_hung_up.fetch_or(is_closed, Release);
        is_closed
    }

    /// Says how long to wait now, or fails as the call must. `None` means that the call must block instead.
    #[inline]
    fn next_deadline(&mut self, now: Time) -> Result<Option<Time>> {
        let mut plan = self.plan.unwrap_or_else(|| self.first_plan(now));
        let cut_error = self.cut.error();
        // Nothing fails on the strength of a hint.
        if plan.is_from_hint && (cut_error.is_some() || now >= plan.deadline()) {
            plan =
                Plan { mode: self.ask(Descriptor::check_hint).unwrap_or(Mode::Unknown), is_from_hint: false, ..plan };
        }
        self.plan = Some(plan);
        match (plan.mode, cut_error) {
            (Mode::Unknown, _) => Ok(None),
            (Mode::NonBlocking, _) => Err(EAGAIN),
            (_, Some(error)) => self.cut_off(error).map(|()| Some(now)),
            _ if now >= plan.deadline() => Err(EAGAIN),
            _ => Ok(Some(plan.deadline())),
        }
    }

    #[inline]
    fn first_plan(&self, start: Time) -> Plan {
        match self.ask(Descriptor::hint).flatten() {
            Some(mode) => Plan { start, mode, is_from_hint: true },
            None => Plan { start, mode: self.ask(Descriptor::check).unwrap_or(Mode::Unknown), is_from_hint: false },
        }
    }

    /// A plain thread borrows the default runtime's poller. Returns `None` if that runtime cannot start.
    #[inline]
    fn ask<R>(&self, question: impl FnOnce(&'static Descriptor, Direction, &Scheduler) -> R) -> Option<R> {
        task::try_with_scheduler(|scheduler| Ok(question(self.descriptor, self.direction, scheduler))).ok()
    }

    /// Fails with `error`, unless the call turns out to be one that must go on.
    #[cold]
    fn cut_off(&mut self, error: c_int) -> Result<()> {
        let fd = self.descriptor.fd();
        if cut::is_needed_by_command(fd, self.room) {
            self.cut = Cut::Never;
            return Ok(());
        }
        // The caller of a partial write tries again, and must then be told of the cut and not of a broken pipe.
        if !self.has_progressed || self.direction == Direction::Read {
            cut::shut_down(fd);
        }
        cut::slow_if_stubborn();
        Err(error)
    }
}

impl Plan {
    fn deadline(self) -> Time {
        let timeout = match self.mode {
            Mode::Blocking { timeout: Some(timeout) } => self.start + timeout,
            _ => Time::NEVER,
        };
        if self.is_from_hint { timeout.min(self.start + GRACE) } else { timeout }
    }
}

impl Descriptor {
    /// Tries a call that has no way not to block, by making it only when `events` show that it would not.
    ///
    /// Goroutines take turns at that. Another process or thread may still get in between, and then the call blocks.
    pub fn when_ready<T>(&self, events: i16, call: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_claimed.swap(true, Acquire) {
            return Err(if poll_now(self.fd(), events) == 0 { EAGAIN } else { TRY_SOON });
        }
        let result = if poll_now(self.fd(), events) == 0 { Err(EAGAIN) } else { call() };
        self.is_claimed.store(false, Release);
        result
    }
}
