//! What stands for a blocking database driver: std's sockets, in a pool that has no limit.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

static IDLE: Mutex<Vec<TcpStream>> = Mutex::new(Vec::new());

/// Makes one call to the `slow_server` at `address`.
pub fn query(address: &str) {
    let idle = IDLE.lock().unwrap().pop();
    let mut socket = idle.unwrap_or_else(|| TcpStream::connect(address).unwrap());
    socket.write_all(&[1]).unwrap();
    socket.read_exact(&mut [0]).unwrap();
    IDLE.lock().unwrap().push(socket);
}
