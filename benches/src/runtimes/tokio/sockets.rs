//! The group `sockets`: [`echo`] with `await`.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task;

use super::join_all;
use crate::echo;
use crate::measure::Meter;
use crate::workload::*;

pub fn connections(count: u64) -> Vec<[TcpStream; 2]> {
    let adopt = |socket: std::net::TcpStream| {
        socket.set_nonblocking(true).unwrap();
        TcpStream::from_std(socket).unwrap()
    };
    echo::connections!(std::net, count).into_iter().map(|ends| ends.map(adopt)).collect()
}

pub async fn run(size: u64) -> Option<f64> {
    let connections = connections(CONNECTIONS);
    let start = |[client, server]: [TcpStream; 2]| {
        task::spawn(serve(server));
        task::spawn(call(client, size / CONNECTIONS))
    };
    let meter = Meter::start(Workload::Echo);
    join_all(connections.into_iter().map(start).collect()).await;
    meter.per_operation(size)
}

pub async fn serve(mut socket: TcpStream) {
    let mut buffer = echo::buffer();
    while let length @ 1.. = socket.read(&mut buffer).await.unwrap() {
        socket.write_all(&buffer[..length]).await.unwrap();
    }
}

pub async fn call(mut socket: TcpStream, trips: u64) {
    let mut buffer = echo::buffer();
    for n in 0..trips {
        let (message, mut length) = ([n as u8; ECHO_BYTES], 0);
        socket.write_all(&message).await.unwrap();
        while length < ECHO_BYTES {
            length += echo::nonzero(socket.read(&mut buffer[length..]).await.unwrap());
        }
        assert_eq!(buffer[..length], message);
    }
}
