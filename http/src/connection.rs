//! A connection from its first byte to its close, and the timeouts along the way.
//!
//! It is a future, so it has no stack while it waits. Handlers never run here: each has a goroutine of its own, and so
//! this task is free to notice that the client has gone.

use crate::alarm::{Alarm, deadline};
use crate::exchange::Service;
use crate::shared::Connection;
use crate::task::Executor;
use crate::transport::{self, Protocol, Transport};
use gmp::net::TcpStream;
use gmp::time;
use hyper::server::conn::http2;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// How long a client has to acknowledge that the server is closing the connection.
const LINGER: Duration = Duration::from_millis(500);

/// hyper gives no way to answer a head that it has not finished reading.
const TOO_SLOW: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

pub async fn serve(stream: TcpStream, connection: Arc<Connection>) {
    let mut timer = Timer { connection: connection.clone(), alarm: Alarm::default(), phase: None };
    let Some(transport) = open(stream, &mut timer).await else { return };
    let mut task = Task { connection, transport, timer };
    // Each is boxed, so that a connection takes only the memory that its own protocol needs.
    match poll_fn(|cx| task.poll_protocol(cx)).await {
        Ok(Protocol::Http1) => Box::pin(task.serve_http1()).await,
        Ok(Protocol::Http2) => Box::pin(task.serve_http2()).await,
        Err(Ending::TimedOut(Phase::Head(_))) => task.refuse_slow_head().await,
        Err(_) => {}
    }
}

/// Does the TLS handshake, if there is one.
#[cfg_attr(not(feature = "tls"), expect(unused_variables))]
async fn open(stream: TcpStream, timer: &mut Timer) -> Option<Transport> {
    // hyper gathers a response into few writes by itself.
    stream.set_nodelay(true).ok()?;
    #[cfg(feature = "tls")]
    if let Some(acceptor) = &timer.connection.site.tls {
        let handshake = Box::pin(acceptor.accept(stream));
        return timer.within(Phase::Handshake, handshake).await?.ok().map(Transport::new);
    }
    Some(Transport::new(stream))
}

/// What a connection is waiting for. A number counts what it has finished, so that progress makes a new phase.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The end of the TLS handshake.
    Handshake,
    /// The first byte of a request.
    Idle(usize),
    /// The rest of an HTTP/1 request's head.
    Head(usize),
    /// A handler, or a request's body, which has a timeout of its own.
    Serving,
    /// The client, to take a part of a response.
    Sending(usize),
    /// The client, to acknowledge the close.
    Closing,
}

enum Ending {
    /// hyper has finished with the connection.
    Finished,
    /// hyper has given up, as when a body has failed or a request is malformed.
    Failed,
    TimedOut(Phase),
    /// The server is stopping, and does not wait for this connection.
    Stopped,
}

struct Timer {
    connection: Arc<Connection>,
    alarm: Alarm,
    /// The latest phase, and its deadline if it has one.
    phase: Option<(Phase, Option<Instant>)>,
}

impl Timer {
    fn phase(&self) -> Option<Phase> {
        self.phase.map(|(phase, _)| phase)
    }

    /// It is ready if the connection has been in `phase` for too long, or must close because the server has stopped.
    fn poll(&mut self, cx: &mut Context, phase: Phase) -> Poll<Ending> {
        let site = &self.connection.site;
        if site.aborting.is_cancelled() || phase == Phase::Handshake && site.stopping.is_cancelled() {
            return Poll::Ready(Ending::Stopped);
        }
        let limits = self.connection.limits();
        let limit = match phase {
            Phase::Idle(_) => limits.idle_timeout,
            Phase::Handshake | Phase::Head(_) => limits.head_timeout,
            Phase::Sending(_) => limits.write_timeout,
            Phase::Closing => LINGER,
            Phase::Serving => {
                self.phase = Some((phase, None));
                return Poll::Pending;
            }
        };
        let now = time::now();
        let deadline = match self.phase {
            Some((latest, Some(deadline))) if latest == phase => deadline,
            _ => deadline(now, limit),
        };
        self.phase = Some((phase, Some(deadline)));
        if now >= deadline {
            return Poll::Ready(Ending::TimedOut(phase));
        }
        self.alarm.wake_by(deadline, now, cx.waker());
        Poll::Pending
    }

    /// Gives `future` the time that `phase` may take.
    async fn within<T>(&mut self, phase: Phase, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        self.phase = None;
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.poll(cx, phase).map(|_| None),
        })
        .await
    }
}

struct Task {
    connection: Arc<Connection>,
    transport: Transport,
    timer: Timer,
}

impl Task {
    fn is_stopping(&self) -> bool {
        self.connection.site.stopping.is_cancelled()
    }

    /// The phase as far as the requests and the responses decide it.
    fn phase(&self, transport: &transport::State) -> Phase {
        let Connection { requests, chunks, .. } = &*self.connection;
        if chunks.in_progress() > 0 || transport.is_blocked {
            Phase::Sending(chunks.ended())
        } else if requests.in_progress() > 0 {
            Phase::Serving
        } else {
            Phase::Idle(requests.ended())
        }
    }

