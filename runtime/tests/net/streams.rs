//! After a short read, the next waits before it tries. These are the ways in which that could miss something.

use crate::fixtures::*;
use gmp::net::{Shutdown, TcpStream};
use socket2::SockRef;
use std::io::{self, ErrorKind, Read, Write};

/// Runs `test` on a stream that has never waited, and on one that has. In `test`, `settle` lets the poller take the
/// events so far, so that none is left to wake a read that should not have waited.
fn with_fresh_and_polled_streams(test: fn(TcpStream, TcpStream)) {
    for has_waited in [false, true] {
        with_procs(1, move |runtime| {
            runtime.run(|| {
                let (near, far) = tcp_pair();
                far.set_nodelay(true).unwrap();
                if has_waited {
                    near.set_read_timeout(Some(ms(1))).unwrap();
                    assert_fails(read_byte(&near), ErrorKind::WouldBlock);
                    near.set_read_timeout(None).unwrap();
                }
                test(near, far);
            })
        });
    }
}

fn settle() {
    gmp::sleep(ms(20));
}

fn read_some(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut buffer = [0; 64];
    stream.read(&mut buffer).map(|length| buffer[..length].to_vec())
}

#[test]
fn the_end_that_came_with_the_data_is_seen() {
    with_fresh_and_polled_streams(|near, mut far| {
        far.write_all(b"last").and(far.shutdown(Shutdown::Write)).unwrap();
        settle();
        assert_eq!(read_some(&near).unwrap(), b"last");
        assert_eq!([read_some(&near).unwrap(), read_some(&near).unwrap()], [b""; 2]);
    });
}

#[test]
fn the_reset_that_came_with_the_data_is_seen() {
    with_fresh_and_polled_streams(|near, mut far| {
        far.write_all(b"last").unwrap();
        reset(far);
        settle();
        assert_eq!(read_some(&near).unwrap(), b"last");
        assert_fails(read_some(&near), ErrorKind::ConnectionReset);
    });
}

#[test]
fn data_behind_an_urgent_byte_is_seen() {
    with_fresh_and_polled_streams(|near, mut far| {
        far.write_all(b"before").unwrap();
        SockRef::from(&far).send_out_of_band(b"!").unwrap();
        far.write_all(b"after").unwrap();
        settle();
        assert_eq!(read_some(&near).unwrap(), b"before");
        assert_eq!(read_some(&near).unwrap(), b"after");
    });
}

#[test]
fn a_nonblocking_read_sees_what_the_poller_has_not() {
    with_fresh_and_polled_streams(|near, mut far| {
        near.set_nonblocking(true).unwrap();
        for message in [b"one", b"two"] {
            far.write_all(message).unwrap();
            await_event(&near, libc::POLLIN);
            assert_eq!(read_some(&near).unwrap(), message);
        }
    });
}

#[test]
fn pieces_of_any_size_arrive_in_order() {
    run_on_each_procs(|| {
        let (mut near, mut far) = tcp_pair();
        let (sent, mut received, mut buffer) = (noise(1 << 20), Vec::new(), [0; 1000]);
        let mut rest = &sent[..];
        far.set_nodelay(true).unwrap();
        gmp::scope(|scope| {
            scope.spawn(|| {
                while !rest.is_empty() {
                    rest = &rest[far.write(&rest[..rest.len().min(fastrand::usize(1..1000))]).unwrap()..];
                    fastrand::bool().then(gmp::yield_now);
                }
            });
            while received.len() < sent.len() {
                let length = near.read(&mut buffer[..fastrand::usize(1..1000)]).unwrap();
                received.extend_from_slice(&buffer[..length]);
            }
        });
        assert!(sent == received);
    });
}

#[test]
fn data_behind_an_urgent_byte_that_was_taken_is_seen() {
    with_fresh_and_polled_streams(|near, mut far| {
        far.write_all(b"before").unwrap();
        SockRef::from(&far).send_out_of_band(b"!").unwrap();
        far.write_all(b"after").unwrap();
        await_event(&near, libc::POLLPRI);
        SockRef::from(&near).recv_out_of_band(&mut [std::mem::MaybeUninit::new(0)]).unwrap();
        settle();
        assert_eq!(read_some(&near).unwrap(), b"before");
        assert_eq!(read_some(&near).unwrap(), b"after");
    });
}

/// As with kernel TLS and SCTP, each read stops at the end of a record.
#[test]
fn each_record_of_a_converted_descriptor_is_seen() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let (near, far) = socket2::Socket::pair(socket2::Domain::UNIX, socket2::Type::SEQPACKET, None).unwrap();
            let near = TcpStream::from(std::os::fd::OwnedFd::from(near));
            near.set_read_timeout(Some(ms(1))).unwrap();
            assert_fails(read_byte(&near), ErrorKind::WouldBlock);
            near.set_read_timeout(None).unwrap();
            far.send(b"one").and(far.send(b"two")).unwrap();
            settle();
            assert_eq!([read_some(&near).unwrap(), read_some(&near).unwrap()], [b"one", b"two"]);
        })
    });
}
