//! `hyper_server ADDRESS`: the peer of `gmp_server` for a trivial handler.

#[path = "shared/listen.rs"]
mod listen;

use std::convert::Infallible;

use http_body_util::Full;
use hyper::Response;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

#[tokio::main]
async fn main() {
    let listener = listen::listen();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let greet = service_fn(async |_| {
            let mut response = Response::new(Full::new(Bytes::from_static(b"Hello, World!\n")));
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
            Ok::<_, Infallible>(response)
        });
        // For so small a body, one plain write is faster than a vectored one.
        tokio::spawn(http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), greet));
    }
}
