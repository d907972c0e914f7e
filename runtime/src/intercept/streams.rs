//! `read`, `write` and their vectored forms, which may be given any kind of descriptor.

use super::buffers::Buffers;
use super::call::{Call, How, MUST_BLOCK};
use super::descriptor::{self, Descriptor};
use super::errno::{Result, answer, check};
use super::gate;
use super::simulated::divert;
use super::symbols::symbols;
use crate::net::readiness::Direction;
use crate::sched::worker;
use libc::{EAGAIN, EOPNOTSUPP, POLLIN, POLLOUT, RWF_NOWAIT, c_int, c_void, iovec, size_t, ssize_t};
use rustix::fs::FileType;
use rustix::termios::{LocalModes, SpecialCodeIndex};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

symbols! {
    hidden fn read(fd: c_int, buffer: *mut c_void, length: size_t) -> ssize_t {
        divert!(readv(fd, &iovec { iov_base: buffer, iov_len: length }, 1));
        if !gate::may_use_poller_for(fd) {
            return next::read(fd, buffer, length);
        }
        let buffer = iovec { iov_base: buffer, iov_len: length };
        let original = |rest: &[iovec]| next::read(fd, rest[0].iov_base, rest[0].iov_len);
        Transfer { fd, buffers: Buffers::one(&buffer), original }.run(Direction::Read)
    }

    hidden fn write(fd: c_int, buffer: *const c_void, length: size_t) -> ssize_t {
        divert!(writev(fd, &iovec { iov_base: buffer.cast_mut(), iov_len: length }, 1));
        if !gate::may_use_poller_for(fd) {
            return next::write(fd, buffer, length);
        }
        let buffer = iovec { iov_base: buffer.cast_mut(), iov_len: length };
        let original = |rest: &[iovec]| next::write(fd, rest[0].iov_base, rest[0].iov_len);
        Transfer { fd, buffers: Buffers::one(&buffer), original }.run(Direction::Write)
    }

    hidden fn readv(fd: c_int, list: *const iovec, count: c_int) -> ssize_t {
        divert!(readv(fd, list, count));
        let Some(buffers) = gate::may_use_poller_for(fd).then(|| Buffers::from_raw(list, count as usize)).flatten() else {
            return next::readv(fd, list, count);
        };
        let original = |rest: &[iovec]| next::readv(fd, rest.as_ptr(), rest.len() as c_int);
        Transfer { fd, buffers, original }.run(Direction::Read)
    }

    hidden fn writev(fd: c_int, list: *const iovec, count: c_int) -> ssize_t {
        divert!(writev(fd, list, count));
        let Some(buffers) = gate::may_use_poller_for(fd).then(|| Buffers::from_raw(list, count as usize)).flatten() else {
            return next::writev(fd, list, count);
        };
        let original = |rest: &[iovec]| next::writev(fd, rest.as_ptr(), rest.len() as c_int);
        Transfer { fd, buffers, original }.run(Direction::Write)
    }
}

/// A preloaded tool has replaced one of these functions, and would miss a call that gmp made by another.
static IS_PRELOADED: AtomicBool = AtomicBool::new(false);

/// A goroutine could not find that out, since the loader may be waiting for it in a library's constructor.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static LOOK_FOR_TOOLS: extern "C" fn() = {
    extern "C" fn look() {
        let all = [&definitions::read, &definitions::write, &definitions::readv, &definitions::writev];
        IS_PRELOADED.store(all.iter().any(|next| next.is_preloaded()), Relaxed);
    }
    look
};

/// The kinds of descriptor that a goroutine can wait for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Socket,
    Pipe,
    Terminal,
    /// An `eventfd`, a `timerfd` or the like.
    Anonymous,
}

impl Kind {
    /// The kernel is asked each time, since code that gmp cannot see may have given the number to another file.
    fn of(fd: c_int, direction: Direction) -> Option<Self> {
        match (descriptor::file_type(fd)?, direction) {
            (FileType::Socket, _) => Some(Self::Socket),
            (FileType::Fifo, _) => Some(Self::Pipe),
            (FileType::Unknown, Direction::Read) => Some(Self::Anonymous),
            (FileType::CharacterDevice, Direction::Read) => {
                // SAFETY: it was open just now, and the call fails if it has been closed.
                let settings = rustix::termios::tcgetattr(unsafe { BorrowedFd::borrow_raw(fd) }).ok()?;
                // In the other modes a read may end without the terminal ever being reported as ready.
                let (least, time) = (SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME);
                let waits_for_a_byte = settings.special_codes[least] == 1 && settings.special_codes[time] == 0;
                (settings.local_modes.contains(LocalModes::ICANON) || waits_for_a_byte).then_some(Self::Terminal)
            }
            _ => None,
        }
    }
}

