// Included twice: `net` and `unix` are ours, and then std's.

use crate::fixtures::*;
use net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::io::{self, ErrorKind::*, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use unix::{UnixDatagram, UnixListener, UnixStream};

const BRIEF: Duration = ms(30);

/// Runs `test` in a goroutine, and on a plain thread.
fn anywhere(test: fn() -> io::Result<()>) {
    in_goroutine(move || test().unwrap());
    watchdog(move || test().unwrap());
}

fn pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind(ANY_PORT)?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

/// The same body for a pair of TCP streams and a pair of Unix streams.
macro_rules! for_both_streams {
    ($(fn $name:ident($near:pat, $far:pat) $body:block)*) => {$(
        #[test]
        fn $name() {
            anywhere(|| pair().and_then(|($near, $far)| $body));
            anywhere(|| UnixStream::pair().and_then(|($near, $far)| $body));
        }
    )*};
}

for_both_streams! {
    fn more_than_the_buffers_hold_arrives_whole(mut near, mut far) {
        let (sent, mut received) = (noise(8 << 20), Vec::new());
        let writer = gmp::spawn(move || near.write_all(&sent).map(|()| sent));
        far.read_to_end(&mut received)?;
        assert!(writer.join().unwrap()? == received);
        Ok(())
    }

    fn vectored_calls_use_every_buffer(near, far) {
        assert_eq!((&near).write_vectored(&[IoSlice::new(b"ab"), IoSlice::new(b""), IoSlice::new(b"cde")])?, 5);
        let (mut first, mut second) = ([0; 1], [0; 8]);
        assert_eq!((&far).read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)])?, 5);
        assert_eq!((&first, &second[..4]), (b"a", &b"bcde"[..]));
        (&near).flush()
    }

    fn a_timeout_is_would_block_and_leaves_the_stream_usable(near, mut far) {
        near.set_read_timeout(Some(BRIEF))?;
        near.set_write_timeout(Some(BRIEF))?;
        assert_times_out(BRIEF, WouldBlock, || read_byte(&near));
        assert_times_out(BRIEF, WouldBlock, || flood(&near));
        assert_eq!(read_byte(&near).unwrap_err().raw_os_error(), Some(libc::EAGAIN));
        near.set_read_timeout(None)?;
        far.write_all(&[7])?;
        assert_eq!(read_byte(&near)?, 7);
        Ok(())
    }

    fn a_timeout_may_be_tiny_or_huge_but_not_zero(near, mut far) {
        near.set_read_timeout(Some(HOUR))?;
        assert_fails(near.set_read_timeout(Some(Duration::ZERO)), InvalidInput);
        assert_fails(near.set_write_timeout(Some(Duration::ZERO)), InvalidInput);
        assert_eq!((near.read_timeout()?, near.write_timeout()?), (Some(HOUR), None));
        near.set_read_timeout(Some(Duration::from_nanos(1)))?;
        assert_fails(read_byte(&near), WouldBlock);
        near.set_read_timeout(Some(Duration::MAX))?;
        gmp::spawn(move || (gmp::sleep(BRIEF), far.write_all(&[7])));
        assert_eq!(read_byte(&near)?, 7);
        Ok(())
    }

    fn clones_share_timeouts_and_mode_and_outlive_each_other(near, mut far) {
        let clone = near.try_clone()?;
        clone.set_read_timeout(Some(BRIEF))?;
        assert_times_out(BRIEF, WouldBlock, || read_byte(&near));
        near.set_read_timeout(None)?;
        near.set_nonblocking(true)?;
        assert_fails(read_byte(&clone), WouldBlock);
        assert_fails(flood(&clone), WouldBlock);
        near.set_nonblocking(false)?;
        drop(near);
        let writer = gmp::spawn(move || (gmp::sleep(BRIEF), far.write_all(&[7]), far));
        assert_eq!(read_byte(&clone)?, 7);
        writer.join().unwrap().1
    }

    fn a_shutdown_ends_the_calls_that_wait(near, _far) {
        gmp::scope(|scope| {
            let (reader, writer) = (scope.spawn(|| (&near).read(&mut [0])), scope.spawn(|| flood(&near)));
            gmp::sleep(BRIEF);
            near.shutdown(Shutdown::Both)?;
            assert_eq!(reader.join().unwrap()?, 0);
            assert_fails(writer.join().unwrap(), BrokenPipe);
            Ok(())
        })
    }

    fn empty_buffers_move_nothing(mut near, mut far) {
        assert_eq!(near.write(&[])?, 0);
        near.write_all(&[7])?;
        assert_eq!((far.read(&mut [])?, read_byte(&far)?), (0, 7));
        assert!(far.take_error()?.is_none());
        Ok(())
    }
}

