//! HTTP/2, with the `h2` crate as the client, and with bare frames where that is too well behaved.

use crate::fixtures::*;
use bytes::Bytes;
use gmp::block_on;
use gmp_http::http::{self, Method};
use gmp_http::{Body, Limits, Response};
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, RecvStream, SendStream};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

pub struct Client(SendRequest<Bytes>);

fn wait<T>(future: impl Future<Output = T>) -> T {
    let (context, _cancel) = gmp::Context::background().with_timeout(HANG);
    context.block_on(future).unwrap()
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let (requests, connection) =
            wait(h2::client::handshake(gmp::net::TcpStream::connect(address).unwrap())).unwrap();
        gmp::spawn(|| block_on(connection));
        Self(requests)
    }

    /// The request's body is left open.
    fn begin(&self, request: http::request::Builder) -> (ResponseFuture, SendStream<Bytes>) {
        wait(self.0.clone().ready()).unwrap().send_request(request.body(()).unwrap(), false).unwrap()
    }

    fn send(&self, request: http::request::Builder, body: &str) -> ResponseFuture {
        let (response, mut stream) = self.begin(request);
        // The server may have answered and reset the stream already.
        _ = stream.send_data(body.to_owned().into(), true);
        response
    }

    pub fn get(&self, path: &str) -> http::Response<String> {
        whole(self.send(to(path), ""))
    }
}

fn to(path: &str) -> http::request::Builder {
    http::Request::get(format!("http://test{path}"))
}

fn post() -> http::request::Builder {
    to("/").method(Method::POST)
}

fn piece(body: &mut RecvStream) -> Option<String> {
    let data = wait(body.data())?.unwrap();
    body.flow_control().release_capacity(data.len()).unwrap();
    Some(String::from_utf8(data.into()).unwrap())
}

fn whole(response: ResponseFuture) -> http::Response<String> {
    wait(response).unwrap().map(|mut body| std::iter::from_fn(|| piece(&mut body)).collect())
}

#[test]
fn requests_on_one_connection_run_at_once_and_end_in_any_order() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let client = Client::connect(server.address);
    let (first, first_call) = (client.send(to("/"), ""), next(&calls));
    let (second, second_call) = (client.send(to("/"), ""), next(&calls));
    second_call.answer("second");
    assert_eq!(whole(second).body(), "second");
    first_call.answer("first");
    assert_eq!(whole(first).body(), "first");
    server.finish().unwrap();
}

#[test]
fn bodies_stream_both_ways_and_may_exceed_the_windows() {
    let server = serve(|request| match request.uri().path() {
        "/lines" => Response::new(Body::from_writer(|out| {
            request.into_body().lines().try_for_each(|line| out.write_all(line?.as_bytes()))
        })),
        _ => echo(request),
    });
    let client = Client::connect(server.address);
    let (response, mut stream) = client.begin(to("/lines"));
    let mut body = wait(response).unwrap().into_body();
    for word in ["one", "two"] {
        stream.send_data(format!("{word}\n").into(), false).unwrap();
        assert_eq!(piece(&mut body).unwrap(), word);
    }
    let text = counting(3 << 20);
    assert!(*whole(client.send(post(), &text)).body() == text);
}

#[test]
fn head_gets_the_length_and_no_body() {
    let server = serve(hello);
    let response = whole(Client::connect(server.address).send(to("/").method(Method::HEAD), ""));
    assert_eq!(response.headers()["content-length"], "5");
    assert_eq!(response.body(), "");
}

#[test]
fn a_panic_gives_500_and_spares_the_other_streams() {
    let (handler, calls) = by_hand();
    let server =
        serve(move |request| if request.uri().path() == "/panic" { panic_quietly() } else { handler(request) });
    let client = Client::connect(server.address);
    let (other, call) = (client.send(to("/"), ""), next(&calls));
    assert_eq!(client.get("/panic").status(), 500);
    call.answer("fine");
    assert_eq!(whole(other).body(), "fine");
}

#[test]
fn a_reset_cancels_its_own_request_and_a_close_cancels_all() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let mut client = Frames::connect(server.address);
    let [first, second] = [1, 3].map(|stream| {
        client.request(stream);
        next(&calls)
    });
    client.reset(1);
    await_cancel(&first.context);
    assert!(!second.context.is_cancelled());
    drop(client);
    await_cancel(&second.context);
}

#[test]
fn the_limits_on_heads_and_bodies_give_their_statuses_and_spare_the_connection() {
    let server = serve_with(Limits { head_size: 1000, headers: 3, body_size: 4, ..patient() }, echo);
    let client = Client::connect(server.address);
    let status = |request, body| wait(client.send(request, body)).unwrap().status();
    assert_eq!(status(post().header("a", "a".repeat(1000)), ""), 431);
    assert_eq!(status((0..4).fold(post(), |request, _| request.header("a", "b")), ""), 431);
    assert_eq!(status(post().header("content-length", 5), "abcde"), 413);
    assert_eq!(status(post(), "abcde"), 413);
    assert_eq!(status(post(), "abcd"), 200);
}

