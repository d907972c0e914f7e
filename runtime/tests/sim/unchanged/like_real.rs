//! Each program here must pass on the real loopback network, and in simulations, with std's sockets and with gmp's.

use crate::fixtures::passes;
use crate::support::{ms, watchdog};
use gmp::{Context, go, scope};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;

fn holds_in_both(program: fn()) {
    needs_interception!();
    watchdog(move || gmp::run(program));
    passes(program);
}

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

macro_rules! sockets {
    ($module:ident, $($net:ident)::+, $($unix:ident)::+) => {
        mod $module {
            use super::*;
            use std::os::linux::net::SocketAddrExt;
            use std::os::unix::net::SocketAddr;
            use $($net)::+::{TcpListener, TcpStream, UdpSocket};
            use $($unix)::+::{UnixDatagram, UnixListener, UnixStream};

            fn connected(address: &str) -> (TcpStream, TcpStream) {
                let listener = TcpListener::bind(address).unwrap();
                let client = TcpStream::connect_timeout(&listener.local_addr().unwrap(), ms(10_000)).unwrap();
                let (server, peer) = listener.accept().unwrap();
                assert_eq!((peer, server.local_addr().unwrap()), (client.local_addr().unwrap(), client.peer_addr().unwrap()));
                (client, server)
            }

            #[test]
            fn a_stream_carries_more_than_its_buffers_hold_in_order() {
                holds_in_both(|| {
                    let ((client, server), sent) = (connected("127.0.0.1:0"), b"0123456".repeat(90_000));
                    go!(move || io::copy(&mut &server, &mut &server).unwrap());
                    let mut received = Vec::new();
                    scope(|s| {
                        s.spawn(|| (&client).read_to_end(&mut received).unwrap());
                        (&client).write_all(&sent).unwrap();
                        client.shutdown(Shutdown::Write).unwrap();
                    });
                    assert!(received == sent);
                });
            }

            #[test]
            fn errors_are_the_kernels() {
                holds_in_both(|| {
                    let (mut client, server) = connected("127.0.0.1:0");
                    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
                    assert_eq!(kind(TcpListener::bind(listener.local_addr().unwrap())), Some(ErrorKind::AddrInUse));
                    listener.set_nonblocking(true).unwrap();
                    assert_eq!(kind(listener.accept()), Some(ErrorKind::WouldBlock));
                    // The client's port is this test's own, and nobody listens on it.
                    let silent = client.local_addr().unwrap();
                    assert_eq!(kind(TcpStream::connect(silent)), Some(ErrorKind::ConnectionRefused));
                    assert_eq!(kind(TcpStream::connect_timeout(&silent, ms(10_000))), Some(ErrorKind::ConnectionRefused));
                    client.set_read_timeout(Some(ms(20))).unwrap();
                    assert_eq!(client.read_timeout().unwrap(), Some(ms(20)));
                    assert_eq!(kind(client.read(&mut [0])), Some(ErrorKind::WouldBlock));
                    client.set_read_timeout(None).unwrap();
                    client.write_all(b"unread").unwrap();
                    assert!(server.peek(&mut [0]).unwrap() > 0);
                    drop(server);
                    assert_eq!(kind(client.read(&mut [0])), Some(ErrorKind::ConnectionReset));
                    assert_eq!(kind(client.write(b"more")), Some(ErrorKind::BrokenPipe));
                });
            }

            #[test]
            fn a_clone_keeps_a_stream_open_and_a_shutdown_ends_its_read() {
                holds_in_both(|| {
                    let (client, mut server) = connected("127.0.0.1:0");
                    let mut clone = client.try_clone().unwrap();
                    client.set_nodelay(true).unwrap();
                    drop(client);
                    assert!(clone.nodelay().unwrap());
                    assert!(clone.write_vectored(&[IoSlice::new(b""), IoSlice::new(b"a")]).unwrap() == 1);
                    let mut byte = [0];
                    assert_eq!(server.read_vectored(&mut [IoSliceMut::new(&mut []), IoSliceMut::new(&mut byte)]).unwrap(), 1);
                    assert_eq!(&byte, b"a");
                    scope(|s| {
                        s.spawn(|| assert_eq!((&clone).read(&mut [0]).unwrap(), 0));
                        clone.shutdown(Shutdown::Both).unwrap();
                    });
                    assert_eq!(server.read(&mut [0]).unwrap(), 0);
                });
            }

            #[test]
            fn a_context_and_a_kill_end_a_read() {
                holds_in_both(|| {
                    let ((mut client, _server), (mut other, _far)) = (connected("127.0.0.1:0"), connected("127.0.0.1:0"));
                    let (context, _cancel) = Context::background().with_timeout(ms(5));
                    assert_eq!(kind(gmp::net::with_context(&context, || client.read(&mut [0]))), Some(ErrorKind::TimedOut));
                    let reader = go!(move || other.read(&mut [0]));
                    gmp::sleep(ms(5));
                    reader.goroutine().kill();
                    assert!(!matches!(reader.join(), Ok(Ok(_))));
                });
            }

            #[test]
            fn datagrams_keep_their_bounds_and_their_senders() {
                holds_in_both(|| {
                    let [near, far] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
                    near.send_to(b"first", far.local_addr().unwrap()).unwrap();
                    near.connect(far.local_addr().unwrap()).unwrap();
                    near.send(b"second").unwrap();
                    let mut buffer = [0; 6];
                    assert_eq!(far.peek_from(&mut buffer).unwrap(), (5, near.local_addr().unwrap()));
                    assert_eq!(far.recv(&mut buffer[..2]).unwrap(), 2);
                    assert_eq!((far.recv(&mut buffer).unwrap(), &buffer), (6, b"second"));
                    assert_eq!(near.send(&vec![0; 70_000]).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
                    let (near, far) = UnixDatagram::pair().unwrap();
                    go!(move || near.send(b"abc").unwrap());
                    assert_eq!(far.recv(&mut buffer).unwrap(), 3);
                });
            }

            #[test]
            fn a_select_waits_until_a_socket_is_readable() {
                holds_in_both(|| {
                    let (client, mut server) = connected("127.0.0.1:0");
                    let client = gmp::net::TcpStream::from(std::os::fd::OwnedFd::from(client));
                    assert!(client.readable().recv_timeout(ms(2)).is_err());
                    server.write_all(b"a").unwrap();
                    gmp::select! { recv(client.readable()) -> _ => assert_eq!((&client).read(&mut [0]).unwrap(), 1) }
                });
            }

            #[test]
            fn unix_streams_connect_by_name() {
                holds_in_both(|| {
                    let name = format!("gmp-{}-{}", module_path!(), std::process::id());
                    let address = SocketAddr::from_abstract_name(&name).unwrap();
                    let listener = UnixListener::bind_addr(&address).unwrap();
                    assert_eq!(listener.local_addr().unwrap().as_abstract_name(), Some(name.as_bytes()));
                    let mut client = UnixStream::connect_addr(&address).unwrap();
                    let (mut server, peer) = listener.accept().unwrap();
                    assert!(peer.is_unnamed());
                    server.write_all(b"hello").unwrap();
                    drop(server);
                    assert_eq!(io::read_to_string(&client).unwrap(), "hello");
                    assert_eq!(kind(client.write(b"a")), Some(ErrorKind::BrokenPipe));
                });
            }
        }
    };
}

sockets!(of_std, std::net, std::os::unix::net);
sockets!(of_gmp, gmp::net, gmp::net::unix);

#[test]
fn pipes_fill_up_end_and_break() {
    needs_interception!();
    holds_in_both(|| {
        let ((mut first, mut feed), (second, mut relay)) = (io::pipe().unwrap(), io::pipe().unwrap());
        go!(move || feed.write_all(&vec![7; 200_000]).unwrap());
        go!(move || io::copy(&mut first, &mut relay).unwrap());
        assert_eq!(io::copy(&mut gmp::net::Pollable::new(second).unwrap(), &mut io::sink()).unwrap(), 200_000);
    });
    passes(|| assert_eq!(kind(io::pipe().map(|(_, writer)| writer).unwrap().write(b"a")), Some(ErrorKind::BrokenPipe)));
}
