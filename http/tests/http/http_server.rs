//! The `http_server` example, as a child process.

use crate::client::Client;
use crate::example::{self, Example};
use crate::fixtures::*;
use std::io::{self, Write};
use std::net::Shutdown;

const POST: &str = "POST /echo HTTP/1.1\r\nHost: test\r\n";
const GREETING: &str = "Hello, World!\n";

fn start(timeout_seconds: &str) -> Example {
    Example::start("http_server", &["--timeout", timeout_seconds])
}

fn patient() -> Example {
    start("3600")
}

#[test]
fn one_connection_serves_many_requests_in_turn_or_pipelined() {
    let server = patient();
    let mut client = server.send("");
    for count in [1, 1, 2, 500] {
        client.send(&GET.repeat(count));
        (0..count).for_each(|_| assert_eq!(client.expect(200).1, GREETING));
    }
    client.send("HEAD /?query HTTP/1.1\r\nHost: test\r\n\r\nGET /missing HTTP/1.1\r\nHost: test\r\n\r\n");
    assert_contains(client.expect_head(200), "Content-Length: 14\r\n");
    assert_contains(client.expect(404).0, " GMT\r\n");
    client.send("PUT / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nabGET / HT");
    assert_contains(client.expect(405).0, "Allow: GET, HEAD\r\n");
    client.send("TP/1.1\r\nHost: test\r\nconnection: TE, Close\r\n\r\n");
    assert_eq!(client.expect_last(200), GREETING);
}

#[test]
fn a_whole_url_is_routed_by_its_path() {
    let server = patient();
    for (target, status) in
        [("http://test", 200), ("http://test:80/?/x", 200), ("http://test/echo", 405), ("/x://y/", 404)]
    {
        server.send(&format!("GET {target} HTTP/1.1\r\nHost: test\r\n\r\n")).expect(status);
    }
}

#[test]
fn http_1_0_closes_unless_asked_to_stay() {
    let server = patient();
    let mut client = server.send("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET / HTTP/1.0\r\n\r\n");
    assert_contains(client.expect(200).0, "Connection: keep-alive\r\n");
    assert_eq!(client.expect(200).1, GREETING);
    client.expect_end();
}

#[test]
fn bodies_come_with_a_length_or_in_chunks() {
    let (server, largest) = (patient(), "0123456789abcdef".repeat(1 << 16));
    let mut client = server.send(&format!("{POST}Expect: 100-continue\r\nContent-Length: {}\r\n\r\n", largest.len()));
    client.expect_head(100);
    client.send(&largest);
    assert!(client.expect(200).1 == largest);

    let chunked =
        format!("{POST}Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nA: b\r\n\r\n");
    client.send(&chunked);
    chunked.split_inclusive(|_| true).for_each(|byte| client.send(byte));
    client.send(GET);
    assert_eq!([(); 3].map(|()| client.expect(200).1), ["ab0123456789", "ab0123456789", GREETING]);
}

#[test]
fn bad_requests_are_told_why_and_closed() {
    let (server, chunked) = (patient(), format!("{POST}Transfer-Encoding: chunked\r\n"));
    for (status, request) in [
        (400, "\u{1}nonsense\r\n\r\n".into()),
        (400, "GET / HTTP/1.1\r\n\r\n".into()),
        (400, format!("{POST}Host: other\r\n\r\n")),
        (400, format!("{POST}Content-Length: +1\r\n\r\na")),
        (400, format!("{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab")),
        (400, format!("{POST}Transfer-Encoding: gzip\r\n\r\n")),
        (400, format!("{chunked}\r\n\r\n\r\n")),
        (400, format!("{chunked}\r\n1\r\nabc")),
        (413, format!("{POST}Expect: 100-continue\r\nContent-Length: 1048577\r\n\r\n")),
        (413, format!("{chunked}\r\n1\r\na\r\n100000\r\n{}", "a".repeat(1 << 20))),
        (431, format!("{POST}Cookie: {}\r\n\r\n", "a".repeat(20_000))),
        (431, format!("{POST}{}\r\n", "A: b\r\n".repeat(200))),
        (501, format!("{POST}Transfer-Encoding: gzip, chunked\r\n\r\n")),
    ] {
        println!("{request:.100}");
        server.send(&request).expect_last(status);
    }
    let cut_short = server.send(&format!("{POST}Content-Length: 9\r\n\r\nab"));
    cut_short.0.get_ref().shutdown(Shutdown::Write).unwrap();
    cut_short.expect_last(400);
}

