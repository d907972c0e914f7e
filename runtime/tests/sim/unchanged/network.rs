//! What the simulated network does that a healthy real one seldom does.

use super::{A, B, MAIN};
use crate::fixtures::{fails, outcomes, passes};
use crate::support::{HOUR, assert_contains, ms};
use gmp::sim::{self, FailureKind};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub fn echo_at(address: IpAddr) -> sim::Host {
    sim::host(address, move || {
        for stream in TcpListener::bind((address, 7)).unwrap().incoming() {
            let stream = stream.unwrap();
            gmp::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    })
}

pub fn ping(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(b"!")?;
    stream.read_exact(&mut [0])
}

#[test]
fn a_wait_under_a_context_misses_no_arrival() {
    needs_interception!();
    passes(|| {
        echo_at(A);
        let (context, _cancel) = gmp::Context::background().with_cancel();
        gmp::net::with_context(&context, || ping(&TcpStream::connect((A, 7)).unwrap()).unwrap());
    });
}

#[test]
fn reads_and_writes_come_in_pieces() {
    needs_interception!();
    let wholes = outcomes(|| {
        let (mut near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
        let written = near.write(&[0; 100]).unwrap();
        near.write_all(&[0; 100][written..]).unwrap();
        (written == 100, far.read(&mut [0; 100]).unwrap() == 100)
    });
    assert_eq!(wholes, [(false, false), (false, true), (true, false), (true, true)]);
}

fn numbers_that_arrive() -> Vec<u8> {
    let receiver = UdpSocket::bind((MAIN, 9)).unwrap();
    receiver.set_read_timeout(Some(HOUR)).unwrap();
    sim::host(A, || {
        let sender = UdpSocket::bind((A, 0)).unwrap();
        (1..=2).for_each(|number| _ = sender.send_to(&[number], (MAIN, 9)).unwrap());
    });
    let mut number = [0];
    std::iter::from_fn(|| receiver.recv(&mut number).ok().map(|_| number[0])).collect()
}

#[test]
fn datagrams_are_lost_and_reordered_unless_the_test_says_otherwise() {
    needs_interception!();
    let arrivals = outcomes(numbers_that_arrive);
    assert!(arrivals.contains(&vec![1, 2]) && arrivals.contains(&vec![2, 1]), "{arrivals:?}");
    assert!(arrivals.iter().any(|numbers| numbers.len() < 2), "{arrivals:?}");
    passes(|| {
        sim::set_loss(0.0);
        sim::set_latency(ms(5)..=ms(5));
        assert_eq!(numbers_that_arrive(), [1, 2]);
    });
}

#[test]
fn traffic_takes_its_latency() {
    needs_interception!();
    passes(|| {
        sim::set_latency(ms(40)..=ms(50));
        echo_at(A);
        let start = Instant::now();
        ping(&TcpStream::connect((A, 7)).unwrap()).unwrap();
        assert!((ms(160)..ms(205)).contains(&start.elapsed()));
    });
}

#[test]
fn a_partition_holds_a_stream_up_and_loses_datagrams() {
    needs_interception!();
    passes(|| {
        let _hosts = (echo_at(A), echo_at(B));
        let mut stream = TcpStream::connect((A, 7)).unwrap();
        stream.set_read_timeout(Some(ms(60_000))).unwrap();
        sim::partition(A, MAIN);
        stream.write_all(b"in order").unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(TcpStream::connect_timeout(&(A, 7).into(), ms(1000)).unwrap_err().kind(), ErrorKind::TimedOut);
        ping(&TcpStream::connect((B, 7)).unwrap()).unwrap();
        sim::heal(MAIN, A);
        let mut echo = [0; 8];
        stream.read_exact(&mut echo).unwrap();
        assert_eq!(&echo, b"in order");
    });
    passes(|| {
        sim::partition(A, MAIN);
        assert!(numbers_that_arrive().is_empty());
    });
}

#[test]
fn a_long_partition_times_connections_out() {
    needs_interception!();
    passes(|| {
        echo_at(A);
        let (stream, start) = (TcpStream::connect((A, 7)).unwrap(), Instant::now());
        sim::partition(MAIN, A);
        assert_eq!(TcpStream::connect((A, 7)).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(start.elapsed().as_secs(), 127);
        assert_eq!(ping(&stream).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() > Duration::from_secs(15 * 60));
    });
}

#[test]
fn a_reset_breaks_only_the_connections_between_its_hosts() {
    needs_interception!();
    passes(|| {
        let _hosts = (echo_at(A), echo_at(B));
        let [to_a, to_b] = [A, B].map(|host| TcpStream::connect((host, 7)).unwrap());
        sim::reset(MAIN, A);
        assert_eq!(ping(&to_a).unwrap_err().kind(), ErrorKind::ConnectionReset);
        ping(&to_b).unwrap();
        ping(&TcpStream::connect((A, 7)).unwrap()).unwrap();
    });
}

#[test]
fn a_wildcard_cannot_take_a_port_that_is_in_use() {
    needs_interception!();
    passes(|| {
        let _own = TcpListener::bind((MAIN, 80)).unwrap();
        assert_eq!(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 80)).unwrap_err().kind(), ErrorKind::AddrInUse);
        sim::host(A, || drop(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 80)).unwrap()));
    });
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary's lookups are not simulated")]
fn names_are_the_tests_own() {
    needs_interception!();
    passes(|| {
        echo_at(Ipv6Addr::LOCALHOST.into());
        assert!("db.test:7".to_socket_addrs().is_err());
        sim::set_name("DB.test", Ipv6Addr::LOCALHOST.into());
        ping(&TcpStream::connect("db.test:7").unwrap()).unwrap();
        assert!(gmp::net::TcpStream::connect("db.test:7").unwrap().peer_addr().unwrap().is_ipv6());
        assert_eq!(Vec::from_iter("localhost:7".to_socket_addrs().unwrap()), [(MAIN, 7).into()]);
    });
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary's lookups are not simulated")]
fn a_thread_that_a_run_has_started_gets_its_names_and_none_afterwards() {
    needs_interception!();
    let look_up = |name: &str| name.to_socket_addrs().map(Vec::from_iter).ok();
    passes(move || {
        sim::set_name("db.test", A);
        assert_eq!(thread::spawn(move || look_up("db.test:7")).join().unwrap(), Some(vec![(A, 7).into()]));
    });
    let ((go_on, told), (answer, answers)) = (mpsc::channel::<()>(), mpsc::channel());
    let ends = std::sync::Mutex::new(Some((told, answer)));
    let leave_a_thread = || {
        let (told, answer) = ends.lock().unwrap().take().unwrap();
        thread::spawn(move || told.recv().map(|()| answer.send(look_up("localhost:7"))));
    };
    sim::explore(1, leave_a_thread).unwrap();
    go_on.send(()).unwrap();
    assert_eq!(answers.recv(), Ok(None));
}

#[test]
fn no_real_listener_is_reached_and_no_file_is_made() {
    needs_interception!();
    let real = TcpListener::bind((MAIN, 0)).unwrap();
    let (address, path) =
        (real.local_addr().unwrap(), std::env::temp_dir().join(format!("gmp-{}", std::process::id())));
    passes(move || {
        assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        let _both = (TcpListener::bind(address).unwrap(), std::os::unix::net::UnixListener::bind(&path).unwrap());
        std::os::unix::net::UnixStream::connect(&path).unwrap();
        assert!(!path.exists());
    });
    real.set_nonblocking(true).unwrap();
    assert_eq!(real.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_socket_of_an_earlier_run_has_been_reset() {
    needs_interception!();
    static KEPT: std::sync::Mutex<Option<TcpStream>> = std::sync::Mutex::new(None);
    passes(|| {
        echo_at(A);
        let fresh = TcpStream::connect((A, 7)).unwrap();
        ping(&fresh).unwrap();
        let stale = KEPT.lock().unwrap().replace(fresh);
        assert!(stale.is_none_or(|stale| ping(&stale).is_err()));
    });
    assert!(ping(&KEPT.lock().unwrap().take().unwrap()).is_err());
}

#[test]
fn a_select_on_a_silent_socket_is_a_deadlock() {
    needs_interception!();
    fails(FailureKind::Deadlock, || _ = gmp::net::UdpSocket::bind((MAIN, 0)).unwrap().readable().recv());
}

#[test]
fn a_report_and_a_trace_have_the_last_events() {
    needs_interception!();
    let failure = fails(FailureKind::Deadlock, || {
        echo_at(A);
        sim::partition(A, B);
        let stream = TcpStream::connect((A, 7)).unwrap();
        (0..30).for_each(|_| ping(&stream).unwrap());
        _ = (&stream).read(&mut [0]);
    });
    let mut trace = Vec::new();
    failure.write_trace(&mut trace).unwrap();
    for text in [failure.to_string(), serde_json::from_slice::<serde_json::Value>(&trace).unwrap().to_string()] {
        assert_contains(&text, "a partition begins between 127.0.0.2 and 127.0.0.3");
        assert_contains(&text, "127.0.0.2:7 > 127.0.0.1:32768: 1 byte arrives");
    }
}
