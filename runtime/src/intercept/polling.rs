//! `poll`, `select` and `epoll_wait`. An epoll descriptor can itself be polled, so another runtime's wait parks too.

use super::cut::{self, Cut};
use super::descriptor::{Descriptor, file_type, socket_option};
use super::errno::{Result, answer, check};
use super::simulated::{divert, refuse};
use super::sleep::duration;
use super::symbols::symbols;
use super::{gate, observers};
use crate::sched::Reason;
use crate::sys::clock;
use crate::sys::time::Time;
use crate::{task, wait};
use libc::{c_int, c_ulong, epoll_event, fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};
use rustix::fs::FileType;
use std::ptr::{null, null_mut};
use std::time::Duration;

// A call that is given a signal mask waits for a signal to its thread, so it keeps that.
symbols! {
    hidden fn poll(list: *mut pollfd, count: nfds_t, milliseconds: c_int) -> c_int {
        divert!(poll(list, count, &|| Some(after_milliseconds(milliseconds))));
        if milliseconds == 0 || !gate::may_use_poller() {
            return next::poll(list, count, milliseconds);
        }
        let look = |timeout| next::poll(list, count, to_milliseconds(timeout));
        answer(|| wait_for_any(|| numbers_in(list, count), after_milliseconds(milliseconds), Reason::Io, look))
    }

    hidden fn ppoll(list: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t) -> c_int {
        divert!(poll(list, count, &|| after(timeout)));
        let Some(deadline) = (mask.is_null() && gate::may_use_poller()).then(|| after(timeout)).flatten() else {
            return next::ppoll(list, count, timeout, mask);
        };
        let look = |timeout| with_timespec(timeout, |timeout| next::ppoll(list, count, timeout, mask));
        answer(|| wait_for_any(|| numbers_in(list, count), deadline, Reason::Io, look))
    }

    hidden fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, urgent: *mut fd_set, timeout: *mut timeval) -> c_int {
        refuse!("`select`");
        let deadline = || match timeout.as_ref() {
            Some(time) => after(&timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1000) }),
            None => Some(Time::NEVER),
        };
        let Some((sets, deadline)) = gate::may_use_poller().then(|| Sets::new(count, [read, write, urgent]).zip(deadline())).flatten()
        else {
            return next::select(count, read, write, urgent, timeout);
        };
        let status = sets.wait(deadline, |timeout| {
            let mut timeout = timeout.map(to_timeval);
            next::select(count, read, write, urgent, timeout.as_mut().map_or(null_mut(), std::ptr::from_mut))
        });
        // musl leaves it as it was.
        if let Some(timeout) = timeout.as_mut().filter(|_| cfg!(target_env = "gnu")) {
            *timeout = to_timeval(deadline - clock::now());
        }
        status
    }

    hidden fn pselect(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        urgent: *mut fd_set,
        timeout: *const timespec,
        mask: *const sigset_t,
    ) -> c_int {
        refuse!("`select`");
        let plan = || Sets::new(count, [read, write, urgent]).zip(after(timeout));
        let Some((sets, deadline)) = (mask.is_null() && gate::may_use_poller()).then(plan).flatten() else {
            return next::pselect(count, read, write, urgent, timeout, mask);
        };
        sets.wait(deadline, |timeout| {
            with_timespec(timeout, |timeout| next::pselect(count, read, write, urgent, timeout, mask))
        })
    }

    hidden fn epoll_wait(fd: c_int, events: *mut epoll_event, most: c_int, milliseconds: c_int) -> c_int {
        wait_for_epoll(fd, milliseconds, |milliseconds| next::epoll_wait(fd, events, most, milliseconds))
    }

    hidden fn epoll_pwait(fd: c_int, events: *mut epoll_event, most: c_int, milliseconds: c_int, mask: *const sigset_t) -> c_int {
        let look = |milliseconds| next::epoll_pwait(fd, events, most, milliseconds, mask);
        if mask.is_null() { wait_for_epoll(fd, milliseconds, look) } else { look(milliseconds) }
    }
}