/// One call. Its buffers are valid for it, and `original` makes it with some of them.
struct Transfer<'a, F> {
    fd: c_int,
    buffers: Buffers<'a>,
    original: F,
}

impl<F: Fn(&[iovec]) -> ssize_t> Transfer<'_, F> {
    fn run(self, direction: Direction) -> ssize_t {
        answer(|| {
            // A goroutine that is bound to the same thread may print from where it cannot park.
            let keeps_thread = descriptor::is_standard_output(self.fd) && gate::is_bound();
            let kind = Kind::of(self.fd, direction).filter(|_| self.buffers.total() > 0 && !keeps_thread);
            let Some((kind, mut call)) = kind.and_then(|kind| Some((kind, Call::new(self.fd, direction)?))) else {
                return match direction {
                    Direction::Read => gate::blocking(|| self.block(0)),
                    // A logger writes under its lock, for which others must not wait while the writer is queued.
                    Direction::Write => worker::blocking_in_place(|| self.block(0)),
                };
            };
            let descriptor = call.descriptor();
            match direction {
                Direction::Read => call.perform(|how| match how {
                    How::Try => self.try_read(kind, descriptor),
                    How::Block => self.block(0),
                }),
                Direction::Write => call.perform_all(self.buffers.total(), |how, done| match how {
                    How::Try => self.try_write(kind, descriptor, done),
                    How::Block => self.block(done),
                }),
            }
        })
    }

    fn block(&self, done: usize) -> Result<isize> {
        check((self.original)(&self.buffers.rest(done, usize::MAX)))
    }

    /// `call` is `preadv2` or `pwritev2`. Returns `None` if this file or kernel cannot be asked not to wait, or if a
    /// preloaded tool would miss the call.
    fn without_waiting(
        &self,
        done: usize,
        call: unsafe extern "C" fn(c_int, *const iovec, c_int, libc::off_t, c_int) -> ssize_t,
    ) -> Option<Result<isize>> {
        let rest = (!IS_PRELOADED.load(Relaxed)).then(|| self.buffers.rest(done, usize::MAX))?;
        // SAFETY: the buffers are valid for this transfer.
        let result = check(unsafe { call(self.fd, rest.as_ptr(), rest.len() as c_int, -1, RWF_NOWAIT) });
        (result != Err(EOPNOTSUPP)).then_some(result)
    }

    fn try_read(&self, kind: Kind, descriptor: &Descriptor) -> Result<isize> {
        if kind == Kind::Socket && descriptor::has_low_water_mark(self.fd) {
            return Err(MUST_BLOCK);
        }
        self.without_waiting(0, libc::preadv2).unwrap_or_else(|| match kind {
            Kind::Socket => Err(MUST_BLOCK),
            Kind::Pipe => match descriptor.when_ready(POLLIN, || self.block(0)) {
                Err(EAGAIN) => self.read_idle_pipe(),
                result => result,
            },
            Kind::Terminal | Kind::Anonymous => descriptor.when_ready(POLLIN, || self.block(0)),
        })
    }

    /// A named pipe that has never had a writer is not reported as ready, and yet is at its end. `vmsplice` can tell,
    /// but it would write to a pipe that is open for both.
    fn read_idle_pipe(&self) -> Result<isize> {
        let all = self.buffers.rest(0, usize::MAX);
        if descriptor::flags(self.fd)? & libc::O_ACCMODE != libc::O_RDONLY {
            return Err(EAGAIN);
        }
        // SAFETY: the buffers are valid for a read, which is what the call makes of a pipe's reading end.
        check(unsafe { libc::vmsplice(self.fd, all.as_ptr(), all.len(), libc::SPLICE_F_NONBLOCK) }).or(Err(EAGAIN))
    }

    fn try_write(&self, kind: Kind, descriptor: &Descriptor, done: usize) -> Result<isize> {
        self.without_waiting(done, libc::pwritev2).unwrap_or_else(|| {
            if kind == Kind::Socket || descriptor::flags(self.fd)? & libc::O_NONBLOCK != 0 {
                return Err(MUST_BLOCK);
            }
            // A pipe that is ready has room for this much. One that is not may have room for less, in its last page.
            descriptor.when_ready(POLLOUT, || check((self.original)(&self.buffers.rest(done, libc::PIPE_BUF))))
        })
    }
}
