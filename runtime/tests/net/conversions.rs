//! To and from std's types.

use crate::fixtures::*;
use gmp::net::{TcpListener, TcpStream};
use socket2::SockRef;
use std::io::{ErrorKind::WouldBlock, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

#[test]
fn a_socket_given_to_std_blocks_and_has_its_timeouts() {
    in_goroutine(|| {
        let (near, mut far) = tcp_pair();
        near.set_read_timeout(Some(Duration::from_nanos(1))).and(near.set_write_timeout(Some(HOUR))).unwrap();
        assert_fails(read_byte(&near), WouldBlock);
        let near = std::net::TcpStream::from(near);
        assert!(!SockRef::from(&near).nonblocking().unwrap());
        assert_eq!(near.write_timeout().unwrap(), Some(HOUR));
        assert_fails(read_byte(&near), WouldBlock);

        // It has left the poller, so it can join again.
        let near = TcpStream::from(near);
        assert_eq!(near.write_timeout().unwrap(), Some(HOUR));
        near.set_read_timeout(None).unwrap();
        let reader = waiting(move || (read_byte(&near).unwrap(), near));
        far.write_all(&[7]).unwrap();
        let (byte, near) = reader.join().unwrap();
        assert_eq!((byte, std::net::TcpStream::from(near).read_timeout().unwrap()), (7, None));
    });
}

#[test]
fn a_nonblocking_socket_stays_so_in_std() {
    let (listener, _) = listen();
    listener.set_nonblocking(true).unwrap();
    assert!(SockRef::from(&OwnedFd::from(listener)).nonblocking().unwrap());
}

#[test]
fn both_clones_of_a_std_socket_park_once_converted() {
    in_goroutine(|| {
        let first = std::net::TcpListener::bind(ANY_PORT).unwrap();
        for listener in [first.try_clone().unwrap(), first].map(TcpListener::from) {
            kill_and_join(waiting(move || listener.accept()));
        }
    });
}

#[test]
fn a_descriptor_that_is_no_socket_fails_at_its_first_use() {
    let stream = TcpStream::from(OwnedFd::from(std::io::pipe().unwrap().0));
    assert_eq!(read_byte(stream).unwrap_err().raw_os_error(), Some(libc::ENOTSOCK));
}