#[test]
fn a_slow_body_gets_408() {
    let server = serve_with(Limits { body_timeout: ms(50), ..patient() }, echo);
    let client = Client::connect(server.address);
    let (response, _open) = client.begin(post());
    assert_eq!(wait(response).unwrap().status(), 408);
}

#[test]
fn a_client_that_opens_no_window_is_disconnected() {
    let (handler, errors) = endless();
    let server = serve_with(Limits { write_timeout: ms(50), ..patient() }, handler);
    let mut client = Frames::connect(server.address);
    client.request(1);
    io::copy(&mut client.0, &mut io::sink()).unwrap();
    assert_eq!(next(&errors).kind(), ErrorKind::BrokenPipe);
}

#[test]
fn a_stream_beyond_the_limit_is_refused() {
    let (handler, calls) = by_hand();
    let server = serve_with(Limits { http2_streams: 2, ..patient() }, handler);
    let mut client = Frames::connect(server.address);
    for stream in [1, 3, 5] {
        client.request(stream);
    }
    let (stream, payload) = client.expect(RESET);
    assert_eq!((stream, reason(&payload)), (5, Reason::REFUSED_STREAM));
    let _both = [next(&calls), next(&calls)];
    assert!(calls.is_empty());
}

#[test]
fn a_burst_of_resets_ends_the_connection() {
    let server = serve_with(Limits { http2_resets: 5, ..patient() }, hello);
    let mut client = Frames::connect(server.address);
    let burst = (0..20).flat_map(|count| [request_frame(2 * count + 1), reset_frame(2 * count + 1)]);
    client.0.write_all(&burst.flatten().collect::<Vec<_>>()).unwrap();
    assert_eq!(reason(&client.expect(GO_AWAY).1[4..]), Reason::ENHANCE_YOUR_CALM);
}

#[test]
fn resets_cannot_pile_up_handlers_beyond_the_limits() {
    let (handler, calls) = by_hand();
    let server = serve_with(Limits { http2_streams: 2, http2_resets: 3, ..patient() }, handler);
    let client = Client::connect(server.address);
    let abandoned = [(); 5].map(|()| {
        let (_response, mut stream) = client.begin(to("/"));
        let call = next(&calls);
        stream.send_reset(Reason::CANCEL);
        await_cancel(&call.context);
        call
    });
    assert_eq!(wait(client.send(to("/"), "")).unwrap().status(), 429);
    drop((abandoned, calls));
    eventually(|| wait(client.send(to("/"), "")).unwrap().status() == 200);
}

#[test]
fn an_idle_connection_is_told_to_go_and_closed_even_if_it_does_not_answer() {
    let server = serve_with(Limits { idle_timeout: ms(500), ..patient() }, hello);
    let mut client = Frames::connect(server.address);
    client.request(1);
    assert_eq!(client.expect(DATA).1, b"hello");
    assert_eq!(reason(&client.expect(GO_AWAY).1[4..]), Reason::NO_ERROR);
    io::copy(&mut client.0, &mut io::sink()).unwrap();
}

#[test]
fn a_stop_tells_the_client_to_go_and_finishes_its_requests() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let mut client = Frames::connect(server.address);
    client.request(1);
    let call = next(&calls);
    server.stop.cancel();
    assert_eq!(reason(&client.expect(GO_AWAY).1[4..]), Reason::NO_ERROR);
    call.answer("finished");
    assert_eq!(client.expect(DATA).1, b"finished");
    server.finish().unwrap();
}

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GO_AWAY: u8 = 7;

/// A client that answers nothing and opens no window.
struct Frames(TcpStream);

impl Frames {
    fn connect(address: SocketAddr) -> Self {
        let mut stream = crate::client::connect(address);
        stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        stream.write_all(&frame(SETTINGS, 0, 0, &[])).unwrap();
        Self(stream)
    }

    fn request(&mut self, stream: u32) {
        self.0.write_all(&request_frame(stream)).unwrap();
    }

    fn reset(&mut self, stream: u32) {
        self.0.write_all(&reset_frame(stream)).unwrap();
    }

    /// The stream and the payload of the next frame of this kind.
    fn expect(&mut self, kind: u8) -> (u32, Vec<u8>) {
        loop {
            let mut head = [0; 9];
            self.0.read_exact(&mut head).unwrap();
            let mut payload = vec![0; number(&head) as usize >> 8];
            self.0.read_exact(&mut payload).unwrap();
            if head[3] == kind {
                return (number(&head[5..]), payload);
            }
        }
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

fn request_frame(stream: u32) -> Vec<u8> {
    const ENDS_HEADERS_AND_STREAM: u8 = 5;
    // GET, http and /, from HPACK's static table.
    frame(HEADERS, ENDS_HEADERS_AND_STREAM, stream, &[0x82, 0x86, 0x84])
}

fn reset_frame(stream: u32) -> Vec<u8> {
    frame(RESET, 0, stream, &u32::from(Reason::CANCEL).to_be_bytes())
}

fn number(bytes: &[u8]) -> u32 {
    u32::from_be_bytes(*bytes.first_chunk().unwrap())
}

fn reason(bytes: &[u8]) -> Reason {
    number(bytes).into()
}
