//! Code that takes a stream for a series of messages.

use crate::unchanged::A;
use gmp::sim;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

/// A stream to a host that calls `send` on its end.
fn from_server(send: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> TcpStream {
    sim::host(A, move || _ = send(&mut TcpListener::bind((A, 80)).unwrap().accept().unwrap().0));
    TcpStream::connect((A, 80)).unwrap()
}

pub fn length_read_in_one_call(fixed: bool) {
    let (mut stream, mut length) = (from_server(|stream| stream.write_all(&300u32.to_be_bytes())), [0; 4]);
    if fixed { stream.read_exact(&mut length) } else { stream.read(&mut length).map(drop) }.unwrap();
    assert_eq!(u32::from_be_bytes(length), 300);
}

pub fn rest_of_a_short_write_dropped(fixed: bool) {
    const PAGE: &[u8] = b"a page of some length";
    let stream = from_server(move |stream| if fixed { stream.write_all(PAGE) } else { stream.write(PAGE).map(drop) });
    assert_eq!(io::read_to_string(stream).unwrap().as_bytes(), PAGE);
}

pub fn buffer_dropped_between_lines(fixed: bool) {
    let stream = from_server(|stream| stream.write_all(b"first\n").and_then(|()| stream.write_all(b"second\n")));
    let mut reader = BufReader::new(&stream);
    for expected in ["first\n", "second\n"] {
        if !fixed {
            reader = BufReader::new(&stream);
        }
        let mut line = String::new();
        reader.read_line(&mut line).unwrap();
        assert_eq!(line, expected);
    }
}

pub fn text_decoded_piece_by_piece(fixed: bool) {
    const TEXT: &str = "a café in Zürich";
    let mut stream = gmp::net::TcpStream::from(from_server(|stream| stream.write_all(TEXT.as_bytes())));
    let (mut bytes, mut piece) = (Vec::new(), [0; 64]);
    while let length @ 1.. = stream.read(&mut piece).unwrap() {
        bytes.extend(if fixed {
            piece[..length].to_vec()
        } else {
            String::from_utf8_lossy(&piece[..length]).bytes().collect()
        });
    }
    assert_eq!(String::from_utf8_lossy(&bytes), TEXT);
}
