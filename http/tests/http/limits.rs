//! Each limit under HTTP/1, at its edge and beyond.

use crate::client::Client;
use crate::fixtures::*;
use gmp::chan;
use gmp_http::{Body, Limits, Response};
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

const POST: &str = "POST / HTTP/1.1\r\nHost: test\r\n";
const BRIEF: Duration = ms(100);

/// Sends a byte now and then, each well within `BRIEF`, until the connection closes.
fn drip(client: &Client) {
    let mut stream = client.0.get_ref().try_clone().unwrap();
    std::thread::spawn(move || {
        while stream.write_all(b"a").is_ok() {
            std::thread::sleep(BRIEF / 10);
        }
    });
}

#[test]
fn a_head_that_is_too_large_gets_431() {
    for head_size in [200, Limits::default().head_size, 300_000] {
        let server = serve_with(Limits { head_size, ..patient() }, hello);
        let head = |size: usize| format!("{POST}A: {}\r\n\r\n", "a".repeat(size - POST.len() - 7));
        server.send(&head(head_size)).expect(200);
        server.send(&head(head_size + 1)).expect_last(431);
    }
}

#[test]
fn too_many_headers_get_431() {
    for headers in [3, Limits::default().headers, 500] {
        let server = serve_with(Limits { headers, ..patient() }, hello);
        let head = |count: usize| format!("{POST}{}\r\n", "A: b\r\n".repeat(count - 1));
        server.send(&head(headers)).expect(200);
        server.send(&head(headers + 1)).expect_last(431);
    }
}

#[test]
fn a_slow_head_gets_408_on_a_new_connection_or_a_used_one() {
    let server = serve_with(Limits { head_timeout: BRIEF, ..patient() }, hello);
    // "P" could still begin HTTP/2.
    for start in ["P", "G", POST] {
        server.send(start).expect_last(408);
    }
    let mut client = server.send(GET);
    client.expect(200);
    client.send(&format!("{POST}Slow: "));
    drip(&client);
    client.expect_last(408);
}

#[test]
fn a_body_that_is_too_large_gets_413_whatever_the_handler_says() {
    let (sender, calls) = chan::unbounded();
    let server = serve_with(Limits { body_size: 4, ..patient() }, move |request| {
        sender.send(()).unwrap();
        echo(request)
    });
    server.send(&format!("{POST}Content-Length: 5\r\nExpect: 100-continue\r\n\r\n")).expect_last(413);
    assert!(calls.is_empty());
    assert_eq!(server.send(&format!("{POST}Content-Length: 4\r\n\r\nabcd")).expect(200).1, "abcd");

    let chunked = format!("{POST}Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n2\r\ncd\r\n");
    assert_eq!(server.send(&format!("{chunked}0\r\n\r\n")).expect(200).1, "abcd");
    server.send(&format!("{chunked}1\r\ne\r\n0\r\n\r\n")).expect_last(413);
}

#[test]
fn a_client_that_is_still_sending_gets_its_413() {
    let server = serve_with(Limits { body_size: 4, ..patient() }, echo);
    let size = 1 << 20;
    server.send(&format!("{POST}Content-Length: {size}\r\n\r\n{}", "a".repeat(size))).expect_last(413);
}

#[test]
fn a_slow_body_gets_408() {
    let server = serve_with(Limits { body_timeout: BRIEF, ..patient() }, echo);
    let head = format!("{POST}Content-Length: 1000000\r\n\r\n");
    server.send(&head).expect_last(408);
    let client = server.send(&head);
    drip(&client);
    client.expect_last(408);
}

#[test]
fn a_slow_handler_or_writer_meets_no_timeout() {
    let timeout = 5 * BRIEF;
    let limits = Limits {
        head_timeout: timeout,
        body_timeout: timeout,
        write_timeout: timeout,
        idle_timeout: timeout,
        ..patient()
    };
    let server = serve_with(limits, move |request| {
        gmp::sleep(2 * timeout);
        let text = io::read_to_string(request.into_body()).unwrap();
        Response::new(Body::from_writer(move |out| {
            out.write_all(text.as_bytes())?;
            gmp::sleep(2 * timeout);
            out.write_all(b"cd")
        }))
    });
    assert_eq!(server.send(&format!("{POST}Content-Length: 2\r\n\r\nab")).expect(200).1, "abcd");
}

#[test]
fn an_idle_connection_is_closed_without_a_word() {
    let server = serve_with(Limits { idle_timeout: 5 * BRIEF, ..patient() }, hello);
    let start = Instant::now();
    let (silent, mut used) = (server.send(""), server.send(GET));
    used.expect(200);
    used.expect_end();
    silent.expect_end();
    assert!(start.elapsed() >= 5 * BRIEF);
}

#[test]
fn the_head_timeout_does_not_apply_between_requests() {
    let server = serve_with(Limits { head_timeout: BRIEF, ..patient() }, echo);
    let mut idle = server.send(&format!("{POST}Content-Length: 2\r\n\r\nab"));
    idle.expect(200);
    // By its end, a whole head timeout has passed.
    server.send(POST).expect_last(408);
    idle.send(GET);
    idle.expect(200);
}

#[test]
fn a_client_that_takes_no_more_of_a_response_is_disconnected() {
    let (handler, errors) = endless();
    let server = serve_with(Limits { write_timeout: BRIEF, ..patient() }, handler);
    let _deaf = server.send(GET);
    assert_eq!(next(&errors).kind(), ErrorKind::BrokenPipe);
    server.finish().unwrap();
}

#[test]
fn a_client_that_keeps_reading_may_take_longer_than_the_write_timeout() {
    let (handler, errors) = endless();
    let server = serve_with(Limits { write_timeout: 10 * BRIEF, ..patient() }, handler);
    let (mut client, start) = (server.send(GET), Instant::now());
    while start.elapsed() < 20 * BRIEF {
        client.0.read_exact(&mut vec![0; 1 << 20]).unwrap();
        std::thread::sleep(BRIEF / 4);
    }
    assert!(errors.is_empty());
}

#[test]
fn the_largest_limits_work() {
    let limits = Limits {
        head_size: usize::MAX,
        headers: usize::MAX,
        head_timeout: Duration::MAX,
        body_size: u64::MAX,
        body_timeout: Duration::MAX,
        write_timeout: Duration::MAX,
        idle_timeout: Duration::MAX,
        http2_streams: u32::MAX,
        http2_resets: usize::MAX,
        shutdown_timeout: Duration::MAX,
    };
    let server = serve_with(limits, echo);
    let mut client = server.send(&format!("{POST}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"));
    client.expect_head(100);
    client.send("ab");
    assert_eq!(client.expect(200).1, "ab");
    assert_eq!(crate::http2::Client::connect(server.address).get("/").status(), 200);
    server.finish().unwrap();
}
