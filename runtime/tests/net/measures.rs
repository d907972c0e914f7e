//! What a process's sockets cost it, and ways to put it under strain. The tests of `gmp-http` use these too.

use crate::support::{eventually, ms};
use socket2::SockRef;
use std::os::fd::AsFd;
use std::time::Duration;

pub fn reset(stream: impl AsFd) {
    SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
}

/// How many descriptors a process has open. The process is an id, or "self".
pub fn descriptors(process: impl ToString) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", process.to_string())).unwrap().count()
}

/// Sets a process's limit, as far as it may. Zero is the caller.
pub fn limit_descriptors(process: u32, count: u64) {
    let (mut limit, process) = (libc::rlimit { rlim_cur: 0, rlim_max: 0 }, process as libc::pid_t);
    // SAFETY: each pointer is null or to an `rlimit`.
    unsafe {
        assert_eq!(libc::prlimit(process, libc::RLIMIT_NOFILE, std::ptr::null(), &mut limit), 0);
        limit.rlim_cur = count.min(limit.rlim_max);
        assert_eq!(libc::prlimit(process, libc::RLIMIT_NOFILE, &limit, std::ptr::null_mut()), 0);
    }
}

/// Fails unless the process comes to rest. Zero is the caller.
#[track_caller]
pub fn assert_rests(process: u32) {
    let used = || {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: the pointers are to what the calls fill.
        unsafe {
            assert_eq!(libc::clock_getcpuclockid(process as libc::pid_t, &mut clock), 0);
            assert_eq!(libc::clock_gettime(clock, &mut time), 0);
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    eventually(|| {
        let before = used();
        std::thread::sleep(ms(400));
        used() - before < ms(12)
    });
}
