//! Reading a request.

use crate::connection::Connection;
use crate::response::Status;
use httparse::Status::{Complete, Partial};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;

const MAX_HEADERS: usize = 100;
const MAX_BODY: u64 = 1 << 20;

/// One serves for all the requests of a connection, so that its buffers are allocated once.
#[derive(Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
    pub is_http_1_0: bool,
    pub keeps_alive: bool,
}

pub enum Failure {
    /// The client is told, and the connection closed, since the next request's start is unknown.
    Refused(Status),
    Broken(io::Error),
}

const MALFORMED: Failure = Failure::Refused(Status::BAD_REQUEST);

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::TimedOut => Self::Refused(Status::TIMEOUT),
            ErrorKind::UnexpectedEof => MALFORMED,
            _ => Self::Broken(error),
        }
    }
}

impl From<httparse::Error> for Failure {
    fn from(error: httparse::Error) -> Self {
        if error == httparse::Error::TooManyHeaders { Self::Refused(Status::HEAD_TOO_LARGE) } else { MALFORMED }
    }
}

/// What the head says of the body.
#[derive(Default)]
struct Framing {
    length: Option<u64>,
    is_chunked: bool,
    awaits_consent: bool,
}

type Parsed<T> = Result<httparse::Status<(usize, T)>, Failure>;

impl Request {
    /// The head has one timeout to arrive in, and the body another.
    pub fn read(&mut self, connection: &mut Connection) -> Result<(), Failure> {
        self.method.clear();
        self.path.clear();
        self.body.clear();
        connection.restart_deadline();
        let framing = parse(connection, |input| self.parse_head(input))?;
        connection.restart_deadline();
        let length = self.admit(framing.length.unwrap_or(0))?;
        if framing.awaits_consent && !self.is_http_1_0 {
            connection.output().extend(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        if framing.is_chunked { self.read_chunks(connection) } else { self.read_body(connection, length) }
    }

    fn parse_head(&mut self, input: &[u8]) -> Parsed<Framing> {
        let (mut head, mut headers) = (httparse::Request::new(&mut []), [const { MaybeUninit::uninit() }; MAX_HEADERS]);
        let Complete(size) = head.parse_with_uninit_headers(input, &mut headers)? else { return Ok(Partial) };
        self.method.push_str(head.method.unwrap_or_default());
        self.path.push_str(path_of(head.path.unwrap_or_default()));
        self.is_http_1_0 = head.version == Some(0);

        let (mut framing, mut hosts, mut asks_to_close, mut asks_to_stay) = (Framing::default(), 0, false, false);
        for header in head.headers {
            let is = |name: &str| header.name.eq_ignore_ascii_case(name);
            let lists = |word: &[u8]| {
                header.value.split(|&byte| byte == b',').any(|item| item.trim_ascii().eq_ignore_ascii_case(word))
            };
            if is("host") {
                hosts += 1;
            } else if is("connection") {
                asks_to_close |= lists(b"close");
                asks_to_stay |= lists(b"keep-alive");
            } else if is("expect") {
                framing.awaits_consent |= lists(b"100-continue");
            } else if is("content-length") || is("transfer-encoding") {
                // With two ways to find the body's end, a proxy in front might choose the other.
                if framing.length.is_some() || framing.is_chunked {
                    return Err(MALFORMED);
                } else if is("content-length") {
                    framing.length = Some(decimal(header.value).ok_or(MALFORMED)?);
                } else if header.value.eq_ignore_ascii_case(b"chunked") {
                    framing.is_chunked = true;
                } else {
                    return Err(Failure::Refused(Status::NOT_IMPLEMENTED));
                }
            }
        }
        if hosts > 1 || if self.is_http_1_0 { framing.is_chunked } else { hosts == 0 } {
            return Err(MALFORMED);
        }
        self.keeps_alive = !asks_to_close && (asks_to_stay || !self.is_http_1_0);
        Ok(Complete((size, framing)))
    }

    /// Checks that the body has room for `length` more.
    fn admit(&self, length: u64) -> Result<usize, Failure> {
        let fits = length <= MAX_BODY - self.body.len() as u64;
        if fits { Ok(length as usize) } else { Err(Failure::Refused(Status::BODY_TOO_LARGE)) }
    }

    fn read_body(&mut self, connection: &mut Connection, mut length: usize) -> Result<(), Failure> {
        loop {
            let count = length.min(connection.unread().len());
            self.body.extend_from_slice(&connection.unread()[..count]);
            connection.consume(count);
            length -= count;
            if length == 0 {
                return Ok(());
            }
            connection.read_more()?;
        }
    }

    fn read_chunks(&mut self, connection: &mut Connection) -> Result<(), Failure> {
        while let length @ 1.. = parse(connection, parse_chunk_size)? {
            self.read_body(connection, self.admit(length)?)?;
            parse(connection, |input| match input {
                [] | [b'\r'] => Ok(Partial),
                [b'\r', b'\n', ..] => Ok(Complete((2, ()))),
                _ => Err(MALFORMED),
            })?;
        }
        parse(connection, |trailers| {
            match httparse::parse_headers(trailers, &mut [httparse::EMPTY_HEADER; MAX_HEADERS])? {
                Complete((size, _)) => Ok(Complete((size, ()))),
                Partial => Ok(Partial),
            }
        })
    }
}

/// A server must also take a whole URL for a target.
fn path_of(target: &str) -> &str {
    let target = target.split_once('?').map_or(target, |(before, _)| before);
    let url = if target.starts_with('/') { None } else { target.split_once("://") };
    url.map_or(target, |(_, rest)| rest.find('/').map_or("/", |slash| &rest[slash..]))
}

/// Reads until `parser` has enough, and consumes what it took.
fn parse<T>(connection: &mut Connection, mut parser: impl FnMut(&[u8]) -> Parsed<T>) -> Result<T, Failure> {
    loop {
        match parser(connection.unread())? {
            Complete((size, value)) => {
                connection.consume(size);
                return Ok(value);
            }
            Partial if connection.is_full() => return Err(Failure::Refused(Status::HEAD_TOO_LARGE)),
            Partial => connection.read_more()?,
        }
    }
}

fn parse_chunk_size(input: &[u8]) -> Parsed<u64> {
    // httparse would take an empty line for the last chunk.
    if input.first().is_some_and(|byte| !byte.is_ascii_hexdigit()) {
        return Err(MALFORMED);
    }
    httparse::parse_chunk_size(input).or(Err(MALFORMED))
}

/// Digits only: `str::parse` would take a sign too.
fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}
