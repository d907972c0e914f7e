//! What gmp keeps for each descriptor number that a goroutine has used through the C library.
//!
//! The descriptor is not gmp's. Code that gmp cannot see may close it, reuse its number or change its mode at any time.
//! So before a call waits, it asks the kernel for the mode and the timeout, and adds the descriptor to the poller again.
//!
//! That is three system calls, which would slow a busy connection by a fifth. So the answers are kept as a *hint*, until
//! these hooks see the descriptor closed, or the settings of any descriptor changed. A call may begin to wait on a hint,
//! but it checks with the kernel if it is still waiting after [`GRACE`]. A stale hint thus makes a call late, as if its
//! thread had been descheduled, and never makes it wrong. Once one has been stale, no hint is trusted again.

use super::errno::{self, Result};
use super::observers::Observers;
use super::simulated::divert;
use super::symbols::symbols;
use crate::net::readiness::{Direction, Readiness};
use crate::sched::{Listener, Scheduler, Wakeup};
use crate::sys::kernel;
use crate::sys::poller::Event;
use libc::{Ioctl, c_int, c_void, socklen_t};
use rustix::fs::FileType;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::time::Duration;

pub const GRACE: Duration = Duration::from_millis(100);

/// A hint holds while this is what it was when the hint was made. It is odd while any hint holds, so that only the
/// first of many changes has to write it.
static EPOCH: AtomicU64 = AtomicU64::new(0);
static HAS_HINT_FAILED: AtomicBool = AtomicBool::new(false);
static IS_LOW_WATER_USED: AtomicBool = AtomicBool::new(false);

symbols! {
    hidden fn close(fd: c_int) -> c_int {
        divert!(close(fd));
        // The other hints stay, since a server closes connections all the time.
        if let Some(descriptor) = Descriptor::if_used(fd) {
            descriptor.hints.iter().for_each(|hint| hint.scheduler.store(0, Relaxed));
        }
        next::close(fd)
    }

    hidden fn dup2(from: c_int, to: c_int) -> c_int {
        changing(|| next::dup2(from, to))
    }

    hidden fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        changing(|| next::dup3(from, to, flags))
    }

    hidden fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        divert!(fcntl(fd, command, argument));
        let call = || next::fcntl(fd, command, argument);
        if command == libc::F_SETFL { changing(call) } else { call() }
    }

    hidden fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int {
        divert!(fcntl(fd, command, argument));
        let call = || next::fcntl64(fd, command, argument);
        if command == libc::F_SETFL { changing(call) } else { call() }
    }

    hidden fn ioctl(fd: c_int, request: Ioctl, argument: usize) -> c_int {
        divert!(ioctl(fd, request, argument));
        let call = || next::ioctl(fd, request, argument);
        if request == libc::FIONBIO { changing(call) } else { call() }
    }

    hidden fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, length: socklen_t) -> c_int {
        divert!(setsockopt(fd, level, name, value, length));
        let call = || next::setsockopt(fd, level, name, value, length);
        match (level, name) {
            (libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO) => changing(call),
            (libc::SOL_SOCKET, libc::SO_RCVLOWAT) => {
                IS_LOW_WATER_USED.store(true, Relaxed);
                call()
            }
            _ => call(),
        }
    }
}

#[inline]
fn changing(call: impl FnOnce() -> c_int) -> c_int {
    let status = call();
    let epoch = EPOCH.load(SeqCst);
    if epoch % 2 == 1 {
        _ = EPOCH.compare_exchange(epoch, epoch + 1, SeqCst, SeqCst);
    }
    status
}

pub struct Descriptor {
    fd: c_int,
    pub readiness: Readiness,
    pub observers: Observers,
    /// The poller has reported an end or an error.
    pub has_hung_up: AtomicBool,
    /// A goroutine has seen that it is ready, and is making a call that would block if it were not.
    pub is_claimed: AtomicBool,
    /// By direction.
    hints: [Hint; 2],
}

/// That the descriptor is blocking and is in a runtime's poller. Its parts may be from different checks, since it is
/// never trusted for long.
#[derive(Default)]
struct Hint {
    epoch: AtomicU64,
    scheduler: AtomicUsize,
    timeout_nanoseconds: AtomicU64,
}

/// What a call does that finds its descriptor not ready.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// It fails with `EAGAIN`.
    NonBlocking,
    Blocking {
        timeout: Option<Duration>,
    },
    /// gmp cannot wait for this descriptor.
    Unknown,
}

const PAGE: usize = 64;
static PAGES: boxcar::Vec<OnceLock<Box<[Descriptor]>>> = boxcar::Vec::new();

impl Descriptor {
    /// Returns `None` for a number that is negative or in the millions.
    #[inline]
    pub fn of(fd: c_int) -> Option<&'static Self> {
        const MOST: usize = 1 << 22;

