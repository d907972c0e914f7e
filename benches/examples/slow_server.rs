//! `slow_server ADDRESS`: stands for a database. It returns each byte after 5 ms.

use gmp::net::{TcpListener, TcpStream};
use std::io::{self, Read, Write};
use std::time::Duration;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).expect("usage: slow_server ADDRESS"))?;
    println!("{}", listener.local_addr()?);
    gmp::run(move || {
        loop {
            let (stream, _) = listener.accept()?;
            gmp::spawn(move || answer(stream));
        }
    })
}

fn answer(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 16];
    while let length @ 1.. = stream.read(&mut buffer)? {
        gmp::sleep(Duration::from_millis(5));
        stream.write_all(&buffer[..length])?;
    }
    Ok(())
}
