//! Signals, many and at any moment. The tests of sockets have those that interrupt a read.

use crate::faults::{storm_while, thread_ids};
use crate::support::*;
use gmp::sync::{Condvar, Mutex};
use gmp::{Backend, chan, go};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{mem, ptr, thread};

fn in_a_storm(test: impl FnOnce() + Send + 'static) {
    let test = thread::spawn(test);
    storm_while(|| !test.is_finished());
    test.join().unwrap();
}

#[test]
fn a_storm_neither_shortens_nor_ends_a_timed_wait() {
    const WAITS: [fn(); 5] = [
        || gmp::sleep(ms(20)),
        || assert!(!gmp::park_timeout(ms(20))),
        || assert!(chan::never::<()>().recv_timeout(ms(20)).is_err()),
        || assert!(Condvar::new().wait_for(&mut Mutex::new(()).lock(), ms(20)).timed_out()),
        || _ = gmp::block_on(chan::after(ms(20)).recv_async()),
    ];
    let check = || {
        for wait in WAITS {
            let start = Instant::now();
            wait();
            assert!(start.elapsed() >= ms(20));
        }
    };
    in_own_process(|| in_a_storm(move || (check(), gmp::run(check), gmp::run(|| gmp::on_os_thread(check))).0));
}

#[test]
fn the_first_runtime_passes_its_self_test_in_a_storm() {
    let child = child(|| in_a_storm(|| println!("{:?}", runtime(2).backend())));
    let backend = if has_fibers() { Backend::Fibers } else { Backend::Threads };
    for _ in 0..10 {
        assert_contains(&child.run().assert_success().stdout, &format!("{backend:?}"));
    }
}

/// As a profiler's does, the handler may land in the middle of a switch.
#[test]
fn a_handler_can_use_thread_locals_wherever_it_lands() {
    thread_local!(static HITS: Cell<usize> = const { Cell::new(0) });
    thread_local!(static OWN: Cell<u64> = const { Cell::new(0) });
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        HITS.set(HITS.get() + 1);
        HANDLED.fetch_add(1, Relaxed);
    }
    in_own_process(|| {
        let runtime = runtime(2);
        for flags in [0, libc::SA_ONSTACK] {
            // SAFETY: the handler only counts.
            unsafe {
                let action =
                    libc::sigaction { sa_sigaction: count as *const () as _, sa_flags: flags, ..mem::zeroed() };
                assert_eq!(libc::sigaction(libc::SIGUSR2, &action, ptr::null_mut()), 0);
            }
            HANDLED.store(0, Relaxed);
            let switch = || {
                OWN.set(gmp::current().id());
                while HANDLED.load(Relaxed) < 1000 {
                    go!(gmp::yield_now()).join().unwrap();
                    assert_eq!(OWN.get(), gmp::current().id());
                }
            };
            let all = Vec::from_iter((0..8).map(|_| runtime.spawn(switch)));
            while !all.iter().all(|handle| handle.is_finished()) {
                // SAFETY: the call takes no pointer, and reaches only this process.
                let signal = |id: i32| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, libc::SIGUSR2) };
                thread_ids().for_each(|id| _ = signal(id));
                thread::sleep(ms(1) / 20);
            }
            join_all(all);
        }
    });
}

/// What `sigwait` and `signalfd` depend on.
#[test]
fn a_signal_that_was_blocked_before_the_runtime_started_is_blocked_in_every_goroutine() {
    /// Blocks these signals too, and tells whether `SIGTERM` was blocked.
    fn block(signals: &[i32]) -> bool {
        // SAFETY: the sets are locals.
        unsafe {
            let (mut more, mut before) = mem::zeroed();
            signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut more, signal));
            assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, &more, &mut before), 0);
            libc::sigismember(&before, libc::SIGTERM) == 1
        }
    }
    in_own_process(|| {
        assert!(!block(&[libc::SIGTERM]));
        // Each needs a thread of its own.
        let together = Arc::new(ThreadBarrier::new(8));
        let all = (0..8).map(|_| together.clone()).map(|together| go!(together.wait(); block(&[])));
        assert_eq!(join_all(all), [true; 8]);
    });
}
