//! One request and its response: the checks before the handler, the handler's goroutine, and what hyper gets back.

use crate::incoming::{Fault, LimitedBody};
use crate::outgoing::{Outgoing, Unanswered};
use crate::shared::{Connection, Counted, Place};
use crate::upgrade::Upgradable;
use crate::{Body, Request, Response, status_only};
use gmp::Context;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, HeaderValue, TRANSFER_ENCODING};
use http::{Method, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};
use tokio::sync::oneshot;

/// What hyper calls for each request on a connection.
pub struct Service(pub Arc<Connection>);

impl hyper::service::Service<http::Request<Incoming>> for Service {
    type Response = http::Response<Outgoing>;
    type Error = Infallible;
    type Future = Exchange;

    fn call(&self, request: http::Request<Incoming>) -> Exchange {
        let version = request.version();
        let is_head = request.method() == Method::HEAD;
        let place = if version == Version::HTTP_2 { Place::Elsewhere } else { Place::ConnectionTask };
        let counted = Counted::request(&self.0, place);
        let (context, cancel) = self.0.values.with_cancel();
        let (reply, response) = oneshot::channel();
        let refusal = self.check(&request).err();
        let fault = match refusal {
            Some(status) => Some(Arc::new(status.into())),
            None => (!request.body().is_end_stream()).then(Fault::default),
        };
        if refusal.is_none() {
            self.start_handler(self.prepare(request, context, fault.clone()), reply);
        }
        Exchange { response, fault, version, is_head, request: Some(Unanswered { cancel, counted }) }
    }
}

impl Service {
    /// Refuses what hyper lets through and no handler should see.
    fn check(&self, request: &http::Request<Incoming>) -> Result<(), StatusCode> {
        let (limits, headers) = (self.0.limits(), request.headers());
        let hosts = headers.get_all(HOST).iter().count();
        let mut encodings = headers.get_all(TRANSFER_ENCODING).iter();
        let most_handlers = limits.http2_resets.saturating_add(limits.http2_streams as usize);
        if hosts > 1 || hosts == 0 && request.version() == Version::HTTP_11 {
            Err(StatusCode::BAD_REQUEST)
        } else if headers.len() > limits.headers {
            Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE)
        } else if encodings.any(|encoding| !encoding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
            Err(StatusCode::NOT_IMPLEMENTED)
        } else if request.body().size_hint().lower() > limits.body_size {
            Err(StatusCode::PAYLOAD_TOO_LARGE)
        } else if request.version() == Version::HTTP_2 && self.0.http2_handlers.in_progress() >= most_handlers {
            Err(StatusCode::TOO_MANY_REQUESTS)
        } else {
            Ok(())
        }
    }

    /// `fault` is `None` if the request has no body.
    fn prepare(&self, request: http::Request<Incoming>, context: Context, fault: Option<Fault>) -> Request {
        let mut request = request.map(|incoming| match fault {
            Some(fault) => Body::from_stream(LimitedBody::new(incoming, &self.0, fault)),
            None => Body::empty(),
        });
        if request.extensions().get::<OnUpgrade>().is_some() {
            request.extensions_mut().insert(Upgradable(Arc::downgrade(&self.0)));
        }
        request.extensions_mut().insert(context);
        request
    }

    /// If the runtime has no goroutine to give, `reply` is dropped.
    fn start_handler(&self, request: Request, reply: oneshot::Sender<Response>) {
        let connection = self.0.clone();
        let running = (request.version() == Version::HTTP_2).then(|| Counted::http2_handler(&connection));
        _ = gmp::Builder::new().spawn(move || {
            // The panic hook has printed the message.
            let response = catch_unwind(AssertUnwindSafe(|| (connection.site.handler)(request)));
            drop(running);
            _ = reply.send(response.unwrap_or_else(|_| status_only(StatusCode::INTERNAL_SERVER_ERROR)));
        });
    }
}

/// Waits for the handler's response. hyper drops it if the request is reset or the connection fails.
pub struct Exchange {
    response: oneshot::Receiver<Response>,
    fault: Option<Fault>,
    version: Version,
    is_head: bool,
    /// It goes to the response's body.
    request: Option<Unanswered>,
}

impl Future for Exchange {
    type Output = Result<http::Response<Outgoing>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<Self::Output> {
        let polled = Pin::new(&mut self.response).poll(cx);
        let request = self.request.take().expect("it is not polled after its end");
        request.cancel_if_client_has_left();
        let Poll::Ready(response) = polled else {
            self.request = Some(request);
            return Poll::Pending;
        };
        let mut response = match self.fault.as_ref().and_then(|fault| fault.get()) {
            Some(&status) => self.refusal(status),
            None => response.unwrap_or_else(|_| status_only(StatusCode::SERVICE_UNAVAILABLE)),
        };
        remove_wrong_length(&mut response, self.is_head);
        if self.version == Version::HTTP_2 && self.is_head {
            remove_body(&mut response);
        }
        if self.version == Version::HTTP_10 && !self.is_head && !has_length(&response) {
            request.counted.connection.close_may_end_body.store(true, Relaxed);
        }
        Poll::Ready(Ok(response.map(|body| Outgoing { body, request })))
    }
}

impl Exchange {
    /// Under HTTP/1 it ends the connection, since the start of the next request is in doubt.
    fn refusal(&self, status: StatusCode) -> Response {
        let mut response = status_only(status);
        if self.version != Version::HTTP_2 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

fn has_length(response: &Response) -> bool {
    response.body().size_hint().exact().is_some() || response.headers().contains_key(CONTENT_LENGTH)
}

/// hyper would send a handler's `Content-Length` and then the whole body, so the client would wait for bytes that never
/// come, or take the rest for the next response. Without the header, hyper writes the right one.
fn remove_wrong_length(response: &mut Response, is_head: bool) {
    let Some(length) = response.body().size_hint().exact() else { return };
    // These two state the length of a body that they do not carry.
    if length == 0 && (is_head || response.status() == StatusCode::NOT_MODIFIED) {
        return;
    }
    let is_wrong = |stated: &HeaderValue| stated.to_str().ok().and_then(|text| text.parse().ok()) != Some(length);
    if response.headers().get_all(CONTENT_LENGTH).iter().any(is_wrong) {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
}

/// hyper does this for `HEAD` under HTTP/1 only.
fn remove_body(response: &mut Response) {
    if let Some(length @ 1..) = std::mem::take(response.body_mut()).size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
}
