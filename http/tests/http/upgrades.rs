//! Connections that leave HTTP.

use crate::client::{self, Client};
use crate::fixtures::*;
use gmp::{chan, select};
use gmp_http::http::StatusCode;
use gmp_http::{Body, Limits, Request, Response, Upgraded};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::{Message, WebSocket, protocol::Role};

const UPGRADE: &str = "GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: test\r\n\r\n";

/// Gives both ends of an upgraded connection to the test. `early` is sent along with the request.
fn upgraded(limits: Limits, early: &str) -> (Running, Client, Upgraded) {
    let (sender, streams) = chan::unbounded();
    let server = serve_with(limits, move |request| {
        let sender = sender.clone();
        gmp_http::on_upgrade(request, move |stream| sender.send(stream));
        gmp_http::text(StatusCode::SWITCHING_PROTOCOLS, "")
    });
    let mut client = server.send(&format!("{UPGRADE}{early}"));
    client.expect_head(101);
    (server, client, next(&streams))
}

pub fn echo_socket(request: Request) -> Response {
    let response = create_response_with_body(&request, Body::empty).unwrap();
    gmp_http::on_upgrade(request, |stream| {
        let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
        while let Ok(message @ Message::Text(_)) = socket.read() {
            socket.send(message).unwrap();
        }
    });
    response
}

pub fn assert_socket_echoes(stream: impl Read + Write) {
    let Ok((mut socket, _)) = tungstenite::client("ws://test/", stream) else { panic!("the handshake fails") };
    for text in ["short".into(), counting(1 << 20)] {
        socket.send(text.clone().into()).unwrap();
        assert!(socket.read().unwrap().to_text().unwrap() == text);
    }
}

#[test]
fn a_websocket_echoes() {
    let server = serve(echo_socket);
    assert_socket_echoes(client::connect(server.address));
    server.finish().unwrap();
}

#[test]
fn bytes_that_come_with_the_request_are_kept_and_each_half_has_its_own_end() {
    let (server, client, stream) = upgraded(patient(), "early ");
    let (reader, mut writer) = stream.split();
    let reading = gmp::spawn(|| io::read_to_string(reader).unwrap());
    writer.write_all(b"bye").unwrap();
    writer.shutdown().unwrap();
    assert_eq!(io::read_to_string(client.0.get_ref()).unwrap(), "bye");
    client.send("late");
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(reading.join().unwrap(), "early late");
    drop(writer);
    server.finish().unwrap();
}

#[test]
fn select_waits_for_input_and_for_its_end() {
    let (_server, client, mut stream) = upgraded(patient(), "");
    stream.set_read_timeout(Some(Duration::ZERO));
    assert!(stream.readable().is_empty());
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    let mut read = |cause: &dyn Fn()| {
        let (readable, mut buffer) = (stream.readable(), [0; 8]);
        cause();
        select! {
            recv(readable) -> _ => {},
            recv(chan::after(HANG)) -> _ => panic!("it never becomes readable"),
        }
        // Asking again must lose nothing.
        next(&stream.readable());
        let count = stream.read(&mut buffer).unwrap();
        buffer[..count].to_vec()
    };
    assert_eq!(read(&|| client.send("ping")), b"ping");
    assert_eq!(read(&|| client.0.get_ref().shutdown(Shutdown::Write).unwrap()), b"");
}

#[test]
fn a_write_that_the_client_does_not_take_times_out() {
    let (_server, _deaf, mut stream) = upgraded(Limits { write_timeout: ms(50), ..patient() }, "");
    assert_eq!(io::copy(&mut io::repeat(0), &mut stream).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_stop_cancels_the_context_and_later_fails_the_reads() {
    let (server, client, mut stream) = upgraded(Limits { shutdown_timeout: ms(50), ..patient() }, "");
    let context = stream.context().clone();
    assert!(!context.is_cancelled());
    let reading = gmp::spawn(move || stream.read(&mut [0]));
    assert_eq!(server.finish().unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(context.is_cancelled());
    assert_eq!(reading.join().unwrap().unwrap_err().kind(), ErrorKind::ConnectionAborted);
    client.expect_end();
}

#[test]
fn after_another_status_the_connection_stays_with_http() {
    let (sender, streams) = chan::unbounded();
    let server = serve(move |request| {
        let sender = sender.clone();
        gmp_http::on_upgrade(request, move |stream| sender.send(stream));
        gmp_http::text(StatusCode::FORBIDDEN, "no")
    });
    let mut client = server.send(&format!("{UPGRADE}{GET}"));
    client.expect(403);
    client.expect(403);
    server.finish().unwrap();
    assert!(streams.recv().is_err());
}
