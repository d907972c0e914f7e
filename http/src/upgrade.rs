//! A connection that has left HTTP for another protocol.

use crate::shared::{Connection, Counted, Place};
use crate::{Request, lock};
use gmp::chan::{self, Receiver, Sender};
use gmp::{Cancel, Context};
use hyper::rt::{Read as _, ReadBuf, Write as _};
use hyper::upgrade::OnUpgrade;
use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{self, Poll, Wake, Waker, ready};
use std::time::Duration;
use std::{collections::VecDeque, fmt};

/// The extension by which a request that asks for an upgrade knows its connection.
#[derive(Clone)]
pub struct Upgradable(pub Weak<Connection>);

/// Has `talk` take over the connection, in a new goroutine, once the handler's response has been sent. That response
/// must be 101, or 2xx to a `CONNECT`. After any other, `talk` is dropped without being called.
///
/// The server waits for `talk` when it stops, so `talk` should watch [`Upgraded::context`].
///
/// ```
/// use gmp_http::{Body, Request, Response, http::StatusCode};
/// use tungstenite::{WebSocket, handshake::server::create_response_with_body, protocol::Role};
///
/// fn echo(request: Request) -> Response {
///     let Ok(response) = create_response_with_body(&request, Body::empty) else {
///         return gmp_http::text(StatusCode::BAD_REQUEST, "This is a WebSocket.\n");
///     };
///     gmp_http::on_upgrade(request, |stream| {
///         let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
///         while let Ok(message) = socket.read() {
///             if message.is_text() && socket.send(message).is_err() {
///                 break;
///             }
///         }
///     });
///     response
/// }
/// ```
#[track_caller]
pub fn on_upgrade<T>(mut request: Request, talk: impl FnOnce(Upgraded) -> T + Send + 'static) {
    let Some(upgrade) = request.extensions_mut().remove::<OnUpgrade>() else { return };
    let Some(connection) = request.extensions().get().and_then(|Upgradable(weak)| weak.upgrade()) else { return };
    gmp::spawn(move || {
        if let Ok(stream) = gmp::block_on(upgrade) {
            talk(Upgraded::new(stream, &connection));
        }
    });
}

/// A connection after [`on_upgrade`], with TLS if the server has it. Dropping it closes the connection.
///
/// Writes have the server's [`write_timeout`](crate::Limits::write_timeout). Reads have no timeout until you set one.
/// Both fail once the server's [time to stop](crate::Limits::shutdown_timeout) has run out.
#[derive(Debug)]
pub struct Upgraded {
    reader: ReadHalf,
    writer: WriteHalf,
}

impl Upgraded {
    fn new(stream: hyper::upgrade::Upgraded, connection: &Arc<Connection>) -> Self {
        let (context, _cancel) = connection.site.stopping.with_cancel();
        let counted = Counted::request(connection, Place::Elsewhere);
        let shared = Arc::new(Shared { stream: Mutex::new(stream), context, _cancel, counted });
        let (bell, rung) = chan::bounded(1);
        let bell = Waker::from(Arc::new(Bell(bell)));
        let reader = ReadHalf { shared: shared.clone(), timeout: None, input: VecDeque::new(), end: None, bell, rung };
        Self { reader, writer: WriteHalf(shared) }
    }

    /// A context that is cancelled when the server is told to stop, or when this connection is dropped.
    pub fn context(&self) -> &Context {
        &self.reader.shared.context
    }

    /// See [`ReadHalf::set_read_timeout`].
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) {
        self.reader.set_read_timeout(timeout);
    }

    /// See [`ReadHalf::readable`].
    pub fn readable(&mut self) -> Receiver<()> {
        self.reader.readable()
    }

    /// Two halves, so that one goroutine can read while another writes. Dropping both closes the connection.
    pub fn split(self) -> (ReadHalf, WriteHalf) {
        (self.reader, self.writer)
    }
}

impl Read for Upgraded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer)
    }
}

impl Write for Upgraded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

struct Shared {
    stream: Mutex<hyper::upgrade::Upgraded>,
    context: Context,
    _cancel: Cancel,
    counted: Counted,
}