#[test]
fn the_ends_of_a_connection_know_each_other() {
    anywhere(|| {
        let listener = TcpListener::bind("localhost:0")?;
        let client = TcpStream::connect(("localhost", listener.local_addr()?.port()))?;
        let (server, peer) = listener.try_clone()?.accept()?;
        assert_eq!((peer, server.peer_addr()?), (client.local_addr()?, peer));
        assert_eq!(client.peer_addr()?, listener.local_addr()?);
        assert_contains(format!("{client:?}"), &format!("TcpStream {{ addr: {peer}"));
        Ok(())
    });
}

#[test]
fn ipv6_works_or_fails_as_the_host_has_it() {
    const ANY_V6_PORT: &str = "[::1]:0";
    anywhere(|| {
        if let Err(error) = std::net::TcpListener::bind(ANY_V6_PORT) {
            assert_fails(TcpListener::bind(ANY_V6_PORT), error.kind());
            return Ok(());
        }
        let listener = TcpListener::bind(ANY_V6_PORT)?;
        let (mut client, (server, peer)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
        client.write_all(&[6])?;
        assert_eq!((read_byte(&server)?, peer, peer.is_ipv6()), (6, client.local_addr()?, true));
        let (sender, receiver) = (UdpSocket::bind(ANY_V6_PORT)?, UdpSocket::bind(ANY_V6_PORT)?);
        sender.send_to(b"six", receiver.local_addr()?)?;
        assert_eq!(receiver.recv_from(&mut [0; 8])?, (3, sender.local_addr()?));
        Ok(())
    });
}

#[test]
fn each_address_is_tried_and_the_last_error_is_kept() {
    anywhere(|| {
        let (listener, (_held, refusing)) = (TcpListener::bind(ANY_PORT)?, refusing_port());
        let open = listener.local_addr()?;
        assert_eq!(TcpStream::connect(&[refusing, open, refusing][..])?.peer_addr()?, open);
        assert_fails(TcpStream::connect(&[refusing, refusing][..]), ConnectionRefused);
        assert_fails(TcpStream::connect_timeout(&refusing, HOUR), ConnectionRefused);
        assert_fails(TcpListener::bind(open), AddrInUse);
        assert_ne!(TcpListener::bind(&[open, ANY_PORT.parse().unwrap()][..])?.local_addr()?, open);
        Ok(())
    });
}

#[test]
fn bad_addresses_are_invalid_input() {
    anywhere(|| {
        let none: &[SocketAddr] = &[];
        assert_fails(TcpStream::connect(none), InvalidInput);
        assert_fails(TcpStream::connect("127.0.0.1"), InvalidInput);
        assert_fails(TcpListener::bind("127.0.0.1:65536"), InvalidInput);
        assert_fails(UdpSocket::bind(ANY_PORT)?.send_to(b"", none), InvalidInput);
        assert_fails(UnixStream::connect("a\0b"), InvalidInput);
        assert_fails(UnixListener::bind("a".repeat(200)), InvalidInput);
        assert_fails(UnixDatagram::unbound()?.send_to(b"", "a".repeat(200)), InvalidInput);
        Ok(())
    });
}

#[test]
fn a_connection_to_a_full_backlog_times_out() {
    anywhere(|| {
        let (_listener, address) = full_tcp_backlog();
        assert_times_out(BRIEF, TimedOut, || TcpStream::connect_timeout(&address, BRIEF));
        assert_fails(TcpStream::connect_timeout(&address, Duration::ZERO), InvalidInput);
        Ok(())
    });
}

#[test]
fn a_connection_to_a_full_backlog_is_made_once_there_is_room() {
    anywhere(|| {
        let ((tcp, tcp_address), (unix, unix_address)) = (full_tcp_backlog(), full_unix_backlog());
        let tcp_client = gmp::spawn(move || TcpStream::connect(tcp_address)?.write_all(&[1]));
        let unix_client = gmp::spawn(move || UnixStream::connect_addr(&unix_address)?.write_all(&[2]));
        gmp::sleep(BRIEF);
        assert_eq!(read_byte(tcp.incoming().nth(1).unwrap()?)?, 1);
        assert_eq!(read_byte(unix.incoming().nth(1).unwrap()?)?, 2);
        tcp_client.join().unwrap().and(unix_client.join().unwrap())
    });
}

#[test]
fn a_reset_fails_the_reader_and_then_the_writer() {
    anywhere(|| {
        let (mut near, far) = pair()?;
        gmp::spawn(move || (gmp::sleep(BRIEF), reset(far)));
        assert_fails(read_byte(&near), ConnectionReset);
        assert_fails(near.write(b"x"), BrokenPipe);

        let (near, far) = pair()?;
        gmp::spawn(move || (gmp::sleep(BRIEF), reset(far)));
        assert_fails(flood(&near), ConnectionReset);
        Ok(())
    });
}

#[test]
fn a_write_to_a_closed_peer_raises_no_signal() {
    in_own_process(|| {
        // SAFETY: the default action is no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        anywhere(|| {
            let ((tcp, _), (unix, _)) = (pair()?, UnixStream::pair()?);
            assert!(flood(&tcp).is_err());
            assert_fails(flood(&tcp), BrokenPipe);
            assert_fails(flood(&unix), BrokenPipe);
            Ok(())
        });
    });
}

