//! Resets, signals, shortages and stalled peers: no spinning, and no leak.

use crate::fixtures::*;
use gmp::go;
use gmp::net::{Pollable, Shutdown, TcpListener, TcpStream, UdpSocket, UnixStream};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn a_new_connection_never_sees_the_events_of_one_whose_descriptor_it_reuses() {
    for procs in [1, 2, 8] {
        with_procs(procs, |runtime| {
            let churn = || {
                let (listener, address) = listen();
                for round in 0..100 {
                    let (near, mut far) = (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0);
                    near.set_read_timeout(Some(crate::callers::moment())).unwrap();
                    assert_fails(read_byte(&near), ErrorKind::WouldBlock);
                    near.set_read_timeout(None).unwrap();
                    let reader = go!(move || (read_byte(&near).unwrap(), near));
                    gmp::yield_now();
                    far.write_all(&[round]).unwrap();
                    let (byte, near) = reader.join().unwrap();
                    assert_eq!(byte, round);
                    // Its events are under way as its descriptor is freed.
                    far.write_all(b"stale").unwrap();
                    if round % 2 == 0 {
                        reset(far)
                    } else {
                        drop(far)
                    }
                    drop(near);
                }
            };
            join_all((0..16).map(|_| runtime.spawn(churn)));
        });
    }
}

#[test]
fn a_writer_rests_while_a_half_closed_peer_does_not_read() {
    in_own_process(|| {
        in_each_mix(|mix| {
            let ((near, far), sent) = (tcp_pair(), noise(16 << 20));
            far.shutdown(Shutdown::Write).unwrap();
            mix.run(2, |party| {
                if party == 0 {
                    assert_eq!((&near).read(&mut [0]).unwrap(), 0);
                    (&near).write_all(&sent).and(near.shutdown(Shutdown::Write)).unwrap();
                } else {
                    assert_rests(0);
                    let mut received = Vec::new();
                    (&far).read_to_end(&mut received).unwrap();
                    assert!(received == sent);
                }
            });
        })
    });
}

#[test]
fn no_wait_spins() {
    in_own_process(|| {
        let goroutines = ENDLESS_WAITS.map(waiting);
        let threads = ENDLESS_WAITS.map(std::thread::spawn);
        assert_rests(0);
        assert!(!goroutines.iter().any(|it| it.is_finished()) && !threads.iter().any(|it| it.is_finished()));
    });
}

#[test]
fn a_shortage_of_descriptors_fails_the_constructors_and_loses_no_connection() {
    in_own_process(|| {
        in_goroutine(|| {
            let (listener, address) = listen();
            let (mut client, pipe) = (TcpStream::connect(address).unwrap(), io::pipe().unwrap());
            limit_descriptors(0, 64);
            let mut hoard = Vec::from_iter(std::iter::from_fn(|| pipe.0.try_clone().ok()));
            let results = [
                listener.accept().map(drop),
                listener.try_clone().map(drop),
                TcpStream::connect(address).map(drop),
                TcpListener::bind(ANY_PORT).map(drop),
                UdpSocket::bind(ANY_PORT).map(drop),
                UnixStream::pair().map(drop),
                Pollable::new(&pipe.0).map(drop),
            ];
            assert_eq!(results.map(|result| result.unwrap_err().raw_os_error()), [Some(libc::EMFILE); 7]);

            // One is enough: waiting takes none.
            hoard.pop();
            let (server, _) = listener.accept().unwrap();
            let reader = waiting(move || read_byte(server));
            client.write_all(&[7]).unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), 7);
        })
    });
}

#[test]
fn signals_interrupt_no_call_and_stretch_no_timeout() {
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        HANDLED.fetch_add(1, Relaxed);
    }
    fn signal_own_threads() {
        for thread in std::fs::read_dir("/proc/self/task").unwrap().flatten() {
            let thread: i32 = thread.file_name().to_str().unwrap().parse().unwrap();
            // SAFETY: the call takes no pointer, and reaches only this process.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGUSR1) };
        }
    }
    in_own_process(|| {
        // SAFETY: the handler only counts. Without `SA_RESTART`, it interrupts every call.
        unsafe {
            let action = libc::sigaction { sa_sigaction: count as *const () as usize, ..std::mem::zeroed() };
            assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
        }
        let goroutines = ENDLESS_WAITS.map(waiting);
        let threads = ENDLESS_WAITS.map(std::thread::spawn);
        std::thread::spawn(|| std::iter::repeat_with(signal_own_threads).for_each(|()| std::thread::sleep(ms(1))));
        in_each_mix(|mix| {
            let (listener, address) = listen();
            mix.run(2, |party| {
                let mut stream =
                    if party == 0 { listener.accept().unwrap().0 } else { TcpStream::connect(address).unwrap() };
                if party == 0 {
                    return echo(stream);
                }
                stream.set_read_timeout(Some(ms(50))).unwrap();
                assert_times_out(ms(50), ErrorKind::WouldBlock, || stream.read(&mut [0]));
                stream.set_read_timeout(None).unwrap();
                for _ in 0..200 {
                    assert_eq!((stream.write(&[7]).unwrap(), stream.read(&mut [0; 8]).unwrap()), (1, 1));
                }
            });
        });
        assert!(HANDLED.load(Relaxed) > 0);
        assert!(!goroutines.iter().any(|it| it.is_finished()) && !threads.iter().any(|it| it.is_finished()));
    });
}

#[test]
fn sockets_and_their_waits_leave_no_descriptor_and_no_memory_behind() {
    /// What malloc has handed out from its one arena.
    fn allocated() -> usize {
        // SAFETY: the call takes no pointer.
        unsafe { libc::mallinfo() }.uordblks as usize
    }
    let child = child(|| {
        let home = runtime(1);
        let (lasting, _peer) = tcp_pair();
        lasting.set_read_timeout(Some(std::time::Duration::from_micros(1))).unwrap();
        let (context, _cancel) = gmp::Context::background().with_cancel();
        let time_out = || assert_fails(gmp::net::with_context(&context, || read_byte(&lasting)), ErrorKind::WouldBlock);
        let cycle = || {
            home.run(|| {
                ENDLESS_WAITS.into_iter().for_each(|wait| kill_and_join(waiting(wait)));
                for _ in 0..50 {
                    let (near, far) = UnixStream::pair().unwrap();
                    near.set_read_timeout(Some(HOUR)).unwrap();
                    let reader = go!(read_byte(near));
                    time_out();
                    drop(far);
                    assert_fails(reader.join().unwrap(), ErrorKind::UnexpectedEof);
                    assert_fails(TcpStream::connect(refusing_port().1), ErrorKind::ConnectionRefused);
                }
            });
            runtime(1).run(time_out);
        };
        (0..10).for_each(|_| cycle());
        let (open, bytes) = (descriptors("self"), allocated());
        (0..100).for_each(|_| cycle());
        // A runtime's last thread may still be leaving.
        eventually(|| descriptors("self") <= open && allocated() < bytes + 40_000);
    });
    child.run_with(&[("MALLOC_ARENA_MAX", "1")]).assert_success();
}
