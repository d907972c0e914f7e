//! What the kernel can tell of another thread of this process. Outside Linux it tells nothing.

use std::time::Duration;

/// The kernel's id for a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OsThread(pub i32);

#[cfg(target_os = "linux")]
impl OsThread {
    pub fn current() -> Self {
        // SAFETY: the call takes no argument.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as i32)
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

    /// Whether the thread waits in the kernel, as opposed to running or waiting for a processor.
    pub fn is_blocked(self) -> Option<bool> {
        use std::io::Read;
        // "id (name) state ...": the name has at most 15 bytes and may hold a bracket, and only numbers follow.
        let mut line = [0; 64];
        let length = std::fs::File::open(format!("/proc/self/task/{}/stat", self.0)).ok()?.read(&mut line).ok()?;
        let name_end = line[..length].iter().rposition(|&byte| byte == b')')?;
        Some(*line.get(name_end + 2)? != b'R')
    }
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
}

/// How many threads the process has.
pub fn count() -> Option<usize> {
    let status = std::fs::read("/proc/self/status").ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())
}

/// How many of them the kernel knows by this name. A thread that is given none has its parent's.
pub fn count_named(name: &str) -> usize {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = threads.filter_map(|thread| std::fs::read(thread.path().join("comm")).ok());
    names.filter(|own| own.trim_ascii_end() == name.as_bytes()).count()
}

/// Has the kernel end this thread's timed sleeps within a microsecond, in place of the default 50.
pub fn sharpen_timers() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong)
    };
}