#[test]
fn peek_waits_and_leaves_the_bytes() {
    anywhere(|| {
        let (near, mut far) = pair()?;
        let writer = gmp::spawn(move || (gmp::sleep(BRIEF), far.write_all(b"abc"), far));
        let mut buffer = [0; 8];
        assert_eq!([near.peek(&mut buffer)?, near.peek(&mut buffer)?, (&near).read(&mut buffer)?], [3; 3]);
        writer.join().unwrap().1
    });
}

#[test]
fn a_nonblocking_listener_does_not_wait_and_its_streams_do() {
    anywhere(|| {
        let listener = TcpListener::bind(ANY_PORT)?;
        listener.set_nonblocking(true)?;
        assert_fails(listener.incoming().next().unwrap(), WouldBlock);
        let _client = TcpStream::connect(listener.local_addr()?)?;
        await_event(&listener, libc::POLLIN);
        let (server, _) = listener.accept()?;
        server.set_read_timeout(Some(BRIEF))?;
        assert_times_out(BRIEF, WouldBlock, || read_byte(&server));
        Ok(())
    });
}

#[test]
fn options_are_kept() {
    anywhere(|| {
        let (listener, (stream, _), udp) = (TcpListener::bind(ANY_PORT)?, pair()?, UdpSocket::bind(ANY_PORT)?);
        assert!(socket2::SockRef::from(&listener).reuse_address()?);
        assert_eq!((stream.nodelay()?, udp.broadcast()?, udp.multicast_loop_v4()?), (false, false, true));
        stream.set_nodelay(true).and(udp.set_broadcast(true)).and(udp.set_multicast_loop_v4(false))?;
        assert_eq!((stream.nodelay()?, udp.broadcast()?, udp.multicast_loop_v4()?), (true, true, false));
        listener.set_ttl(5).and(stream.set_ttl(6)).and(udp.set_ttl(7)).and(udp.set_multicast_ttl_v4(8))?;
        assert_eq!([listener.ttl()?, stream.ttl()?, udp.ttl()?, udp.multicast_ttl_v4()?], [5, 6, 7, 8]);
        Ok(())
    });
}

#[test]
fn udp_keeps_the_bounds_and_the_senders_of_datagrams() {
    anywhere(|| {
        let (near, far) = (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?);
        let (from, to, mut buffer) = (far.local_addr()?, near.local_addr()?, [0; 4]);
        assert_fails(far.peer_addr(), NotConnected);
        near.set_read_timeout(Some(BRIEF))?;
        assert_times_out(BRIEF, WouldBlock, || near.recv(&mut buffer));
        near.set_read_timeout(None)?;
        let sender = gmp::spawn(move || {
            gmp::sleep(BRIEF);
            far.send_to(b"too long", to)?;
            far.connect(to)?;
            far.send(b"").and(far.send(b"ab"))
        });
        assert_eq!((near.peek_from(&mut buffer)?, near.peek(&mut buffer)?), ((4, from), 4));
        assert_eq!(near.recv_from(&mut buffer)?, (4, from));
        assert_eq!([near.recv(&mut buffer)?, near.recv(&mut buffer)?, sender.join().unwrap()?], [0, 2, 2]);
        Ok(())
    });
}

#[test]
fn a_refused_datagram_fails_the_receiver_that_waits() {
    anywhere(|| {
        // Once it is connected, it takes datagrams from no one else.
        let (near, far) = (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?);
        far.connect(far.local_addr()?).and(near.connect(far.local_addr()?))?;
        let clone = near.try_clone()?;
        gmp::spawn(move || (gmp::sleep(BRIEF), clone.send(b"anyone?")));
        assert_fails(near.recv(&mut [0]), ConnectionRefused);
        Ok(())
    });
}

