//! The threads of this process: starting one, and what the kernel can tell of them. Outside Linux it tells nothing.

use std::io;
use std::time::Duration;

pub use std::panic::resume_unwind;
pub use std::thread::{JoinHandle, panicking};

/// The new thread inherits the caller's affinity, niceness, signal mask and namespaces.
pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name).spawn(work).map_err(super::no_thread)
}

/// The kernel's id for a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OsThread(pub i32);

#[cfg(target_os = "linux")]
impl OsThread {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    /// The processor time that the thread has used.
    pub fn cpu_time(self) -> Option<Duration> {
        // The kernel's encoding of a thread's scheduler clock. `pthread_getcpuclockid` computes the same, but must
        // not be given a thread that has ended.
        let clock = (!self.0 << 3) | 6;
        let mut time = std::mem::MaybeUninit::uninit();
        // SAFETY: the pointer is to a `timespec`, which is read only if the call filled it.
        let time = unsafe { (libc::clock_gettime(clock, time.as_mut_ptr()) == 0).then(|| time.assume_init())? };
        Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Whether the thread waits in the kernel, as opposed to running or waiting for a processor. Asking takes a
    /// descriptor for a moment, so there is no answer while the program may need its last ones.
    pub fn is_blocked(self) -> Option<bool> {
        // "id (name) state ...": the name has at most 15 bytes and may hold a bracket, and only numbers follow.
        self.with_start_of("stat", |line| Some(*line.get(line.iter().rposition(|&byte| byte == b')')? + 2)? != b'R'))
    }

    /// Whether it waits on a futex, as it does for a lock.
    pub fn waits_on_futex(self) -> Option<bool> {
        self.with_start_of("syscall", |line| Some(line.starts_with(format!("{} ", libc::SYS_futex).as_bytes())))
    }

    fn with_start_of<R>(self, file: &str, parse: impl FnOnce(&[u8]) -> Option<R>) -> Option<R> {
        let path = has_spare_descriptors().then(|| format!("/proc/self/task/{}/{file}", self.0))?;
        let mut line = [0; 64];
        let length = io::Read::read(&mut std::fs::File::open(path).ok()?, &mut line).ok()?;
        parse(&line[..length])
    }
}

/// Whether the highest descriptors that the process may have are all unused. The kernel hands out the lowest first.
#[cfg(target_os = "linux")]
fn has_spare_descriptors() -> bool {
    const SPARE: usize = 8;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let limit = limit.and_then(|limit| i32::try_from(limit).ok()).unwrap_or(i32::MAX);
    let mut highest: [_; SPARE] =
        std::array::from_fn(|index| libc::pollfd { fd: limit - 1 - index as i32, events: 0, revents: 0 });
    // SAFETY: the pointer and the count are those of a local array. A timeout of zero never waits.
    super::clock::outside(|| unsafe { libc::poll(highest.as_mut_ptr(), SPARE as _, 0) });
    highest.iter().all(|descriptor| descriptor.revents == libc::POLLNVAL)
}

#[cfg(not(target_os = "linux"))]
impl OsThread {
    pub fn current() -> Self {
        Self(0)
    }

    pub fn cpu_time(self) -> Option<Duration> {
        None
    }

    pub fn is_blocked(self) -> Option<bool> {
        None
    }

    pub fn waits_on_futex(self) -> Option<bool> {
        None
    }
}

/// How many threads the process has. Asking takes no descriptor.
pub fn count() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // A folder has two links of its own, and this one has another for each thread.
    return (std::os::unix::fs::MetadataExt::nlink(&std::fs::metadata("/proc/self/task").ok()?) as usize)
        .checked_sub(2);
    #[cfg(not(target_os = "linux"))]
    None
}

/// How many of them the kernel knows by this name. A thread that is given none has its parent's.
pub fn count_named(name: &str) -> usize {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = threads.filter_map(|thread| std::fs::read(thread.path().join("comm")).ok());
    names.filter(|own| own.trim_ascii_end() == name.as_bytes()).count()
}

/// Whether a process that the calling thread has started has yet to be waited for. Such a child may have asked for
/// a signal at its parent's death (`PR_SET_PDEATHSIG`), which the kernel sends when that *thread* ends.
pub fn has_children() -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{WaitId, WaitIdOptions as Wait, waitid};
        let own_children = Wait::from_bits_retain((libc::__WNOTHREAD | libc::__WALL) as u32);
        waitid(WaitId::All, Wait::EXITED | Wait::NOHANG | Wait::NOWAIT | own_children).is_ok()
    }
    #[cfg(not(target_os = "linux"))]
    false
}