/// A proxy in front might have taken the other end for the body's, so what follows is never served.
#[test]
fn a_request_with_both_a_length_and_chunks_is_the_last_on_its_connection() {
    let server = patient();
    let request = format!("{POST}Transfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n1\r\na\r\n0\r\n\r\n{GET}");
    assert_eq!(server.send(&request).expect_last(200), "a");
}

#[test]
fn a_client_that_drips_bytes_or_sends_none_times_out() {
    let server = start("0.2");
    let silent = server.send("");
    for start in [format!("{POST}Slow: "), format!("{POST}Content-Length: 100000\r\n\r\n")] {
        let client = server.send(&start);
        let mut dripper = client.0.get_ref().try_clone().unwrap();
        // Each byte is well within the timeout, and the buffer lasts for minutes.
        std::thread::spawn(move || {
            while dripper.write_all(b"a").is_ok() {
                std::thread::sleep(ms(40));
            }
        });
        client.expect_last(408);
    }
    silent.expect_end();
}

#[test]
fn a_line_break_after_a_body_begins_no_request() {
    let server = start("0.2");
    let mut client = server.send(&format!("{POST}Content-Length: 2\r\n\r\nab\r\n"));
    assert_eq!(client.expect(200).1, "ab");
    client.expect_end();
}

#[test]
fn clients_that_reset_or_never_read_leave_nothing_open() {
    let server = start("0.2");
    server.send(GET).expect(200);
    let open = descriptors(server.process.id());
    (0..100).for_each(|length| reset(server.send(&GET[..length % (GET.len() + 1)]).0.into_inner()));
    let (deaf, requests) = (server.send("").0.into_inner(), GET.repeat(1000));
    deaf.set_write_timeout(Some(HANG)).unwrap();
    let error = std::iter::repeat_with(|| (&deaf).write_all(requests.as_bytes())).find_map(Result::err).unwrap();
    assert_ne!(error.kind(), io::ErrorKind::WouldBlock);
    eventually(|| descriptors(server.process.id()) <= open);
}

#[test]
fn it_rests_while_it_has_no_descriptors_and_then_serves_those_who_waited() {
    let server = patient();
    server.send(GET).expect(200);
    limit_descriptors(server.process.id(), descriptors(server.process.id()) as u64 + 10);
    let clients = [(); 25].map(|()| server.send(GET));
    let complaints = server.log.clone();
    assert_contains(complaints.recv().unwrap(), "cannot accept: Too many open files");
    assert_rests(server.process.id());
    clients.into_iter().for_each(|mut client| assert_eq!(client.expect(200).1, GREETING));
    drop(server);
    assert!(complaints.iter().count() < 100);
}

/// The server has read its head, and waits for two more bytes.
fn begun_request(server: &Example) -> Client {
    let mut client = server.send(&format!("{POST}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"));
    client.expect_head(100);
    client
}

#[test]
fn an_interrupt_closes_idle_connections_and_finishes_begun_requests() {
    let mut server = patient();
    let (mut idle, mut busy) = (server.send(GET), begun_request(&server));
    idle.expect(200);
    server.signal(libc::SIGINT);
    idle.expect_end();
    busy.send("ab");
    assert_eq!(busy.expect(200).1, "ab");
    busy.expect_end();
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn bad_arguments_are_named() {
    let taken = bind();
    let address = taken.local_addr().unwrap();
    for (arguments, complaint) in [
        (&["--timeout", "0", ANY_PORT][..], "expected seconds"),
        (&[ANY_PORT, "more"], "usage: http_server"),
        (&["127.0.0.1"], "cannot listen on 127.0.0.1: invalid socket address"),
        (&[&address.to_string()], "Address already in use"),
    ] {
        let ended = process::run(example::command("http_server").args(arguments));
        assert_eq!(ended.status.code(), Some(1));
        assert_contains(ended.stderr, complaint);
    }
}
