//! `readable` and `writable`.

use crate::callers::is_deadlock;
use crate::fixtures::*;
use gmp::chan::{self, RecvError, Select};
use gmp::net::{Pollable, TcpStream, UdpSocket, UnixStream};
use gmp::select;
use std::io::{self, Read, Write};
use std::task::{Context, Waker};

#[test]
fn the_arm_is_ready_exactly_while_a_read_would_not_wait() {
    in_goroutine(|| {
        let (mut stream, mut peer) = UnixStream::pair().unwrap();
        let readable = stream.readable();
        for _ in 0..3 {
            assert!(readable.try_recv().unwrap_err().is_empty());
            peer.write_all(b"ab").unwrap();
            for _ in 0..2 {
                assert_eq!((readable.try_recv(), stream.readable().len()), (Ok(()), 1));
                read_byte(&mut stream).unwrap();
            }
        }
        drop(peer);
        assert_eq!((readable.recv(), stream.read(&mut [0]).unwrap()), (Ok(()), 0));
    });
}

#[test]
fn one_loop_serves_a_socket_and_a_channel_and_never_wakes_in_vain() {
    in_each_mix(|mix| {
        let ((stream, peer), (tx, rx)) = (tcp_pair(), chan::bounded(0));
        stream.set_nonblocking(true).unwrap();
        stream.set_nodelay(true).unwrap();
        mix.run(2, |index| {
            for number in 0..=255 {
                if index == 0 {
                    select! {
                        recv(stream.readable()) -> _ => assert_eq!(read_byte(&stream).unwrap(), number),
                        recv(rx) -> message => assert_eq!(message, Ok(number)),
                    }
                    (&stream).write_all(&[number]).unwrap();
                } else {
                    if number % 3 == 0 {
                        tx.send(number).unwrap()
                    } else {
                        (&peer).write_all(&[number]).unwrap()
                    }
                    assert_eq!(read_byte(&peer).unwrap(), number);
                }
            }
        });
    });
}

#[test]
fn an_event_wakes_every_kind_of_waiter() {
    in_goroutine(|| {
        let (stream, mut peer) = tcp_pair();
        let waits: [fn(chan::Receiver<()>); 4] = [
            |readable| readable.recv().unwrap(),
            |readable| gmp::block_on(readable.recv_async()).unwrap(),
            |readable| {
                let mut select = Select::new();
                select.recv(&readable);
                select.ready();
            },
            // A select that faces a future waits through a proxy.
            |readable| {
                let (tx, rx) = chan::bounded(0);
                let mut send = Box::pin(tx.send_async(()));
                assert!(send.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
                select! {
                    recv(readable) -> _ => {}
                    recv(rx) -> _ => unreachable!(),
                }
            },
        ];
        for _ in 0..20 {
            let waiters = waits.iter().chain(&waits).map(|&wait| (wait, stream.readable()));
            let waiters = Vec::from_iter(waiters.map(|(wait, readable)| waiting(move || wait(readable))));
            peer.write_all(b"!").unwrap();
            join_all(waiters);
            read_byte(&stream).unwrap();
        }
    });
}

#[test]
fn listeners_datagrams_pipes_and_files_have_the_arms_too() {
    in_goroutine(|| {
        let ((listener, address), udp) = (listen(), UdpSocket::bind(ANY_PORT).unwrap());
        let (reader, mut writer) = io::pipe().unwrap();
        let reader = Pollable::new(reader).unwrap();
        let arms = [listener.readable(), udp.readable(), reader.readable()];
        let waiters = arms.map(|readable| waiting(move || readable.recv()));
        let _client = TcpStream::connect(address).unwrap();
        udp.send_to(b"!", udp.local_addr().unwrap()).unwrap();
        writer.write_all(b"!").unwrap();
        assert_eq!(join_all(waiters), [Ok(()); 3]);
        let file = Pollable::new(std::fs::File::open(std::env::current_exe().unwrap()).unwrap()).unwrap();
        select!(recv(file.readable()) -> _ => assert!(read_byte(&file).is_ok()));
    });
}

#[test]
fn a_full_socket_is_writable_once_its_peer_has_read() {
    in_goroutine(|| {
        let (mut stream, mut peer) = UnixStream::pair().unwrap();
        stream.set_nonblocking(true).unwrap();
        let queued: usize = std::iter::from_fn(|| stream.write(&[0; 4096]).ok()).sum();
        let writable = stream.writable();
        let waiter = waiting(move || writable.recv());
        peer.read_exact(&mut vec![0; queued]).unwrap();
        assert_eq!((waiter.join().unwrap(), stream.write(b"!").unwrap()), (Ok(()), 1));
    });
}

#[test]
fn dropping_the_socket_disconnects_the_arm() {
    in_goroutine(|| {
        let (stream, _peer) = UnixStream::pair().unwrap();
        let [first, second, third, writable] =
            [stream.readable(), stream.readable(), stream.readable(), stream.writable()];
        kill_and_join(waiting(move || third.recv()));
        let waiters = [waiting(move || first.recv()), waiting(move || gmp::block_on(second.recv_async()))];
        drop(stream);
        // This pair may get the same descriptor.
        let _next = UnixStream::pair().unwrap();
        assert_eq!((join_all(waiters), writable.recv()), (vec![Err(RecvError); 2], Err(RecvError)));
    });
}

#[test]
fn only_a_wait_for_the_arm_keeps_a_deadlock_from_being_reported() {
    watchdog(|| {
        let (stream, peer) = UnixStream::pair().unwrap();
        let writer = gmp::time::after_func(ms(100), move || drop(peer));
        assert!(!is_deadlock(|| stream.readable().recv().unwrap()) && !writer.stop());
        let (stream, _peer) = UnixStream::pair().unwrap();
        assert!(is_deadlock(|| {
            let readable = stream.readable();
            assert!(readable.recv_timeout(ms(1)).is_err());
            gmp::park();
        }));
    });
}

#[test]
fn a_simulation_refuses_the_arm_of_a_real_socket() {
    watchdog(|| {
        let (stream, _peer) = UnixStream::pair().unwrap();
        let readable = stream.readable();
        assert_contains(gmp::sim::explore(1, move || _ = readable.recv()).unwrap_err(), "socket");
        assert_contains(gmp::sim::explore(1, move || _ = stream.readable().recv()).unwrap_err(), "socket");
    });
}
