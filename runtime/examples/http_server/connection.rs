//! A stream with buffers and deadlines.
//!
//! A socket's timeout holds for one call, so a client could stretch a request for ever by sending a byte now and then.
//! Here each call gets only what is left of a deadline.

use gmp::net::{Shutdown, TcpStream};
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

/// The size of the input buffer, and so the most that a request's head may have.
const CAPACITY: usize = 8 << 10;
/// A connection may be idle for this many timeouts.
const IDLE_TIMEOUTS: u32 = 6;
const LINGER: Duration = Duration::from_millis(500);

pub struct Connection {
    stream: TcpStream,
    timeout: Duration,
    reading: Deadline,
    input: Box<[u8]>,
    start: usize,
    end: usize,
    output: Vec<u8>,
}

impl Connection {
    pub fn new(stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (reading, input) = (Deadline::after(timeout), vec![0; CAPACITY].into());
        Ok(Self { stream, timeout, reading, input, start: 0, end: 0, output: Vec::new() })
    }

    /// Waits for the first bytes of a request. Returns `false` if the client has closed instead.
    pub fn await_request(&mut self) -> io::Result<bool> {
        self.stream.set_read_timeout(Some(IDLE_TIMEOUTS * self.timeout))?;
        (self.start, self.end) = (0, self.stream.read(&mut self.input)?);
        Ok(self.end > 0)
    }

    /// Whether another has begun. Some clients end a body with a line break, which begins none.
    pub fn has_request(&mut self) -> bool {
        self.consume(self.unread().iter().take_while(|byte| b"\r\n".contains(byte)).count());
        !self.unread().is_empty()
    }

    /// Gives the client one timeout for all that is read from now on.
    pub fn restart_deadline(&mut self) {
        self.reading = Deadline::after(self.timeout);
    }

    pub fn unread(&self) -> &[u8] {
        &self.input[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    pub fn is_full(&self) -> bool {
        self.unread().len() == CAPACITY
    }

    /// Adds to what is unread, which must not be full.
    pub fn read_more(&mut self) -> io::Result<()> {
        // The client may be waiting for an answer before it sends more.
        self.flush()?;
        self.input.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.stream.set_read_timeout(Some(self.reading.left()?))?;
        match self.stream.read(&mut self.input[self.end..]).map_err(name_timeout)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => self.end += count,
        }
        Ok(())
    }

    /// What the next flush sends. The answers to pipelined requests gather here, and go out in one write.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() >= CAPACITY { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let (mut rest, mut deadline) = (&self.output[..], Deadline::after(self.timeout));
        while !rest.is_empty() {
            // Not `TimedOut`, which would be answered: a client that does not read cannot be told anything.
            self.stream.set_write_timeout(Some(deadline.left().or(Err(ErrorKind::WouldBlock))?))?;
            rest = &rest[self.stream.write(rest)?..];
        }
        self.output.clear();
        Ok(())
    }

    /// Closing with input unread would send a reset, which can overtake the last answer. So this reads on for a moment.
    pub fn close_gently(mut self) -> io::Result<()> {
        self.flush()?;
        self.stream.shutdown(Shutdown::Write)?;
        self.reading = Deadline::after(LINGER);
        loop {
            self.start = self.end;
            if self.read_more().is_err() {
                return Ok(());
            }
        }
    }
}

/// A socket's timeout shows as `WouldBlock`.
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

/// It runs from when it is first asked, so a request that arrives whole reads no clock for it.
struct Deadline {
    timeout: Duration,
    since: Option<Instant>,
}

impl Deadline {
    fn after(timeout: Duration) -> Self {
        Self { timeout, since: None }
    }

    fn left(&mut self) -> io::Result<Duration> {
        let now = Instant::now();
        let left = self.timeout.saturating_sub(now - *self.since.get_or_insert(now));
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}
