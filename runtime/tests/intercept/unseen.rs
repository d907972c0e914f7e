//! Code that goes straight to the kernel, as rustix does, changes descriptors and wakes futexes behind gmp's back.

use crate::fixtures::*;
use rustix::thread::futex as raw_futex;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// Each makes an end to read and an end to write.
const CONNECTIONS: [fn() -> (File, File); 5] = [
    || as_files(tcp_pair()),
    || as_files(UnixStream::pair().unwrap()),
    || as_files(io::pipe().unwrap()),
    fifo,
    terminal,
];

fn assert_waits_for_a_byte(reader: &File, mut writer: &File) {
    assert_eq!(rescued(|| read_byte(reader), || writer.write_all(&[7]).unwrap()).unwrap(), 7);
}

#[test]
fn a_number_that_comes_to_mean_another_file_is_waited_for_anew() {
    with_procs(2, |runtime| {
        runtime.run(|| {
            let scratch = programs::Scratch::new();
            let mut number = OwnedFd::from(File::open("/dev/null").unwrap());
            for (first, second) in CONNECTIONS.into_iter().flat_map(|first| CONNECTIONS.map(|second| (first, second))) {
                // The old files stay open under other numbers, and so stay in any epoll set that they have joined.
                let connections = [first(), second()];
                for (reader, writer) in &connections {
                    rustix::io::dup3(reader, &mut number, rustix::io::DupFlags::CLOEXEC).unwrap();
                    let file = File::from(number);
                    assert_waits_for_a_byte(&file, writer);
                    number = file.into();
                }
                let plain = File::open(scratch.write("plain", "text")).unwrap();
                rustix::io::dup3(plain, &mut number, rustix::io::DupFlags::CLOEXEC).unwrap();
                let mut file = File::from(number);
                assert_eq!(file.read(&mut [0; 8]).unwrap(), 4);
                number = file.into();
            }
        });
    });
}

/// In a process of its own, so that the lowest free number is the one that was just closed.
#[test]
fn a_number_that_is_closed_and_reused_is_waited_for_anew() {
    in_own_process(|| {
        runtime(2).run(|| {
            let mut numbers = Vec::new();
            for connect in CONNECTIONS.into_iter().flat_map(|connect| [connect; 3]) {
                let (reader, writer) = connect();
                assert_waits_for_a_byte(&reader, &writer);
                numbers.push(reader.into_raw_fd());
                // SAFETY: nothing owns the descriptor any more.
                unsafe { rustix::io::close(*numbers.last().unwrap()) };
            }
            assert!(numbers.windows(2).any(|pair| pair[0] == pair[1]), "no number was reused: {numbers:?}");
        });
    });
}

#[test]
fn a_mode_or_a_timeout_that_changes_between_waits_is_obeyed() {
    with_procs(2, |runtime| {
        runtime.run(|| {
            for (reader, writer) in CONNECTIONS.map(|connect| connect()) {
                assert_waits_for_a_byte(&reader, &writer);
                rustix::io::ioctl_fionbio(&reader, true).unwrap();
                assert_eq!(read_byte(&reader).unwrap_err().kind(), io::ErrorKind::WouldBlock);
                rustix::io::ioctl_fionbio(&reader, false).unwrap();
                assert_waits_for_a_byte(&reader, &writer);
            }
            let (near, far) = as_files(tcp_pair());
            assert_waits_for_a_byte(&near, &far);
            socket2::SockRef::from(&near.try_clone().unwrap()).set_read_timeout(Some(ms(5))).unwrap();
            assert_eq!(read_byte(&near).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        });
    });
}

#[test]
fn a_futex_wake_that_bypasses_libc_is_not_lost() {
    with_procs(2, |runtime| {
        let word = AtomicU32::new(0);
        let wait = || {
            while word.load(SeqCst) == 0 {
                futex(&word, libc::FUTEX_WAIT, 0, None, 0);
            }
        };
        let wake = || {
            word.store(1, SeqCst);
            raw_futex::wake(&word, raw_futex::Flags::PRIVATE, 1).unwrap();
        };
        runtime.run(|| rescued(wait, wake));
    });
}

/// After one post of each kind, the word looks like that of a condition variable which has had one notification.
#[test]
fn a_semaphores_post_that_bypasses_libc_is_not_taken_for_an_earlier_one() {
    static PERMITS: AtomicU32 = AtomicU32::new(0);
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        let acquire = || {
            while PERMITS.swap(0, SeqCst) == 0 {
                futex(&PERMITS, libc::FUTEX_WAIT, 0, None, 0);
            }
        };
        let waiters = [parked(runtime, acquire), parked(runtime, acquire)];
        PERMITS.store(1, SeqCst);
        futex(&PERMITS, libc::FUTEX_WAKE, 1, None, 0);
        eventually(|| PERMITS.load(SeqCst) == 0);
        PERMITS.store(1, SeqCst);
        raw_futex::wake(&PERMITS, raw_futex::Flags::PRIVATE, 1).unwrap();
        join_all(waiters);
    });
}

#[test]
fn a_futex_wait_that_bypasses_libc_is_woken_by_a_goroutine() {
    with_procs(2, |runtime| {
        let word = AtomicU32::new(0);
        let wait = || {
            while word.load(SeqCst) == 0 {
                _ = raw_futex::wait(&word, raw_futex::Flags::PRIVATE, 0, None);
            }
        };
        let wake = || {
            word.store(1, SeqCst);
            futex(&word, libc::FUTEX_WAKE, 1, None, 0);
        };
        rescued(wait, || runtime.run(wake));
    });
}
