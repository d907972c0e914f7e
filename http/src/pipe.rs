//! A body that a goroutine writes while the connection sends it.

use crate::body::{Body, PolledFrame};
use bytes::Bytes;
use http_body::Frame;
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};

/// How far the writer may be ahead of the connection.
const CAPACITY: usize = 32 << 10;

impl Body {
    /// A body that `write` produces while it is being sent. It runs in a goroutine of its own, which starts only if the
    /// body is needed.
    ///
    /// The body ends when `write` returns. If it fails or panics, the response is cut off, so the client can tell.
    /// Set `Content-Length` if you know it.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let body = gmp_http::Body::from_writer(|out| (1..=3).try_for_each(|n| writeln!(out, "{n}")));
    /// assert_eq!(std::io::read_to_string(body)?, "1\n2\n3\n");
    /// # std::io::Result::Ok(())
    /// ```
    pub fn from_writer(write: impl FnOnce(&mut BodyWriter) -> io::Result<()> + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::duplex(CAPACITY);
        let writing = async move {
            let goroutine = gmp::Builder::new().spawn(move || write(&mut BodyWriter(writer)))?;
            goroutine.await.map_err(|error| io::Error::other(error.to_string()))?
        };
        Self::from_stream(Pipe { reader, writer: Writer::Running(Box::pin(writing)) })
    }

    /// A body that is read from `reader`, such as a file, while it is being sent. The reads may block.
    ///
    /// ```
    /// use std::io::{self, Read};
    ///
    /// let body = gmp_http::Body::from_reader(io::repeat(b'z').take(3));
    /// assert_eq!(io::read_to_string(body)?, "zzz");
    /// # io::Result::Ok(())
    /// ```
    pub fn from_reader(mut reader: impl Read + Send + 'static) -> Self {
        Self::from_writer(move |writer| io::copy(&mut reader, writer).map(drop))
    }
}

/// Where [`Body::from_writer`] writes.
///
/// What is written goes out as soon as the client takes it, with no need to flush. A write waits while the client is
/// behind, and fails with [`BrokenPipe`](io::ErrorKind::BrokenPipe) once the connection has closed.
#[derive(Debug)]
pub struct BodyWriter(DuplexStream);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        gmp::block_on(poll_fn(|cx| Pin::new(&mut self.0).poll_write(cx, bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pipe {
    reader: DuplexStream,
    writer: Writer,
}

enum Writer {
    /// The first poll starts the goroutine.
    Running(Pin<Box<dyn Future<Output = io::Result<()>> + Send>>),
    Ended(Option<io::Error>),
}

impl http_body::Body for Pipe {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame {
        if let Writer::Running(writing) = &mut self.writer
            && let Poll::Ready(result) = writing.as_mut().poll(cx)
        {
            self.writer = Writer::Ended(result.err());
        }
        let mut space = [MaybeUninit::uninit(); CAPACITY];
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut self.reader).poll_read(cx, &mut buffer))?;
        match (buffer.filled(), &mut self.writer) {
            ([], Writer::Running(_)) => Poll::Pending,
            ([], Writer::Ended(error)) => Poll::Ready(error.take().map(Err)),
            (data, _) => Poll::Ready(Some(Ok(Frame::data(Bytes::copy_from_slice(data))))),
        }
    }
}
