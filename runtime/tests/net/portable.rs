//! What must hold on every system, Windows too, whose poller has to be asked for each event.

use crate::callers::{in_goroutine, kill_and_join, waiting};
use crate::support::*;
use gmp::net::{Shutdown, TcpListener, TcpStream, UdpSocket, with_context};
use gmp::{Context, go, select};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::sync::Arc;

const ANY_PORT: &str = "127.0.0.1:0";

fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

fn read_byte(mut stream: &TcpStream) -> io::Result<u8> {
    let mut byte = [0];
    stream.read_exact(&mut byte).map(|()| byte[0])
}

fn flood(mut stream: &TcpStream) -> io::Result<()> {
    loop {
        stream.write_all(&[0; 1 << 16])?;
    }
}

/// Runs `test` in a goroutine, and on a plain thread.
fn anywhere(test: fn()) {
    in_goroutine(test);
    watchdog(test);
}

#[test]
fn many_clients_exchange_messages_with_several_acceptors() {
    with_procs(2, |runtime| {
        let listener = Arc::new(TcpListener::bind(ANY_PORT).unwrap());
        let address = listener.local_addr().unwrap();
        let acceptors = [(); 4].map(|()| listener.clone()).map(|listener| {
            runtime.spawn(move || {
                for stream in listener.incoming().take(8).map(Result::unwrap) {
                    go!(move || io::copy(&mut &stream, &mut &stream).unwrap());
                }
            })
        });
        join_all((0..32).map(|client| {
            runtime.spawn(move || {
                let mut stream = TcpStream::connect(address).unwrap();
                for round in 0..50 {
                    stream.write_all(&[client + round]).unwrap();
                    assert_eq!(read_byte(&stream).unwrap(), client + round);
                }
            })
        }));
        join_all(acceptors);
    });
}

#[test]
fn one_stream_is_read_and_written_at_once_past_its_buffers() {
    anywhere(|| {
        let (near, far) = pair();
        let sent = Vec::from_iter((0..4u32 << 20).map(|index| (index % 251) as u8));
        let mut received = Vec::new();
        go!(move || io::copy(&mut &far, &mut &far).unwrap());
        gmp::scope(|scope| {
            scope.spawn(|| (&near).write_all(&sent).and(near.shutdown(Shutdown::Write)).unwrap());
            (&near).read_to_end(&mut received).unwrap();
        });
        assert!(sent == received);
    });
}

#[test]
fn vectored_calls_and_peek_see_the_same_bytes() {
    anywhere(|| {
        let (mut near, mut far) = pair();
        go!(move || (gmp::sleep(ms(20)), near.write_vectored(&[b"ab", b"cd"].map(|it| IoSlice::new(it)))));
        let (mut first, mut second) = ([0; 1], [0; 8]);
        assert_eq!(far.peek(&mut second).unwrap(), 4);
        assert_eq!(far.read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]).unwrap(), 4);
        assert_eq!((&first, &second[..3], far.read(&mut [0]).unwrap()), (b"a", &b"bcd"[..], 0));
    });
}

#[test]
fn a_port_that_is_closed_refuses_and_one_that_is_open_cannot_be_taken() {
    anywhere(|| {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        assert_eq!(TcpListener::bind(listener.local_addr().unwrap()).unwrap_err().kind(), ErrorKind::AddrInUse);
        let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        closed.bind(&ANY_PORT.parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
        let address = closed.local_addr().unwrap().as_socket().unwrap();
        assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_timeout_and_a_context_end_a_wait_and_leave_the_stream_usable() {
    anywhere(|| {
        let (near, mut far) = pair();
        let (context, _cancel) = Context::background().with_timeout(ms(20));
        assert_eq!(with_context(&context, || read_byte(&near)).unwrap_err().kind(), ErrorKind::TimedOut);
        near.set_read_timeout(Some(ms(20))).and(near.set_write_timeout(Some(ms(20)))).unwrap();
        assert_eq!(read_byte(&near).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(flood(&near).unwrap_err().kind(), ErrorKind::WouldBlock);
        near.set_read_timeout(None).and(far.write_all(&[7])).unwrap();
        assert_eq!(read_byte(&near).unwrap(), 7);
    });
}

#[test]
fn a_kill_ends_each_kind_of_wait() {
    let waits: [fn() -> io::Result<()>; 3] = [
        || TcpListener::bind(ANY_PORT)?.accept().map(drop),
        || read_byte(&pair().0).map(drop),
        || UdpSocket::bind(ANY_PORT)?.recv(&mut [0]).map(drop),
    ];
    in_goroutine(move || waits.into_iter().for_each(|wait| kill_and_join(waiting(wait))));
}

#[test]
fn a_kept_receiver_is_ready_for_each_message_and_not_between_them() {
    anywhere(|| {
        let (near, mut far) = pair();
        let readable = near.readable();
        for byte in 0..10 {
            assert!(readable.try_recv().is_err());
            gmp::scope(|scope| {
                scope.spawn(|| (gmp::sleep(ms(2)), far.write_all(&[byte]).unwrap()));
                select! { recv(readable) -> ready => ready.unwrap() }
            });
            assert_eq!(read_byte(&near).unwrap(), byte);
        }
    });
}

#[test]
fn a_socket_waits_in_several_runtimes_and_outlives_them() {
    watchdog(|| {
        let ((near, mut far), lasting) = (pair(), runtime(1));
        let near = Arc::new(near);
        for byte in 0..5 {
            for runtime in [&lasting, &runtime(1)] {
                let near = near.clone();
                let reader = runtime.spawn(move || read_byte(&near).unwrap());
                await_state(&reader, gmp::State::Waiting);
                far.write_all(&[byte]).unwrap();
                assert_eq!(reader.join().unwrap(), byte);
            }
        }
    });
}

#[test]
fn a_clone_that_has_become_stds_leaves_the_timeout_working() {
    anywhere(|| {
        let (near, mut far) = pair();
        let mut blocking = std::net::TcpStream::from(near.try_clone().unwrap());
        near.set_read_timeout(Some(ms(20))).unwrap();
        assert_eq!(read_byte(&near).unwrap_err().kind(), ErrorKind::WouldBlock);
        go!(move || (gmp::sleep(ms(20)), far.write_all(&[1, 2])));
        assert_eq!(blocking.read(&mut [0]).unwrap(), 1);
        assert_eq!(read_byte(&near).unwrap(), 2);
    });
}

#[test]
fn datagrams_keep_their_bounds_and_senders() {
    anywhere(|| {
        let (near, far) = (UdpSocket::bind(ANY_PORT).unwrap(), UdpSocket::bind(ANY_PORT).unwrap());
        let (from, to, mut buffer) = (far.local_addr().unwrap(), near.local_addr().unwrap(), [0; 8]);
        go!(move || (1..=5).for_each(|length| {
            gmp::sleep(ms(2));
            far.send_to(&[0; 5][..length], to).unwrap();
        }));
        for length in 1..=5 {
            assert_eq!(near.peek_from(&mut buffer).unwrap(), (length, from));
            assert_eq!(near.recv_from(&mut buffer).unwrap(), (length, from));
        }
    });
}