    fn poll_protocol(&mut self, cx: &mut Context) -> Poll<Result<Protocol, Ending>> {
        let mut transport = self.transport.state();
        if let Poll::Ready(protocol) = transport.poll_protocol(cx) {
            return Poll::Ready(Ok(protocol));
        }
        if !transport.has_unread() && self.is_stopping() {
            return Poll::Ready(Err(Ending::Stopped));
        }
        self.timer.poll(cx, if transport.has_unread() { Phase::Head(0) } else { Phase::Idle(0) }).map(Err)
    }

    async fn serve_http1(&mut self) {
        let service = Service(self.connection.clone());
        let mut http = self.connection.site.http1.serve_connection(self.transport.clone(), service).with_upgrades();
        let ending = poll_fn(|cx| {
            let is_stopping = self.is_stopping();
            // Before the poll, which may write the response's head. Between requests hyper would close at once, even
            // if the next has begun to arrive.
            if is_stopping && self.connection.requests.in_progress() > 0 {
                Pin::new(&mut http).graceful_shutdown();
            }
            if let Poll::Ready(result) = Pin::new(&mut http).poll(cx) {
                return Poll::Ready(if result.is_ok() { Ending::Finished } else { Ending::Failed });
            }
            match self.http1_phase(cx) {
                Phase::Idle(_) if is_stopping => Poll::Ready(Ending::Stopped),
                phase => self.timer.poll(cx, phase),
            }
        })
        .await;

        // After an upgrade there are no parts, and the socket is no longer this task's.
        let Some(unparsed) = http.into_parts().map(|parts| parts.read_buf) else { return };
        match ending {
            Ending::Finished => self.close().await,
            _ if self.connection.close_may_end_body.load(Relaxed) => self.transport.state().reset_on_close(),
            Ending::Failed => self.close().await,
            // Some clients end a body with a line break, which begins no request.
            Ending::TimedOut(Phase::Head(_) | Phase::Idle(_)) if !unparsed.trim_ascii().is_empty() => {
                self.refuse_slow_head().await;
            }
            // Under TLS this tells the client that nothing has been lost.
            Ending::TimedOut(_) | Ending::Stopped => self.transport.state().try_shutdown(),
        }
    }

    /// Also watches whether the client leaves during a request.
    fn http1_phase(&self, cx: &mut Context) -> Phase {
        let mut transport = self.transport.state();
        let has_received = std::mem::take(&mut transport.has_received);
        match self.phase(&transport) {
            // What arrives in a poll that ends a request may be that request's, so it starts no head.
            Phase::Idle(ended) => match self.timer.phase().unwrap_or(Phase::Idle(0)) {
                Phase::Head(earlier) if earlier == ended => Phase::Head(ended),
                Phase::Idle(earlier) if earlier == ended && has_received => Phase::Head(ended),
                _ => Phase::Idle(ended),
            },
            busy => {
                transport.watch_for_end(cx);
                if transport.has_ended && !self.connection.client_has_left.swap(true, Relaxed) {
                    // The request sees the flag when hyper next polls it.
                    cx.waker().wake_by_ref();
                }
                busy
            }
        }
    }

    async fn serve_http2(&mut self) {
        let limits = self.connection.limits();
        let mut http = http2::Builder::new(Executor)
            .max_concurrent_streams(limits.http2_streams)
            .max_pending_accept_reset_streams(limits.http2_resets)
            .max_header_list_size(limits.head_size.try_into().unwrap_or(u32::MAX))
            .serve_connection(self.transport.clone(), Service(self.connection.clone()));
        let mut has_said_goodbye = false;
        let ending = poll_fn(|cx| {
            loop {
                if Pin::new(&mut http).poll(cx).is_ready() {
                    return Poll::Ready(Ending::Finished);
                }
                let phase = match self.phase(&self.transport.state()) {
                    Phase::Idle(_) if has_said_goodbye => Phase::Closing,
                    phase => phase,
                };
                match self.timer.poll(cx, phase) {
                    Poll::Ready(Ending::TimedOut(Phase::Idle(_))) => {}
                    Poll::Pending if !has_said_goodbye && self.is_stopping() => {}
                    other => return other,
                }
                has_said_goodbye = true;
                Pin::new(&mut http).graceful_shutdown();
            }
        })
        .await;
        drop(http);
        if let Ending::Finished = ending {
            self.close().await;
        }
    }

    async fn refuse_slow_head(&mut self) {
        let (transport, mut rest) = (&self.transport, TOO_SLOW);
        let write = poll_fn(|cx| {
            while !rest.is_empty() {
                rest = &rest[ready!(transport.state().poll_write(cx, rest))?..];
            }
            Poll::Ready(io::Result::Ok(()))
        });
        if let Some(Ok(())) = self.timer.within(Phase::Closing, write).await {
            self.close().await;
        }
    }

    /// Closing a socket with input unread sends a reset, which can overtake the last response. So this reads on for a
    /// moment.
    async fn close(&mut self) {
        let transport = &self.transport;
        let close = async {
            // It fails if hyper has done it already.
            _ = poll_fn(|cx| transport.state().poll_shutdown(cx)).await;
            poll_fn(|cx| transport.state().poll_discard(cx)).await;
        };
        self.timer.within(Phase::Closing, close).await;
    }
}
