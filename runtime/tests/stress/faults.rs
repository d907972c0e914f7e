//! What the system does to a round. This program's definitions of C functions take the place of the C library's.

use libc::{c_int, c_void, off_t, size_t};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, mem, thread};

static PERCENT: AtomicU64 = AtomicU64::new(0);
static DRAWS: AtomicU64 = AtomicU64::new(0);

/// Has this share of new threads and stacks refused from now on.
pub fn refuse(percent: u64, seed: u64) {
    DRAWS.store(seed, Relaxed);
    PERCENT.store(percent, Relaxed);
}

/// Whether this is the runtime's word for a goroutine that has got no stack.
pub fn is_refusal(message: &str) -> bool {
    message.contains("could not start: ") && names_shortage(message)
}

pub fn names_shortage(message: &str) -> bool {
    ["thread", "stack"].iter().any(|what| message.contains(what))
}

/// It has no thread-local, so that a signal handler may call it.
fn draw(bound: u64) -> u64 {
    fastrand::Rng::with_seed(DRAWS.fetch_add(1, Relaxed)).u64(..bound)
}

fn is_refused() -> bool {
    draw(100) < PERCENT.load(Relaxed)
}

fn out_of_memory() -> libc::c_long {
    // SAFETY: it is the caller's own `errno`.
    unsafe { *libc::__errno_location() = libc::ENOMEM };
    -1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(a: *mut c_void, b: *mut c_void, c: *mut c_void, d: *mut c_void) -> c_int {
    // SAFETY: the caller's arguments.
    if is_refused() { libc::EAGAIN } else { unsafe { crate::support::process::create_thread(a, b, c, d) } }
}

/// Only stacks are refused. Without memory for anything else, Rust programs abort.
#[cfg_attr(target_env = "gnu", unsafe(no_mangle))]
#[cfg_attr(target_env = "musl", unsafe(export_name = "mmap"))]
unsafe extern "C" fn mmap64(
    at: *mut c_void,
    size: size_t,
    access: c_int,
    flags: c_int,
    fd: c_int,
    from: off_t,
) -> isize {
    if flags & libc::MAP_NORESERVE != 0 && is_refused() {
        return out_of_memory() as isize;
    }
    // SAFETY: the caller's arguments.
    unsafe { libc::syscall(libc::SYS_mmap, at, size, access, flags, fd, from) as isize }
}

/// Stacks are mapped many at a time, but each needs page tables for its guard.
#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(at: *mut c_void, size: size_t, advice: c_int) -> c_int {
    const MADV_GUARD_INSTALL: c_int = 102;
    if advice == MADV_GUARD_INSTALL && is_refused() {
        return out_of_memory() as c_int;
    }
    // SAFETY: the caller's arguments.
    unsafe { libc::syscall(libc::SYS_madvise, at, size, advice) as c_int }
}

/// The kernel's ids of this process's threads.
pub fn thread_ids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc/self/task").unwrap().flatten().map(|task| task.file_name().to_str().unwrap().parse().unwrap())
}

/// Stalls this process's threads, at whichever instruction they are, and interrupts their system calls.
pub fn storm_while(goes_on: impl Fn() -> bool) {
    extern "C" fn stall(_: c_int) {
        let pause = libc::timespec { tv_sec: 0, tv_nsec: draw(200_000) as _ };
        // SAFETY: a handler may sleep, and this one leaves `errno` as it was.
        unsafe {
            let errno = *libc::__errno_location();
            libc::nanosleep(&pause, std::ptr::null_mut());
            *libc::__errno_location() = errno;
        }
    }
    // SAFETY: zeros are an action with no flags, so that interrupted calls are not restarted.
    unsafe {
        let action = libc::sigaction { sa_sigaction: stall as *const () as usize, ..mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
    }
    while goes_on() {
        for thread in thread_ids() {
            // SAFETY: the call takes no pointer, and reaches only this process.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR1) };
            thread::sleep(Duration::from_micros(draw(200)));
        }
    }
}
