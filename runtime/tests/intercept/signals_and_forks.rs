//! Where a goroutine's code runs but must not park: a signal handler, a loader's callback and the child of a `fork`.

use crate::fixtures::*;
use gmp::go;
use libc::{c_int, c_void};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::{mem, thread};

/// Calls `test` in a goroutine, beside others that would take its thread if it parked.
fn beside_busy_goroutines(test: impl FnOnce() + Send) {
    let (runtime, is_over) = (runtime(2), Arc::new(AtomicBool::new(false)));
    let busy = Vec::from_iter((0..4).map(|_| {
        let is_over = is_over.clone();
        runtime.spawn(move || {
            while !is_over.load(SeqCst) {
                let (sender, receiver) = mpsc::sync_channel(0);
                go!(move || sender.send(()));
                receiver.recv().unwrap();
                thread::sleep(ms(1) / 20);
            }
        })
    }));
    runtime.run(test);
    is_over.store(true, SeqCst);
    join_all(busy);
}

/// Waits in several ways, and tells whether it is still on its thread after each.
fn waits_keep_the_thread() -> bool {
    let (home, word) = (os_thread(), AtomicU32::new(0));
    (0..10).all(|_| {
        thread::sleep(ms(1) / 5);
        thread::yield_now();
        futex(&word, libc::FUTEX_WAIT, 0, Some(timespec(ms(1) / 5)), 0);
        os_thread() == home
    })
}

#[test]
fn a_signal_handler_that_waits_keeps_its_thread() {
    static STAYS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handle(_: c_int) {
        STAYS.fetch_add(waits_keep_the_thread().into(), SeqCst);
    }
    in_own_process(|| {
        beside_busy_goroutines(|| {
            for flags in [0, libc::SA_ONSTACK, libc::SA_NODEFER] {
                // SAFETY: the handler makes only system calls, and the signal goes to the caller's own thread.
                unsafe {
                    let sa_sigaction = handle as *const () as usize;
                    let action = libc::sigaction { sa_sigaction, sa_flags: flags, ..mem::zeroed() };
                    assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
                    assert_eq!(libc::raise(libc::SIGUSR1), 0);
                }
            }
        });
        assert_eq!(STAYS.load(SeqCst), 3);
    });
}

#[test]
#[cfg_attr(target_env = "musl", ignore = "a static musl takes no lock there")]
fn a_loaders_callback_that_waits_keeps_its_thread() {
    unsafe extern "C" fn visit(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        if waits_keep_the_thread() { 1 } else { 2 }
    }
    in_own_process(|| {
        // SAFETY: the callback uses none of its arguments.
        beside_busy_goroutines(|| assert_eq!(unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) }, 1));
    });
}

#[test]
fn the_child_of_a_fork_waits_in_the_kernel() {
    fn child(mut link: &UnixStream) -> io::Result<bool> {
        // A wake-up must not find the parent's waiters, or a lock that one of the parent's threads held.
        let words = [const { AtomicU32::new(0) }; 1024];
        let wakes_nobody = words.iter().all(|word| futex(word, libc::FUTEX_WAKE, 1, None, 0) == ok(0));
        link.write_all(&[1])?;
        Ok(wakes_nobody && waits_keep_the_thread() && read_byte(link)? == 2)
    }
    in_own_process(|| {
        beside_busy_goroutines(|| {
            for _ in 0..5 {
                let (mut near, far) = UnixStream::pair().unwrap();
                let mut status = -1;
                // SAFETY: the child ends without returning, and the only pointer is to `status`.
                unsafe {
                    let id = libc::fork();
                    if id == 0 {
                        libc::alarm(HANG.as_secs() as u32 / 2);
                        libc::_exit(if child(&far).unwrap_or(false) { 0 } else { 1 });
                    }
                    drop(far);
                    assert_eq!(read_byte(&near).unwrap(), 1);
                    near.write_all(&[2]).unwrap();
                    assert_eq!(libc::waitpid(id, &mut status, 0), id);
                }
                assert_eq!(status, 0);
            }
        });
    });
}