#[test]
fn unix_streams_meet_at_a_path_or_an_abstract_name() {
    anywhere(|| {
        let path = std::env::temp_dir().join(format!("gmp-test-{}", fastrand::u64(..)));
        assert_fails(UnixStream::connect(&path), NotFound);
        let (listener, client) = (UnixListener::bind(&path)?, UnixStream::connect(&path)?);
        assert_fails(UnixListener::bind(&path), AddrInUse);
        std::fs::remove_file(&path)?;
        assert!(listener.accept()?.1.is_unnamed());
        assert_eq!(client.peer_addr()?.as_pathname(), Some(&*path));

        let address = unix_address();
        assert_fails(UnixStream::connect_addr(&address), ConnectionRefused);
        let listener = UnixListener::bind_addr(&address)?;
        assert_eq!(listener.local_addr()?.as_abstract_name(), address.as_abstract_name());
        UnixStream::connect_addr(&address)?.write_all(&[7])?;
        assert_eq!(read_byte((&listener).into_iter().next().unwrap()?)?, 7);

        // An empty name has the kernel choose one.
        let named = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None)?;
        named.bind(&socket2::SockAddr::unix("")?)?;
        named.connect(&socket2::SockRef::from(&listener).local_addr()?)?;
        let name = named.local_addr()?;
        drop(named);
        assert_eq!(listener.accept()?.1.as_abstract_name(), Some(name.as_abstract_namespace().unwrap()));
        Ok(())
    });
}

#[test]
fn a_datagram_to_a_full_receiver_waits_for_room() {
    for is_connected in [false, true] {
        in_goroutine(move || {
            let ((receiver, address), own) = (full_datagram_receiver(), unix_address());
            let sender = UnixDatagram::bind_addr(&own).unwrap();
            is_connected.then(|| sender.connect_addr(&address).unwrap());
            let send = || if is_connected { sender.send(b"!") } else { sender.send_to_addr(b"!", &address) };
            sender.set_nonblocking(true).unwrap();
            assert_fails(send(), WouldBlock);
            sender.set_nonblocking(false).and(sender.set_write_timeout(Some(BRIEF))).unwrap();
            assert_times_out(BRIEF, WouldBlock, send);
            sender.set_write_timeout(None).unwrap();

            let receiver = UnixDatagram::from(OwnedFd::from(receiver));
            let reader = gmp::spawn(move || {
                gmp::sleep(BRIEF);
                std::iter::repeat_with(|| receiver.recv_from(&mut [0; 8]).unwrap()).find(|(length, _)| *length == 1)
            });
            assert_eq!(send().unwrap(), 1);
            assert_eq!(reader.join().unwrap().unwrap().1.as_abstract_name(), own.as_abstract_name());
        });
    }
}

#[test]
fn a_shutdown_ends_a_wait_for_a_unix_datagram() {
    anywhere(|| {
        let (near, _far) = UnixDatagram::pair()?;
        let clone = near.try_clone()?;
        gmp::spawn(move || (gmp::sleep(BRIEF), clone.shutdown(Shutdown::Read)));
        assert_eq!(near.recv(&mut [0])?, 0);
        assert!(matches!(near.recv_from(&mut [0])?, (0, sender) if sender.is_unnamed()));
        near.set_nonblocking(true)?;
        assert_fails(near.recv(&mut [0]), WouldBlock);
        Ok(())
    });
}

#[test]
fn every_socket_closes_on_exec_and_survives_a_trip_through_its_descriptor() {
    fn check<S>(socket: S)
    where
        S: AsRawFd + IntoRawFd + FromRawFd + From<OwnedFd> + Into<OwnedFd>,
        S: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe,
    {
        let fd = socket.as_raw_fd();
        // SAFETY: the descriptor has just been given up.
        let socket = S::from(unsafe { S::from_raw_fd(socket.into_raw_fd()) }.into());
        // SAFETY: the call takes no pointer.
        assert_eq!((socket.as_raw_fd(), unsafe { libc::fcntl(fd, libc::F_GETFD) }), (fd, libc::FD_CLOEXEC));
    }
    anywhere(|| {
        let ((client, server), address) = (pair()?, unix_address());
        let listener = UnixListener::bind_addr(&address)?;
        [client.try_clone()?, client, server].into_iter().for_each(check);
        [UnixStream::connect_addr(&address)?, listener.accept()?.0, UnixStream::pair()?.0].into_iter().for_each(check);
        [UnixDatagram::unbound()?, UnixDatagram::pair()?.1].into_iter().for_each(check);
        check(listener);
        check(TcpListener::bind(ANY_PORT)?);
        check(UdpSocket::bind(ANY_PORT)?);
        Ok(())
    });
}