impl Shared {
    /// Waits until `poll` is ready. It fails with `on_timeout` if that takes longer than `timeout`.
    fn wait<T>(
        &self,
        timeout: Option<Duration>,
        on_timeout: ErrorKind,
        mut poll: impl FnMut(&mut task::Context) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        let aborting = &self.counted.connection.site.aborting;
        let stopped = || io::Error::new(ErrorKind::ConnectionAborted, "the server has stopped");
        if aborting.is_cancelled() {
            return Err(stopped());
        }
        // Most calls need not wait, and so need no timer.
        if let Poll::Ready(result) = poll(&mut task::Context::from_waker(Waker::noop())) {
            return result;
        }
        let (context, _cancel) = timeout.map_or_else(|| aborting.with_cancel(), |limit| aborting.with_timeout(limit));
        match context.block_on(poll_fn(poll)) {
            Ok(result) => result,
            Err(_) if aborting.is_cancelled() => Err(stopped()),
            Err(_) => Err(on_timeout.into()),
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("..")
    }
}

/// The half of an [`Upgraded`] connection that reads.
#[derive(Debug)]
pub struct ReadHalf {
    shared: Arc<Shared>,
    timeout: Option<Duration>,
    /// What [`readable`](Self::readable) has read.
    input: VecDeque<u8>,
    /// The end of the input, or the error, that it has met instead.
    end: Option<io::Result<usize>>,
    bell: Waker,
    rung: Receiver<()>,
}

impl ReadHalf {
    /// Limits the wait of each later read, which then fails with [`WouldBlock`](ErrorKind::WouldBlock) as a socket's
    /// does. With a timeout of zero, reads never wait.
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// A channel for [`select!`](gmp::select) that gets a message when there may be something to read. Call this anew
    /// for each wait. The message can come early, so set a read timeout of zero.
    pub fn readable(&mut self) -> Receiver<()> {
        _ = self.rung.try_recv();
        if self.input.is_empty() && self.end.is_none() {
            let mut space = [MaybeUninit::uninit(); 256];
            let mut buffer = ReadBuf::uninit(&mut space);
            match self.poll_read(&mut task::Context::from_waker(&self.bell), &mut buffer) {
                Poll::Pending => return self.rung.clone(),
                Poll::Ready(Ok(1..)) => self.input.extend(buffer.filled()),
                Poll::Ready(end) => self.end = Some(end),
            }
        }
        self.bell.wake_by_ref();
        self.rung.clone()
    }

    fn poll_read(&self, cx: &mut task::Context, buffer: &mut ReadBuf) -> Poll<io::Result<usize>> {
        ready!(Pin::new(&mut *lock(&self.shared.stream)).poll_read(cx, buffer.unfilled()))?;
        Poll::Ready(Ok(buffer.filled().len()))
    }
}

impl Read for ReadHalf {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.input.is_empty() || buffer.is_empty() {
            return self.input.read(buffer);
        }
        if let Some(end) = self.end.take() {
            return end;
        }
        self.shared.wait(self.timeout, ErrorKind::WouldBlock, |cx| self.poll_read(cx, &mut ReadBuf::new(buffer)))
    }
}

/// The half of an [`Upgraded`] connection that writes. Under TLS, flush it after a message.
#[derive(Debug)]
pub struct WriteHalf(Arc<Shared>);

impl WriteHalf {
    /// Tells the client that nothing more will be written.
    pub fn shutdown(&mut self) -> io::Result<()> {
        self.wait(|stream, cx| stream.poll_shutdown(cx))
    }

    fn wait<T>(
        &self,
        poll: impl Fn(Pin<&mut hyper::upgrade::Upgraded>, &mut task::Context) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        let timeout = self.0.counted.connection.limits().write_timeout;
        self.0.wait(Some(timeout), ErrorKind::TimedOut, |cx| poll(Pin::new(&mut lock(&self.0.stream)), cx))
    }
}

impl Write for WriteHalf {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|stream, cx| stream.poll_write(cx, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait(|stream, cx| stream.poll_flush(cx))
    }
}

/// A waker that leaves a message in a channel.
struct Bell(Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // A full channel has been rung already.
        _ = self.0.try_send(());
    }
}
