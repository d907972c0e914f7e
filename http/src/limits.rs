//! What a client may ask of the server.

use std::time::Duration;

/// Bounds on what a client may send, and on how long it may take. `Duration::MAX` turns a timeout off.
///
/// ```
/// use gmp_http::{Limits, Server};
///
/// let server = Server::bind("127.0.0.1:0")?.limits(Limits { body_size: 1 << 30, ..Limits::default() });
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The bytes in a request's head, which is its first line and its headers. More get 431. The default is 32 KiB.
    pub head_size: usize,
    /// The headers in a request. More get 431. The default is 100.
    pub headers: usize,
    /// The time from the first byte of an HTTP/1 request to the end of its head. A slower one gets 408. A TLS
    /// handshake has as long. The default is 10 s.
    pub head_timeout: Duration,
    /// The bytes in a request's body. More get 413. The default is 16 MiB.
    pub body_size: u64,
    /// The time that a handler may spend waiting for a request's body, over all its reads. A slower body gets 408.
    /// The default is 60 s.
    pub body_timeout: Duration,
    /// The time that a client has to take the next 64 KiB of a response. A slower client is disconnected. The default
    /// is 60 s.
    pub write_timeout: Duration,
    /// The time that a connection stays open without a request. The default is 120 s.
    pub idle_timeout: Duration,
    /// The requests in progress on one HTTP/2 connection. More are reset with `REFUSED_STREAM`. The default is 200.
    pub http2_streams: u32,
    /// The requests that an HTTP/2 client may have reset and the server has yet to get rid of. If more are waiting for
    /// a handler, the connection ends with `ENHANCE_YOUR_CALM`. While a connection has as many handlers running as
    /// this limit and [`http2_streams`](Self::http2_streams) together, its new requests get 429. The default is 50.
    pub http2_resets: usize,
    /// The time that requests have to finish once the server is told to stop. Then their contexts are cancelled and
    /// their connections closed. The default is 30 s.
    pub shutdown_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head_size: 32 << 10,
            headers: 100,
            head_timeout: Duration::from_secs(10),
            body_size: 16 << 20,
            body_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(120),
            http2_streams: 200,
            http2_resets: 50,
            shutdown_timeout: Duration::from_secs(30),
        }
    }
}
