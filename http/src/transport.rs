//! A connection's bytes, which both hyper and the server use.
//!
//! hyper does nearly all the reading and writing. The server reads ahead of it twice: at the start, to learn which
//! protocol the client speaks, and while a handler runs, to learn that the client has gone. hyper gets those bytes with
//! its next read.

use crate::lock;
use gmp::net::TcpStream;
use hyper::rt::ReadBufCursor;
use socket2::SockRef;
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What an HTTP/2 client sends first.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The server stops reading ahead of hyper once it has this many bytes.
const READ_AHEAD: usize = 1024;

/// Up to this many bytes, copying the parts of a write together costs less than a vectored write does.
const SMALL_WRITE: usize = 512;

/// A socket, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + 'static {
    fn socket(&self) -> &TcpStream;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

#[cfg(feature = "tls")]
impl Stream for tokio_rustls::server::TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

pub enum Protocol {
    Http1,
    Http2,
}

/// Clones are the same connection. The last one closes it.
#[derive(Clone)]
pub struct Transport(Arc<Mutex<State>>);

pub struct State {
    stream: Pin<Box<dyn Stream>>,
    /// What the server has read and hyper has not.
    ahead: Vec<u8>,
    /// A read has met the end of the input, or an error.
    pub has_ended: bool,
    /// Bytes have arrived since this was last cleared.
    pub has_received: bool,
    /// The last write had to wait for the client.
    pub is_blocked: bool,
}

impl Transport {
    pub fn new(stream: impl Stream) -> Self {
        let stream = Box::pin(stream);
        let state = State { stream, ahead: Vec::new(), has_ended: false, has_received: false, is_blocked: false };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    /// Reads until it is clear which protocol the client speaks.
    pub fn poll_protocol(&mut self, cx: &mut Context) -> Poll<Protocol> {
        loop {
            if self.ahead.starts_with(HTTP2_PREFACE) {
                return Poll::Ready(Protocol::Http2);
            }
            if self.has_ended || !HTTP2_PREFACE.starts_with(&self.ahead) {
                return Poll::Ready(Protocol::Http1);
            }
            ready!(self.poll_ahead(cx));
        }
    }

    /// Has the task woken if the client closes the connection, unless the client sends much more first.
    pub fn watch_for_end(&mut self, cx: &mut Context) {
        if self.ahead.len() < READ_AHEAD && !self.has_ended && self.poll_ahead(cx).is_ready() {
            // hyper may be waiting for the very event that this read has used up.
            cx.waker().wake_by_ref();
        }
    }

    /// Reads and discards all that the client sends, until it closes the connection.
    pub fn poll_discard(&mut self, cx: &mut Context) -> Poll<()> {
        let mut space = [MaybeUninit::uninit(); 16 << 10];
        if !self.has_ended {
            _ = ready!(self.poll_stream(cx, &mut ReadBuf::uninit(&mut space)));
        }
        if self.has_ended {
            return Poll::Ready(());
        }
        // A client that never pauses must not keep the task from looking at its deadline.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    pub fn has_unread(&self) -> bool {
        !self.ahead.is_empty()
    }

    fn poll_ahead(&mut self, cx: &mut Context) -> Poll<()> {
        let mut space = [MaybeUninit::uninit(); READ_AHEAD];
        let mut buffer = ReadBuf::uninit(&mut space);
        // hyper sees an error as the end of the input.
        _ = ready!(self.poll_stream(cx, &mut buffer));
        self.ahead.extend_from_slice(buffer.filled());
        Poll::Ready(())
    }

    /// `buffer` is empty, and has room.
    fn poll_stream(&mut self, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let result = ready!(self.stream.as_mut().poll_read(cx, buffer));
        self.has_ended |= buffer.filled().is_empty();
        self.has_received |= !buffer.filled().is_empty();
        Poll::Ready(result)
    }

    pub fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.writing(|stream| stream.poll_write(cx, bytes)).map(|written| match written {
            Ok(0) if !bytes.is_empty() => Err(ErrorKind::WriteZero.into()),
            written => written,
        })
    }

    pub fn poll_shutdown(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        self.writing(|stream| stream.poll_shutdown(cx))
    }

    /// Ends the output if that needs no wait.
    pub fn try_shutdown(&mut self) {
        _ = self.poll_shutdown(&mut Context::from_waker(Waker::noop()));
    }

    /// Has the close send a reset, which the client sees as an error.
    pub fn reset_on_close(&self) {
        _ = SockRef::from(self.stream.socket()).set_linger(Some(Duration::ZERO));
    }

    fn writing<T>(&mut self, poll: impl FnOnce(Pin<&mut dyn Stream>) -> Poll<T>) -> Poll<T> {
        let outcome = poll(self.stream.as_mut());
        self.is_blocked = outcome.is_pending();
        outcome
    }
}

impl hyper::rt::Read for Transport {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, mut cursor: ReadBufCursor) -> Poll<io::Result<()>> {
        let mut state = self.state();
        if !state.ahead.is_empty() {
            let count = state.ahead.len().min(cursor.remaining());
            cursor.put_slice(&state.ahead[..count]);
            state.ahead = state.ahead.split_off(count);
        } else if !state.has_ended && cursor.remaining() > 0 {
            // SAFETY: a `ReadBuf` never writes uninitialised bytes.
            let mut buffer = ReadBuf::uninit(unsafe { cursor.as_mut() });
            ready!(state.poll_stream(cx, &mut buffer))?;
            let count = buffer.filled().len();
            // SAFETY: the stream, which is gmp's or rustls's, has filled that many bytes at the cursor.
            unsafe { cursor.advance(count) };
        }
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Write for Transport {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.state().poll_write(cx, bytes)
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        if parts.iter().map(|part| part.len()).sum::<usize>() > SMALL_WRITE {
            return self.state().writing(|stream| stream.poll_write_vectored(cx, parts));
        }
        let mut space = [MaybeUninit::uninit(); SMALL_WRITE];
        let mut whole = ReadBuf::uninit(&mut space);
        for part in parts {
            whole.put_slice(part);
        }
        self.poll_write(cx, whole.filled())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.state().writing(|stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.state().poll_shutdown(cx)
    }
}
