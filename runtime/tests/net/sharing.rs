//! Many callers on one socket, and many sockets at once.

use crate::fixtures::*;
use gmp::go;
use gmp::net::{Shutdown, TcpStream, UnixDatagram};
use std::io::{Read, Write};
use std::sync::Arc;

#[test]
fn ten_thousand_connections_echo_at_once() {
    let count = scaled(10_000, 300);
    limit_descriptors(0, u64::MAX);
    let clients = child(|| {
        let (address, all_open) = (std::env::var("SERVER").unwrap(), Latch::new(count));
        // A connection that overflows the backlog is tried again only after a second.
        let connecting = Arc::new(gmp::sync::Semaphore::new(100));
        join_all((0..count).map(|client| {
            let (address, all_open, connecting) = (address.clone(), all_open.clone(), connecting.clone());
            go!(move || {
                let turn = connecting.acquire();
                let stream = TcpStream::connect(address).unwrap();
                assert_echoes(&stream, b"open");
                drop(turn);
                all_open.signal();
                all_open.wait();
                (0..3).for_each(|round| assert_echoes(&stream, format!("{client} {round}").as_bytes()));
                stream
            })
        }));
    });
    with_procs(4, move |runtime| {
        let (listener, address) = listen();
        let server =
            runtime.spawn(move || join_all(listener.incoming().take(count).map(|stream| go!(echo(stream.unwrap())))));
        clients.run_with(&[("SERVER", address.to_string())]).assert_success();
        assert_eq!(server.join().unwrap().len(), count);
    });
}

#[test]
fn the_backlog_is_the_system_s_maximum() {
    let (listener, _) = listen();
    // SAFETY: all zeros are a valid `tcp_info`, and the call fills no more than its size.
    let info = unsafe {
        let (mut info, mut size) = (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as u32);
        let fd = std::os::fd::AsRawFd::as_raw_fd(&listener);
        assert_eq!(libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut size), 0);
        info
    };
    // For a listener, that field holds the backlog.
    assert_eq!(info.tcpi_sacked.to_string(), std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap().trim());
}

#[test]
fn a_burst_of_connections_reaches_as_many_acceptors() {
    run_on_each_procs(|| {
        let (listener, address) = listen();
        let listener = Arc::new(listener);
        let acceptors = [(); 50].map(|()| listener.clone()).map(|it| waiting(move || read_byte(it.accept()?.0)));
        (0..50).for_each(|client| std::net::TcpStream::connect(address).unwrap().write_all(&[client]).unwrap());
        let mut served = Vec::from_iter(join_all(acceptors).into_iter().map(Result::unwrap));
        served.sort();
        assert_eq!(served, Vec::from_iter(0..50));
    });
}

#[test]
fn threads_and_runtimes_accept_on_one_listener() {
    in_each_mix(|mix| {
        let (listener, address) = listen();
        mix.run(12, |party| {
            for _ in 0..20 {
                match party < 6 {
                    true => echo(listener.accept().unwrap().0),
                    false => assert_echoes(TcpStream::connect(address).unwrap(), &noise(10)),
                }
            }
        });
    });
}

#[test]
fn a_reader_and_a_writer_share_each_end_of_a_stream() {
    in_each_mix(|mix| {
        let (ends, sent): ([TcpStream; 2], _) = (tcp_pair().into(), noise(6 << 20));
        mix.run(4, |party| {
            let (mut end, mut received) = (&ends[party / 2], Vec::new());
            if party % 2 == 0 {
                end.write_all(&sent).and(end.shutdown(Shutdown::Write)).unwrap();
            } else {
                end.read_to_end(&mut received).unwrap();
                assert!(received == sent);
            }
        });
    });
}

#[test]
fn each_datagram_of_many_senders_reaches_one_of_many_receivers() {
    in_each_mix(|mix| {
        let (near, far) = UnixDatagram::pair().unwrap();
        let exchange = |party: usize, round: usize| {
            let mut number = (party * 500 + round).to_le_bytes();
            let length = if party < 4 { far.send(&number) } else { near.recv(&mut number) };
            assert_eq!(length.unwrap(), number.len());
            usize::from_le_bytes(number)
        };
        let numbers = mix.run(8, |party| Vec::from_iter((0..500).map(|round| exchange(party, round))));
        let mut received = numbers[4..].concat();
        received.sort();
        assert_eq!(received, numbers[..4].concat());
    });
}
