//! The body of a request or a response.

use bytes::{Buf, Bytes};
use http_body::{Body as HttpBody, Frame, SizeHint};
use std::error::Error;
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read};
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

pub type BoxError = Box<dyn Error + Send + Sync>;
pub type PolledFrame<T = Bytes> = Poll<Option<io::Result<Frame<T>>>>;
type Stream = Pin<Box<dyn HttpBody<Data = Bytes, Error = io::Error> + Send>>;

/// The body of a request or a response: bytes in memory, or a stream.
///
/// Read a request's body with [`Read`] or [`BufRead`], which wait for the client. Make a response's body from a string
/// or bytes with `into()`, or stream it with [`from_writer`](Self::from_writer) or [`from_reader`](Self::from_reader).
/// A request's body can also be a response's.
///
/// If a request's body is too large, too slow or broken, the read fails. The client then gets 413, 408 or 400,
/// whatever the handler returns. If the response has already begun, it is cut off instead.
///
/// ```
/// let body = gmp_http::Body::from("hello");
/// assert_eq!(std::io::read_to_string(body)?, "hello");
/// # std::io::Result::Ok(())
/// ```
#[derive(Default)]
pub struct Body {
    /// These bytes come first.
    ready: Bytes,
    rest: Rest,
}

#[derive(Default)]
enum Rest {
    #[default]
    Nothing,
    /// The lock only makes the body `Sync`.
    Stream(Mutex<Stream>),
    /// The error is repeated, so that a second read does not take a broken body for a whole one.
    Failed(ErrorKind),
}

impl Body {
    /// A body of no bytes.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Wraps a body from async code, such as axum's. The connection polls it, so it must not block.
    pub fn from_http_body<B>(body: B) -> Self
    where
        B: HttpBody<Error: Into<BoxError>> + Send + 'static,
    {
        use http_body_util::BodyExt;
        let body = body.map_frame(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())));
        Self::from_stream(body.map_err(io::Error::other))
    }

    pub(crate) fn from_stream(stream: impl HttpBody<Data = Bytes, Error = io::Error> + Send + 'static) -> Self {
        Self { ready: Bytes::new(), rest: Rest::Stream(Mutex::new(Box::pin(stream))) }
    }

    /// The next frame, with no more than `most` bytes of data.
    pub(crate) fn poll_at_most(&mut self, cx: &mut Context, most: usize) -> PolledFrame {
        if self.ready.is_empty() {
            match ready!(self.poll_rest(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.ready = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let data = if self.ready.len() > most { self.ready.split_to(most) } else { mem::take(&mut self.ready) };
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn poll_rest(&mut self, cx: &mut Context) -> PolledFrame {
        let frame = match &mut self.rest {
            Rest::Nothing => None,
            Rest::Stream(stream) => {
                ready!(stream.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().poll_frame(cx))
            }
            Rest::Failed(kind) => Some(Err(io::Error::new(*kind, "an earlier read of the body has failed"))),
        };
        match &frame {
            None => self.rest = Rest::Nothing,
            Some(Err(error)) => self.rest = Rest::Failed(error.kind()),
            Some(Ok(_)) => {}
        }
        Poll::Ready(frame)
    }
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.ready.is_empty() && !matches!(self.rest, Rest::Nothing) {
            if let Some(frame) = gmp::block_on(poll_fn(|cx| self.poll_rest(cx))) {
                self.ready = frame?.into_data().unwrap_or_default();
            }
        }
        Ok(&self.ready)
    }

    fn consume(&mut self, count: usize) {
        self.ready.advance(count.min(self.ready.len()));
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame {
        self.poll_at_most(cx, usize::MAX)
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty()
            && match &self.rest {
                Rest::Nothing => true,
                Rest::Stream(stream) => crate::lock(stream).is_end_stream(),
                Rest::Failed(_) => false,
            }
    }

    fn size_hint(&self) -> SizeHint {
        let ready = SizeHint::with_exact(self.ready.len() as u64);
        match &self.rest {
            Rest::Nothing => ready,
            Rest::Stream(stream) => ready + crate::lock(stream).size_hint(),
            Rest::Failed(_) => ready + SizeHint::new(),
        }
    }
}

macro_rules! from_bytes {
    ($($type:ty),*) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Self {
                Self { ready: bytes.into(), rest: Rest::Nothing }
            }
        }
    )*};
}

from_bytes!(String, &'static str, Vec<u8>, &'static [u8], Bytes);

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::empty()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.size_hint().exact()).finish_non_exhaustive()
    }
}