/// Which of `events` the descriptor has now. An error or a hang-up is reported without being asked for.
pub fn poll_now(fd: c_int, events: i16) -> i16 {
    let mut query = pollfd { fd, events, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    unsafe { next::poll(&mut query, 1, 0) };
    query.revents
}

#[inline]
fn wait_for_epoll(fd: c_int, milliseconds: c_int, look: impl Fn(c_int) -> c_int) -> c_int {
    refuse!("epoll, which async runtimes use");
    if milliseconds == 0 || !gate::may_park() {
        return look(milliseconds);
    }
    let look = |timeout| look(to_milliseconds(timeout));
    answer(|| wait_for_any(|| vec![fd], after_milliseconds(milliseconds), Reason::Io, look))
}

/// Calls `look` with a timeout of zero until it gives something else than zero, and waits for an event on any of the
/// descriptors in between. If the poller cannot take them, it calls `look` with the time that is left.
///
/// Only a wait for nothing but sockets can be cut off. Any other is likely to be an event loop's, which would panic.
pub fn wait_for_any(
    numbers: impl FnOnce() -> Vec<c_int>,
    deadline: Time,
    reason: Reason,
    mut look: impl FnMut(Option<Duration>) -> c_int,
) -> Result<c_int> {
    gate::check_preempt();
    let ready = check(look(Some(Duration::ZERO)))?;
    if ready != 0 || clock::now() >= deadline {
        return Ok(ready);
    }
    let numbers = numbers();
    let Some(descriptors) = join_poller(&numbers) else {
        return gate::blocking(|| check(look((deadline != Time::NEVER).then(|| deadline - clock::now()))));
    };
    let mut observers = Vec::from_iter(descriptors.iter().map(|descriptor| descriptor.observers.observer()));
    let mut cut = Cut::Allowed;
    loop {
        observers.iter_mut().for_each(observers::Observer::mark);
        let ready = check(look(Some(Duration::ZERO)))?;
        if ready != 0 || clock::now() >= deadline {
            return Ok(ready);
        }
        if let Some(error) = cut.error() {
            let can_fail =
                |&fd: &c_int| Cut::of(fd) == Cut::Allowed && socket_option::<c_int>(fd, libc::SO_TYPE).is_ok();
            if !numbers.is_empty() && numbers.iter().all(can_fail) {
                numbers.into_iter().for_each(cut::shut_down);
                cut::slow_if_stubborn();
                return Err(error);
            }
            cut = Cut::Never;
        }
        wait::note_foreign(reason);
        // SAFETY: the watches are used within this call.
        cut.wait(|| observers::wait(&observers, deadline, unsafe { cut.watches() }));
    }
}

/// Leaves out what the poller refuses, such as `/dev/null`, whose state never changes.
///
/// It gives up at a regular file. Those of the kernel's, such as the mount table, tell of a change only once, and the
/// poller would use that up.
fn join_poller(numbers: &[c_int]) -> Option<Vec<&'static Descriptor>> {
    let mut joined = Vec::with_capacity(numbers.len());
    for &fd in numbers {
        let descriptor = Descriptor::of(fd).filter(|_| file_type(fd) != Some(FileType::RegularFile))?;
        match task::try_with_scheduler(|scheduler| descriptor.join(scheduler)) {
            Ok(_) => joined.push(descriptor),
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => {}
            Err(_) => return None,
        }
    }
    Some(joined)
}

/// # Safety
/// The kernel has accepted the list.
unsafe fn numbers_in(list: *const pollfd, count: nfds_t) -> Vec<c_int> {
    // SAFETY: the caller's promise.
    (0..count as usize).map(|index| unsafe { (*list.add(index)).fd }).filter(|&fd| fd >= 0).collect()
}

/// The sets of a `select`, with copies of them, since each call overwrites them.
struct Sets {
    count: usize,
    sets: Vec<(*mut c_ulong, Vec<c_ulong>)>,
}

const WORD_BITS: usize = c_ulong::BITS as usize;

impl Sets {
    /// The kernel may read less than `count` says, so one beyond the size of an `fd_set` gives `None`.
    ///
    /// # Safety
    /// Each set is null, or is valid for `count` bits while the result exists.
    unsafe fn new(count: c_int, sets: [*mut fd_set; 3]) -> Option<Self> {
        let count = usize::try_from(count).ok().filter(|&count| count <= libc::FD_SETSIZE)?;
        // SAFETY: the caller's promise.
        let copy =
            |set: *mut c_ulong| (set, unsafe { std::slice::from_raw_parts(set, count.div_ceil(WORD_BITS)) }.to_vec());
        Some(Self { count, sets: sets.into_iter().filter(|set| !set.is_null()).map(|set| copy(set.cast())).collect() })
    }

    fn wait(&self, deadline: Time, select: impl Fn(Option<Duration>) -> c_int) -> c_int {
        let is_asked =
            |&fd: &usize| self.sets.iter().any(|(_, copy)| copy[fd / WORD_BITS] >> (fd % WORD_BITS) & 1 != 0);
        let numbers = || (0..self.count).filter(is_asked).map(|fd| fd as c_int).collect();
        let look = |timeout| {
            self.restore();
            select(timeout)
        };
        answer(|| wait_for_any(numbers, deadline, Reason::Io, look).inspect_err(|_| self.restore()))
    }

    fn restore(&self) {
        for (set, copy) in &self.sets {
            // SAFETY: the promise that was made to `new`.
            unsafe { set.copy_from_nonoverlapping(copy.as_ptr(), copy.len()) };
        }
    }
}

fn after_milliseconds(milliseconds: c_int) -> Time {
    u64::try_from(milliseconds).map_or(Time::NEVER, |milliseconds| clock::now() + Duration::from_millis(milliseconds))
}

/// Returns `None` for a timeout that the kernel would refuse.
///
/// # Safety
/// The pointer is null or valid.
unsafe fn after(timeout: *const timespec) -> Option<Time> {
    // SAFETY: the caller's promise.
    if timeout.is_null() { Some(Time::NEVER) } else { Some(clock::now() + unsafe { duration(timeout) }?) }
}

fn to_milliseconds(timeout: Option<Duration>) -> c_int {
    timeout.map_or(-1, |timeout| timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(c_int::MAX))
}

fn to_timeval(time: Duration) -> timeval {
    timeval { tv_sec: time.as_secs() as i64, tv_usec: time.subsec_micros().into() }
}

fn with_timespec<R>(timeout: Option<Duration>, call: impl FnOnce(*const timespec) -> R) -> R {
    let timeout = timeout.map(|time| timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() });
    call(timeout.as_ref().map_or(null(), std::ptr::from_ref))
}
