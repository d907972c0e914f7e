//! To and from std's types.

use crate::fixtures::*;
use gmp::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};
use socket2::SockRef;
use std::io::{self, ErrorKind::WouldBlock, IoSlice, IoSliceMut, Read, Write};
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

/// Gives a clone of the socket to std, which makes the mode that they share blocking.
macro_rules! with_converted_clone {
    ($socket:expr) => {
        Some($socket).inspect(|socket| drop(OwnedFd::from(socket.try_clone().unwrap()))).unwrap()
    };
}

#[test]
fn a_socket_still_parks_after_its_clone_was_converted() {
    let waits: [fn() -> io::Result<()>; 11] = [
        || with_converted_clone!(listen().0).accept().map(drop),
        || with_converted_clone!(UnixListener::bind_addr(&unix_address())?).accept().map(drop),
        || read_byte(with_converted_clone!(&tcp_pair().0)).map(drop),
        || with_converted_clone!(&tcp_pair().0).peek(&mut [0]).map(drop),
        || with_converted_clone!(&tcp_pair().0).read_vectored(&mut [IoSliceMut::new(&mut [0])]).map(drop),
        || flood(with_converted_clone!(&tcp_pair().0)),
        || {
            let (near, _far) = UnixStream::pair()?;
            let mut near = with_converted_clone!(near);
            loop {
                assert!(near.write_vectored(&[IoSlice::new(&[0; 1 << 10]); 2000])? > 0);
            }
        },
        || read_byte(with_converted_clone!(&UnixStream::pair()?.0)).map(drop),
        || with_converted_clone!(UdpSocket::bind(ANY_PORT)?).recv_from(&mut [0]).map(drop),
        || with_converted_clone!(&UnixDatagram::pair()?.0).recv_from(&mut [0]).map(drop),
        || with_converted_clone!(UnixDatagram::unbound()?).send_to_addr(b"", &full_datagram_receiver().1).map(drop),
    ];
    in_goroutine(move || {
        for wait in waits {
            kill_and_join(waiting(wait));
        }
    });
}

#[test]
fn acceptors_share_a_listener_whose_clone_was_converted() {
    run_on_each_procs(|| {
        let (listener, address) = listen();
        let (listener, (tx, accepted)) = (with_converted_clone!(listener), gmp::chan::unbounded());
        let acceptors = [(); 4].map(|()| {
            let (listener, tx) = (listener.try_clone().unwrap(), tx.clone());
            waiting(move || listener.incoming().try_for_each(|stream| tx.send(stream)))
        });
        for _ in 0..50 {
            let _client = TcpStream::connect(address).unwrap();
            accepted.recv().unwrap().unwrap();
        }
        acceptors.into_iter().for_each(kill_and_join);
    });
}
