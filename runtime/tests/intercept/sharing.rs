//! One lock or socket, shared by callers of every sort.

use crate::crowd::redirect;
use crate::fixtures::*;
use gmp::{Builder, Runtime, go};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

fn count_slowly(count: &Mutex<u32>, turns: u32) {
    for turn in 0..turns {
        let mut count = count.lock().unwrap();
        let before = *count;
        match turn % 8 {
            0 => thread::sleep(ms(1) / 20),
            1 => thread::yield_now(),
            _ => {}
        }
        *count = before + 1;
    }
}

#[test]
fn threads_and_two_runtimes_share_a_mutex_inside_and_outside_blocking() {
    with_each_procs(|first| {
        let (second, count) = (runtime(1), Mutex::new(0));
        let work = || count_slowly(&count, 40);
        let goroutines = || {
            gmp::scope(|scope| {
                scope.spawn(work);
                scope.spawn(work);
                scope.spawn(|| gmp::blocking(work));
                scope.spawn(|| gmp::on_os_thread(work));
                scope.spawn(|| {
                    let _locked = gmp::lock_os_thread();
                    work();
                });
            });
        };
        thread::scope(|threads| {
            threads.spawn(work);
            threads.spawn(|| second.run(goroutines));
            first.run(goroutines);
        });
        assert_eq!(count.into_inner().unwrap(), 11 * 40);
    });
}

#[test]
fn goroutines_that_are_pinned_together_share_a_mutex() {
    if lacks_parking() {
        return;
    }
    with_each_procs(|runtime| {
        let count = Arc::new(Mutex::new(0));
        join_all((0..8).map(|_| {
            let count = count.clone();
            let work = move || {
                let home = os_thread();
                count_slowly(&count, 40);
                assert_eq!(os_thread(), home);
            };
            Builder::new().pin_to(0).spawn_on(runtime, work).unwrap()
        }));
        assert_eq!(*count.lock().unwrap(), 8 * 40);
    });
}

/// The first waiter cannot run until the second, which keeps their thread, has had the lock.
#[test]
fn a_wake_up_does_not_go_only_to_a_goroutine_whose_thread_waits_too() {
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        let (lock, (report, reported)) = (Arc::new(Mutex::new(())), mpsc::channel());
        let (held, first_lock, second_lock) = (lock.lock().unwrap(), lock.clone(), lock.clone());
        let first = Builder::new().pin_to(0).spawn_on(runtime, move || drop(first_lock.lock())).unwrap();
        await_parked(first.goroutine());
        let keep_the_thread = move || {
            report.send(os_thread()).unwrap();
            gmp::on_os_thread(|| drop(second_lock.lock()));
        };
        let second = Builder::new().pin_to(0).spawn_on(runtime, keep_the_thread).unwrap();
        let home = reported.recv().unwrap();
        eventually(|| is_asleep(home));
        drop(held);
        join_all([first, second]);
    });
}

/// Runs `first` pinned, and as soon as it lets go of its thread, `second` there too.
fn pin_in_turn(runtime: &Runtime, first: impl FnOnce() + Send + 'static, second: impl FnOnce() + Send + 'static) {
    let both = move || {
        let second = Builder::new().pin_to(0).spawn(second).unwrap();
        first();
        second.join().unwrap();
    };
    Builder::new().pin_to(0).spawn_on(runtime, both).unwrap().join().unwrap();
}

#[test]
fn a_pinned_goroutine_is_not_preempted_under_a_lock_that_the_next_waits_for_as_a_thread() {
    static LOCK: Mutex<()> = Mutex::new(());
    if lacks_parking() {
        return;
    }
    with_procs(1, |runtime| {
        let use_descriptors = || {
            let (mut file, (mut near, far)) = (File::create("/dev/null").unwrap(), UnixStream::pair().unwrap());
            let _held = LOCK.lock();
            gmp::on_os_thread(linger);
            file.write_all(b"x").unwrap();
            near.write_all(b"x").unwrap();
            read_byte(&far).unwrap();
            read_byte(File::open("/dev/zero").unwrap()).unwrap();
        };
        pin_in_turn(runtime, use_descriptors, || gmp::on_os_thread(|| drop(LOCK.lock())));
    });
}

#[test]
fn a_pinned_goroutine_in_a_blocking_call_lets_the_holder_of_its_lock_run() {
    static LOCK: Mutex<()> = Mutex::new(());
    if lacks_parking() {
        return;
    }
    with_procs(1, |runtime| {
        let hold = || {
            let _held = LOCK.lock();
            linger();
        };
        pin_in_turn(runtime, hold, || gmp::blocking(|| drop(LOCK.lock())));
    });
}

