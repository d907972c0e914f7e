//! Servers in this process, and handlers that several tests use.

pub use crate::measures::*;
pub use crate::support::*;

use crate::client::Client;
use gmp::chan::{self, Receiver, Sender};
use gmp::{Cancel, Context, JoinHandle};
use gmp_http::{Body, Limits, Request, RequestExt, Response, Server};
use std::io::{self, Write};
use std::net::SocketAddr;

pub const ANY_PORT: &str = "127.0.0.1:0";
pub const GET: &str = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n")
}

/// Limits whose timeouts no test sits out.
pub fn patient() -> Limits {
    Limits {
        head_timeout: HOUR,
        body_timeout: HOUR,
        write_timeout: HOUR,
        idle_timeout: HOUR,
        shutdown_timeout: HOUR,
        ..Limits::default()
    }
}

pub fn bind() -> Server {
    Server::bind(ANY_PORT).unwrap().limits(patient())
}

pub fn serve(handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Running {
    Running::start(bind(), handler)
}

pub fn serve_with(limits: Limits, handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Running {
    Running::start(bind().limits(limits), handler)
}

pub struct Running {
    pub address: SocketAddr,
    pub stop: Cancel,
    pub serving: JoinHandle<io::Result<()>>,
}

impl Running {
    pub fn start(server: Server, handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        let (context, stop) = Context::background().with_cancel();
        let address = server.local_addr().unwrap();
        Self { address, stop, serving: gmp::spawn(move || server.serve(&context, handler)) }
    }

    pub fn send(&self, text: &str) -> Client {
        Client::start(self.address, text)
    }

    /// Stops the server, and returns what `serve` does.
    pub fn finish(mut self) -> io::Result<()> {
        self.stop.cancel();
        assert!(self.serving.wait_timeout(HANG), "the server does not stop");
        self.serving.join().unwrap()
    }
}

#[track_caller]
pub fn next<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(HANG).unwrap()
}

#[track_caller]
pub fn await_cancel(context: &Context) {
    _ = context.done().recv_timeout(HANG);
    assert!(context.is_cancelled());
}

pub fn hello(_: Request) -> Response {
    Response::new("hello".into())
}

/// Reads the whole body, and then returns it. It answers 200 even if the read fails.
pub fn echo(request: Request) -> Response {
    Response::new(io::read_to_string(request.into_body()).unwrap_or_default().into())
}

/// A request that waits for the test to answer it.
pub struct Call {
    pub context: Context,
    reply: Sender<Response>,
}

impl Call {
    pub fn answer(self, body: impl Into<Body>) {
        self.reply.send(Response::new(body.into())).unwrap();
    }
}

/// A handler that passes its requests to the test.
pub fn by_hand() -> (impl Fn(Request) -> Response, Receiver<Call>) {
    let (sender, calls) = chan::unbounded();
    let handler = move |request: Request| {
        let (reply, response) = chan::bounded(1);
        _ = sender.send(Call { context: request.context().clone(), reply });
        response.recv().unwrap_or_default()
    };
    (handler, calls)
}

/// A handler whose responses never end, and the errors that stop their writers.
pub fn endless() -> (impl Fn(Request) -> Response, Receiver<io::Error>) {
    let (sender, errors) = chan::unbounded();
    let handler = move |_| {
        let sender = sender.clone();
        Response::new(Body::from_writer(move |out| {
            let error = std::iter::repeat_with(|| out.write_all(&[b'a'; 1 << 14])).find_map(Result::err);
            _ = sender.send(error.unwrap());
            Ok(())
        }))
    };
    (handler, errors)
}

/// Text in which a piece out of place would show.
pub fn counting(length: usize) -> String {
    let mut text = String::new();
    while text.len() < length {
        text += &format!("{} ", text.len());
    }
    text.truncate(length);
    text
}
