//! A request's body, under the limits on its size and its time.

use crate::alarm::{Alarm, deadline};
use crate::body::PolledFrame;
use crate::shared::{Connection, Counted, Place};
use bytes::Bytes;
use gmp::time;
use http::StatusCode;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// The status that the client has earned with a bad body. It replaces the handler's response.
pub type Fault = Arc<OnceLock<StatusCode>>;

pub struct LimitedBody {
    incoming: Incoming,
    fault: Fault,
    bytes_left: u64,
    time_left: Duration,
    /// When the reader began its present wait.
    waiting_since: Option<Instant>,
    alarm: Alarm,
    /// The connection is not idle while a body is arriving, even if the response has been sent.
    arriving: Option<Counted>,
}

impl LimitedBody {
    pub fn new(incoming: Incoming, connection: &Arc<Connection>, fault: Fault) -> Self {
        Self {
            incoming,
            fault,
            bytes_left: connection.limits().body_size,
            time_left: connection.limits().body_timeout,
            waiting_since: None,
            alarm: Alarm::default(),
            arriving: Some(Counted::request(connection, Place::Elsewhere)),
        }
    }

    fn fail(&self, status: StatusCode, error: io::Error) -> PolledFrame {
        self.fault.get_or_init(|| status);
        Poll::Ready(Some(Err(error)))
    }

    fn wait(&mut self, cx: &mut Context) -> PolledFrame {
        let now = time::now();
        let deadline = deadline(*self.waiting_since.get_or_insert(now), self.time_left);
        if now >= deadline {
            let error = io::Error::new(ErrorKind::TimedOut, "the request's body is too slow");
            return self.fail(StatusCode::REQUEST_TIMEOUT, error);
        }
        self.alarm.wake_by(deadline, now, cx.waker());
        Poll::Pending
    }
}

impl Body for LimitedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) else { return self.wait(cx) };
        if let Some(since) = self.waiting_since.take() {
            self.time_left = self.time_left.saturating_sub(time::now() - since);
        }
        if self.incoming.is_end_stream() {
            self.arriving = None;
        }
        let frame = match frame {
            None => return Poll::Ready(None),
            Some(Err(error)) => return self.fail(StatusCode::BAD_REQUEST, io::Error::other(error)),
            Some(Ok(frame)) => frame,
        };
        let Some(left) = self.bytes_left.checked_sub(frame.data_ref().map_or(0, Bytes::len) as u64) else {
            let error = io::Error::new(ErrorKind::InvalidData, "the request's body is too large");
            return self.fail(StatusCode::PAYLOAD_TOO_LARGE, error);
        };
        self.bytes_left = left;
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}
