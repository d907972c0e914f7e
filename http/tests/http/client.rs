//! An HTTP/1 client that sends exactly what it is told to.

use crate::support::HANG;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

pub struct Client(pub BufReader<TcpStream>);

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(HANG)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

impl Client {
    pub fn start(address: SocketAddr, text: &str) -> Self {
        let client = Self(BufReader::new(connect(address)));
        client.send(text);
        client
    }

    pub fn send(&self, text: &str) {
        self.0.get_ref().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.0.read_line(&mut line).unwrap(), 0, "the server has closed the connection");
        line
    }

    #[track_caller]
    fn head(&mut self) -> String {
        let mut head = self.line();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line();
        }
        head
    }

    #[track_caller]
    pub fn expect_head(&mut self, status: u16) -> String {
        let head = self.head();
        assert_status(&head, status);
        head
    }

    /// The head and the body.
    #[track_caller]
    pub fn expect(&mut self, status: u16) -> (String, String) {
        let (head, body) = self.response();
        assert_status(&head, status);
        (head, body)
    }

    /// The same, whatever the status.
    #[track_caller]
    pub fn response(&mut self) -> (String, String) {
        let head = self.head();
        let body = match header(&head, "content-length") {
            Some(length) => self.text(length.parse().unwrap()),
            None => std::iter::from_fn(|| self.chunk()).collect(),
        };
        (head, body)
    }

    /// The next chunk of a chunked body, or `None` at its end.
    #[track_caller]
    pub fn chunk(&mut self) -> Option<String> {
        let length = u64::from_str_radix(self.line().trim(), 16).unwrap();
        let chunk = self.text(length);
        assert_eq!(self.line(), "\r\n");
        (length > 0).then_some(chunk)
    }

    fn text(&mut self, length: u64) -> String {
        io::read_to_string(self.0.by_ref().take(length)).unwrap()
    }

    #[track_caller]
    pub fn expect_last(mut self, status: u16) -> String {
        let (head, body) = self.expect(status);
        assert_eq!(header(&head, "connection"), Some("close"), "{head}");
        self.expect_end();
        body
    }

    #[track_caller]
    pub fn expect_end(self) {
        assert_eq!(io::read_to_string(self.0).unwrap(), "");
    }
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

#[track_caller]
fn assert_status(head: &str, status: u16) {
    assert_eq!(head.split(' ').nth(1), Some(status.to_string().as_str()), "{head}");
}
