//! Writing a response.

use crate::request::Request;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Clone, Copy)]
pub struct Status(&'static str);

impl Status {
    pub const OK: Self = Self("200 OK");
    pub const BAD_REQUEST: Self = Self("400 Bad Request");
    pub const NOT_FOUND: Self = Self("404 Not Found");
    pub const WRONG_METHOD: Self = Self("405 Method Not Allowed");
    pub const TIMEOUT: Self = Self("408 Request Timeout");
    pub const BODY_TOO_LARGE: Self = Self("413 Content Too Large");
    pub const HEAD_TOO_LARGE: Self = Self("431 Request Header Fields Too Large");
    pub const NOT_IMPLEMENTED: Self = Self("501 Not Implemented");
}

pub struct Response<'a> {
    status: Status,
    allowed_methods: Option<&'static str>,
    body: &'a [u8],
}

impl<'a> Response<'a> {
    pub fn ok(body: &'a [u8]) -> Self {
        Self { body, ..Self::of(Status::OK) }
    }

    /// The status is the body too.
    pub fn of(status: Status) -> Self {
        Self { status, allowed_methods: None, body: status.0.as_bytes() }
    }

    pub fn only_for(methods: &'static str) -> Self {
        Self { allowed_methods: Some(methods), ..Self::of(Status::WRONG_METHOD) }
    }

    pub fn write(&self, output: &mut Vec<u8>, request: &Request, goes_on: bool, date: &str) -> io::Result<()> {
        let (status, length) = (self.status.0, self.body.len());
        write!(
            output,
            "HTTP/1.1 {status}\r\nDate: {date}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n"
        )?;
        if let Some(methods) = self.allowed_methods {
            write!(output, "Allow: {methods}\r\n")?;
        }
        if !goes_on {
            output.extend(b"Connection: close\r\n");
        } else if request.is_http_1_0 {
            output.extend(b"Connection: keep-alive\r\n");
        }
        output.extend(b"\r\n");
        if request.method != "HEAD" {
            output.extend(self.body);
        }
        Ok(())
    }
}

/// The `Date` header's value, formatted once a second.
#[derive(Default)]
pub struct Date {
    second: Option<u64>,
    text: String,
}

impl Date {
    pub fn now(&mut self) -> &str {
        let now = SystemTime::now();
        let second = Some(now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
        if second != self.second {
            self.second = second;
            self.text.clear();
            _ = write!(self.text, "{}", httpdate::HttpDate::from(now));
        }
        &self.text
    }
}
