//! An HTTP server whose handlers are plain functions.
//!
//! Each request runs in a goroutine of its own, so a handler may block: on a database, a channel or another server.
//! The protocols are [hyper]'s: HTTP/1.1 and HTTP/2, in the clear or over TLS.
//!
//! ```
//! use gmp::Context;
//! use gmp_http::{Response, Server};
//! use std::io::{self, Write};
//!
//! let server = Server::bind("127.0.0.1:0")?;
//! let mut client = gmp::net::TcpStream::connect(server.local_addr()?)?;
//! let (context, stop) = Context::background().with_cancel();
//! let serving = gmp::spawn(move || {
//!     server.serve(&context, |request| Response::new(format!("You asked for {}", request.uri()).into()))
//! });
//!
//! client.write_all(b"GET /tea HTTP/1.0\r\n\r\n")?;
//! assert!(io::read_to_string(client)?.ends_with("You asked for /tea"));
//! stop.cancel();
//! serving.join().unwrap()?;
//! # io::Result::Ok(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | listen, and stop gracefully | [`Server`] |
//! | bound what a client may send, and how slowly | [`Limits`] |
//! | choose a handler by method and path | [`Router`] |
//! | learn that the client has gone, or who it is | [`RequestExt`] |
//! | stream a body in either direction | [`Body`] |
//! | take over a connection, as for a WebSocket | [`on_upgrade`] |
//! | serve an axum `Router` or another tower service | [`tower`] |

#![cfg(unix)]
#![warn(missing_docs)]

// Each module uses only those above it.
mod alarm;
mod limits;
mod task;
mod transport;

mod body;
mod pipe;
mod request;

mod shared;

mod incoming;
mod outgoing;
mod upgrade;

mod exchange;

mod connection;

mod router;
mod server;
mod tower;

pub use body::Body;
pub use http;
pub use limits::Limits;
pub use pipe::BodyWriter;
pub use request::RequestExt;
pub use router::Router;
#[cfg(feature = "tls")]
pub use rustls;
pub use server::Server;
pub use tower::tower;
pub use upgrade::{ReadHalf, Upgraded, WriteHalf, on_upgrade};

/// The manual's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/service.md")]
struct Manual;

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What a handler takes. [`RequestExt`] adds methods to it.
pub type Request = http::Request<Body>;
/// What a handler returns.
pub type Response = http::Response<Body>;

/// A response of plain text.
///
/// ```
/// let response = gmp_http::text(gmp_http::http::StatusCode::GONE, "It has been eaten.\n");
/// assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
/// ```
pub fn text(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// A response whose body only repeats its status.
fn status_only(status: StatusCode) -> Response {
    text(status, status.to_string())
}

/// The crate's locks are also taken in destructors, where a second panic would abort the process.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