#[test]
fn a_pinned_goroutine_finishes_printing_to_a_full_pipe_before_the_next_prints_as_a_thread() {
    const LENGTH: usize = 1 << 20;
    if lacks_parking() {
        return;
    }
    in_own_process(|| {
        let (runtime, (mut reader, writer)) = (runtime(1), io::pipe().unwrap());
        let print = || io::stdout().write_all(&vec![b'\n'; LENGTH]).unwrap();
        let reader = thread::spawn(move || {
            linger();
            reader.read_exact(&mut vec![0; 2 * LENGTH]).unwrap();
        });
        redirect(io::stdout(), writer, || pin_in_turn(&runtime, print, move || gmp::on_os_thread(print)));
        reader.join().unwrap();
    });
}

/// Everyone else who logs would wait for the writer's next turn, however low its priority.
#[test]
fn a_goroutine_is_not_preempted_in_a_write_to_a_log() {
    if lacks_parking() {
        return;
    }
    in_own_process(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (mut file, (_reader, writer)) = (File::create("/dev/null").unwrap(), io::pipe().unwrap());
        let log = || {
            let other = gmp::spawn(|| ());
            for _ in 0..5 {
                gmp::on_os_thread(linger);
                file.write_all(b"x\n").unwrap();
                io::stdout().write_all(b"x\n").unwrap();
            }
            other.is_finished()
        };
        assert!(!redirect(io::stdout(), writer, || runtime.run(log)));
    });
}

#[test]
fn one_thread_is_enough_for_goroutines_that_wait_for_each_other() {
    if lacks_parking() {
        return;
    }
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        runtime.run(|| {
            let (first, mut last) = mpsc::sync_channel(0);
            for _ in 0..50 {
                let (sender, next) = mpsc::sync_channel(0);
                let receiver = std::mem::replace(&mut last, next);
                go!(move || receiver.iter().try_for_each(|value: u32| sender.send(value + 1)));
            }
            go!(move || (0..20).try_for_each(|value| first.send(value)));
            assert!(last.iter().eq(50..70));
        });
    });
}

#[test]
fn a_yield_of_the_thread_lets_a_goroutine_that_is_pinned_beside_it_run() {
    if lacks_parking() {
        return;
    }
    with_procs(1, |runtime| {
        let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        join_all([0, 1].map(|own| {
            let flags = flags.clone();
            let meet = move || {
                flags[own].store(true, SeqCst);
                while !flags[1 - own].load(SeqCst) {
                    thread::yield_now();
                }
            };
            Builder::new().pin_to(0).spawn_on(runtime, meet).unwrap()
        }));
    });
}

#[test]
fn one_socket_is_read_and_written_at_once_from_two_runtimes() {
    const LENGTH: usize = 2 << 20;
    with_each_procs(|first| {
        let (second, (near, far)) = (runtime(1), UnixStream::pair().unwrap());
        let sent = vec![7; LENGTH];
        let write = |mut end: &UnixStream| end.write_all(&sent).unwrap();
        let read = |mut end: &UnixStream| {
            let mut received = vec![0; LENGTH];
            end.read_exact(&mut received).unwrap();
            assert!(received == sent);
        };
        thread::scope(|threads| {
            threads.spawn(|| first.run(|| write(&near)));
            threads.spawn(|| first.run(|| read(&near)));
            threads.spawn(|| first.run(|| write(&far)));
            second.run(|| read(&far));
        });
    });
}

#[test]
fn a_gmp_stream_can_also_be_polled_through_libc() {
    with_procs(2, |runtime| {
        let (near, mut far) = tcp_pair();
        let ours = gmp::net::TcpStream::from(near);
        runtime.run(|| {
            for _ in 0..3 {
                rescued(|| read_byte(&ours), || far.write_all(b"x").unwrap()).unwrap();
                let mut entry = libc::pollfd { fd: ours.as_raw_fd(), events: libc::POLLIN, revents: 0 };
                // SAFETY: the pointer is to one entry.
                let poll = || unsafe { libc::poll(&mut entry, 1, -1) };
                assert_eq!(rescued(poll, || far.write_all(b"y").unwrap()), 1);
                assert_eq!(read_byte(&ours).unwrap(), b'y');
            }
        });
    });
}
