//! The `echo` workloads on any socket that blocks. `go/net.go` is the same in Go.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::measure;
use crate::tasks::Task;
use crate::workload::*;

/// Gives the two ends of each of `$count` connections. The types are those of `$net`, a module such as `std::net`.
macro_rules! connections {
    ($($net:ident)::+, $count:expr) => {{
        use $($net)::+::{TcpListener, TcpStream};
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = |_| {
            let ends = [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0];
            ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
            ends
        };
        (0..$count).map(connect).collect::<Vec<_>>()
    }};
}
pub(crate) use connections;

/// Measures the sockets that `adopt` makes, with a task at each end.
pub fn run<Socket: Read + Write + Send + 'static, Handle>(
    size: u64,
    adopt: impl Fn(TcpStream) -> Socket,
    spawn: impl Fn(Task) -> Handle,
    join: impl Fn(Handle),
) -> Option<f64> {
    run_on(connections!(std::net, CONNECTIONS).into_iter().map(|ends| ends.map(&adopt)).collect(), size, spawn, join)
}

/// Measures these connections, with a task at each end.
pub fn run_on<Socket: Read + Write + Send + 'static, Handle>(
    connections: Vec<[Socket; 2]>,
    size: u64,
    spawn: impl Fn(Task) -> Handle,
    join: impl Fn(Handle),
) -> Option<f64> {
    let trips = size / connections.len() as u64;
    let start = |[client, server]: [Socket; 2]| {
        spawn(Box::new(move || serve(server)));
        spawn(Box::new(move || call(client, trips)))
    };
    measure::only(Workload::Echo, size, || {
        let clients: Vec<Handle> = connections.into_iter().map(start).collect();
        clients.into_iter().for_each(join);
    })
}

/// Larger than a message, as a server's is, so that a short read can tell a runtime that the socket is empty.
pub fn buffer() -> [u8; 1024] {
    [0; _]
}

pub fn serve(mut socket: impl Read + Write) {
    let mut buffer = buffer();
    while let length @ 1.. = socket.read(&mut buffer).unwrap() {
        socket.write_all(&buffer[..length]).unwrap();
    }
}

pub fn call(mut socket: impl Read + Write, trips: u64) {
    let mut buffer = buffer();
    for n in 0..trips {
        let (message, mut length) = ([n as u8; ECHO_BYTES], 0);
        socket.write_all(&message).unwrap();
        while length < ECHO_BYTES {
            length += nonzero(socket.read(&mut buffer[length..]).unwrap());
        }
        assert_eq!(buffer[..length], message);
    }
}

pub fn nonzero(length: usize) -> usize {
    assert_ne!(length, 0, "the server hung up");
    length
}