        let index = usize::try_from(fd).ok().filter(|&index| index < MOST)?;
        let page = loop {
            match PAGES.get(index / PAGE) {
                Some(page) => break page,
                None if PAGES.count() <= index / PAGE => _ = PAGES.push(OnceLock::new()),
                None => kernel::yield_now(),
            }
        };
        let first = index - index % PAGE;
        Some(&page.get_or_init(|| (first..first + PAGE).map(|fd| Self::new(fd as c_int)).collect())[index % PAGE])
    }

    /// Unlike `of`, this neither allocates nor waits, so a signal handler may call it.
    #[inline]
    fn if_used(fd: c_int) -> Option<&'static Self> {
        let index = usize::try_from(fd).ok()?;
        Some(&PAGES.get(index / PAGE)?.get()?[index % PAGE])
    }

    fn new(fd: c_int) -> Self {
        let (has_hung_up, is_claimed, hints) = Default::default();
        Self { fd, readiness: Readiness::new(), observers: Observers::new(), has_hung_up, is_claimed, hints }
    }

    pub fn fd(&self) -> c_int {
        self.fd
    }

    /// Has the runtime's poller report the file that has this number now. Returns whether it did not before.
    pub fn join(&'static self, scheduler: &Scheduler) -> io::Result<bool> {
        let joined = scheduler.poller()?.share(self.fd, self);
        scheduler.notify_watch();
        joined
    }

    #[inline]
    pub fn hint(&self, direction: Direction, scheduler: &Scheduler) -> Option<Mode> {
        let (hint, epoch) = (&self.hints[direction as usize], EPOCH.load(SeqCst));
        let holds = hint.epoch.load(Relaxed) == epoch && hint.scheduler.load(Relaxed) == address(scheduler);
        let timeout = Some(Duration::from_nanos(hint.timeout_nanoseconds.load(Relaxed))).filter(|time| !time.is_zero());
        (holds && !HAS_HINT_FAILED.load(Relaxed)).then_some(Mode::Blocking { timeout })
    }

    /// The same as `check`, for a call that has waited on a hint.
    pub fn check_hint(&'static self, direction: Direction, scheduler: &Scheduler) -> Mode {
        let hinted = self.hint(direction, scheduler);
        let has_rejoined = hinted.is_some() && self.join(scheduler).is_ok_and(|is_new| is_new);
        let epoch = EPOCH.load(SeqCst);
        let mode = self.check(direction, scheduler);
        // A change that the hooks have seen meanwhile is no failure of the hint.
        if hinted.is_some_and(|hinted| hinted != mode || has_rejoined) && EPOCH.load(SeqCst) == epoch {
            HAS_HINT_FAILED.store(true, Relaxed);
        }
        mode
    }

    /// Asks the kernel, and joins the poller if the descriptor is blocking.
    pub fn check(&'static self, direction: Direction, scheduler: &Scheduler) -> Mode {
        let Ok(flags) = flags(self.fd) else { return Mode::Unknown };
        let (other_way, option) = match direction {
            Direction::Read => (libc::O_WRONLY, libc::SO_RCVTIMEO),
            Direction::Write => (libc::O_RDONLY, libc::SO_SNDTIMEO),
        };
        if flags & libc::O_ACCMODE == other_way {
            return Mode::Unknown;
        } else if flags & libc::O_NONBLOCK != 0 {
            return Mode::NonBlocking;
        }
        let epoch = EPOCH.fetch_or(1, SeqCst) | 1;
        let timeout = socket_option(self.fd, option).ok().and_then(|time: libc::timeval| {
            Some(Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32)).filter(|time| !time.is_zero())
        });
        if self.join(scheduler).is_err() {
            return Mode::Unknown;
        }
        let hint = &self.hints[direction as usize];
        hint.timeout_nanoseconds.store(timeout.unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        hint.scheduler.store(address(scheduler), Relaxed);
        hint.epoch.store(epoch, Relaxed);
        Mode::Blocking { timeout }
    }
}

impl Listener for Descriptor {
    fn notify(&self, event: Event, woken: &mut Vec<Wakeup>) {
        if event.is_irregular {
            self.has_hung_up.store(true, Relaxed);
        }
        self.readiness.notify(event, woken);
        self.observers.notify(woken);
    }
}

/// The mode and the other flags of the descriptor's file.
pub fn flags(fd: c_int) -> Result<c_int> {
    // SAFETY: the call takes no pointer.
    errno::check(unsafe { next::fcntl(fd, libc::F_GETFL, 0) })
}

/// Returns `None` for a number that is not open.
pub fn file_type(fd: c_int) -> Option<FileType> {
    // SAFETY: it is not -1, and the call fails if it is closed.
    let fd = unsafe { (fd >= 0).then(|| BorrowedFd::borrow_raw(fd))? };
    Some(FileType::from_raw_mode(rustix::fs::fstat(fd).ok()?.st_mode))
}

/// Whether it is standard output or standard error.
#[inline]
pub fn is_standard_output(fd: c_int) -> bool {
    fd == libc::STDOUT_FILENO || fd == libc::STDERR_FILENO
}

fn address(scheduler: &Scheduler) -> usize {
    std::ptr::from_ref(scheduler).addr()
}

/// Whether a blocking read of this socket would wait for more than one byte, which one that does not block cannot tell.
#[inline]
pub fn has_low_water_mark(fd: c_int) -> bool {
    IS_LOW_WATER_USED.load(Relaxed) && socket_option(fd, libc::SO_RCVLOWAT).is_ok_and(|mark: c_int| mark > 1)
}

/// The types of options, all of whose bit patterns are valid.
pub trait Plain: Copy {}
impl Plain for c_int {}
impl Plain for libc::timeval {}

pub fn socket_option<T: Plain>(fd: c_int, name: c_int) -> Result<T> {
    let (mut value, mut length) = (std::mem::MaybeUninit::<T>::zeroed(), size_of::<T>() as socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, and any bytes are a `T`.
    unsafe {
        errno::check(libc::getsockopt(fd, libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut length))?;
        Ok(value.assume_init())
    }
}
