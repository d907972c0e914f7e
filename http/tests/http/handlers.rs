//! What a handler gets and may do, under HTTP/1.

use crate::client::header;
use crate::fixtures::*;
use gmp::chan;
use gmp::sync::Barrier;
use gmp::{Context, Runtime};
use gmp_http::{Body, RequestExt, Response};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::Shutdown;

const CHUNKED: &str = "POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn handlers_may_all_block_at_once() {
    let barrier = Barrier::new(100);
    let server = serve(move |request| {
        barrier.wait();
        Response::new(request.uri().to_string().into())
    });
    let clients: Vec<_> = (0..100).map(|number| server.send(&get(&format!("/{number}")))).collect();
    for (number, mut client) in clients.into_iter().enumerate() {
        assert_eq!(client.expect(200).1, format!("/{number}"));
    }
    server.finish().unwrap();
}

#[test]
fn a_panic_or_a_kill_gives_500_and_the_connection_goes_on() {
    let server = serve(|request| {
        match request.uri().path() {
            "/panic" => panic_quietly(),
            "/kill" => gmp::current().kill(),
            _ => {}
        }
        gmp::checkpoint();
        hello(request)
    });
    let mut client = server.send(&[get("/panic"), get("/kill"), get("/")].concat());
    client.expect(500);
    client.expect(500);
    assert_eq!(client.expect(200).1, "hello");
    server.finish().unwrap();
}

#[test]
fn a_request_for_which_there_is_no_goroutine_gets_503() {
    let runtime = Runtime::builder().max_goroutines(20).build().unwrap();
    let server = runtime.run(|| serve(hello));
    let mut client = server.send(GET);
    client.expect(200);
    // The connection may set its timer and begin its next read only after the reply has gone. Each needs a goroutine too.
    eventually(|| {
        let dump = runtime.dump().to_string();
        dump.contains("alarm.rs") && dump.contains("later.rs")
    });
    let (release, released) = chan::bounded::<()>(0);
    let fill = || {
        let released = released.clone();
        gmp::Builder::new().spawn_on(&runtime, move || released.recv()).is_ok()
    };
    // The last handler may not have ended when the runtime is first full.
    eventually(|| {
        while fill() {}
        client.send(GET);
        client.response().0.starts_with("HTTP/1.1 503 ")
    });
    drop(release);
    server.finish().unwrap();
}

#[test]
fn the_context_has_the_servers_values_and_the_peer_and_ends_with_the_response() {
    struct Flavour(&'static str);
    let (server, (handler, calls)) = (bind(), by_hand());
    let address = server.local_addr().unwrap();
    let (context, _stop) = Context::background().with_value(Flavour("mint")).with_cancel();
    gmp::spawn(move || {
        server.serve(&context, move |request| {
            assert!(request.extensions().get::<Context>().is_some());
            let peer = request.peer_addr().unwrap().to_string();
            handler(request).map(|_| peer.into())
        })
    });
    let mut client = crate::client::Client::start(address, GET);
    let call = next(&calls);
    let context = call.context.clone();
    assert_eq!(context.value::<Flavour>().unwrap().0, "mint");
    assert!(!context.is_cancelled());
    call.answer("");
    assert_eq!(client.expect(200).1, client.0.get_ref().local_addr().unwrap().to_string());
    await_cancel(&context);
}

#[test]
fn a_client_that_closes_or_resets_cancels_only_its_own_context() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let mut stayer = server.send(GET);
    let staying = next(&calls);
    for request in [GET, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nab"] {
        for leave in [drop, reset] {
            let client = server.send(request);
            let call = next(&calls);
            // Some clients end a body with a line break.
            client.send("\r\n");
            leave(client.0.into_inner());
            await_cancel(&call.context);
        }
    }
    assert!(!staying.context.is_cancelled());
    staying.answer("still here");
    assert_eq!(stayer.expect(200).1, "still here");
}

#[test]
fn a_client_that_closes_only_its_own_side_still_gets_the_response() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let mut client = server.send(GET);
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let call = next(&calls);
    await_cancel(&call.context);
    call.answer("late");
    assert_eq!(client.expect(200).1, "late");
    client.expect_end();
}

#[test]
fn a_request_that_arrives_while_a_handler_runs_is_served_next() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let mut client = server.send(GET);
    let first = next(&calls);
    client.send(&get(&"/long".repeat(200)));
    first.answer("first");
    next(&calls).answer("second");
    assert_eq!([client.expect(200).1, client.expect(200).1], ["first", "second"]);
}

#[test]
fn bodies_stream_both_ways_at_once() {
    let server = serve(|request| {
        Response::new(Body::from_writer(|out| {
            request.into_body().lines().try_for_each(|line| out.write_all(line?.to_uppercase().as_bytes()))
        }))
    });
    let mut client = server.send(CHUNKED);
    client.expect_head(200);
    for word in ["one", "two"] {
        client.send(&format!("4\r\n{word}\n\r\n"));
        assert_eq!(client.chunk(), Some(word.to_uppercase()));
    }
    client.send("0\r\n\r\n");
    assert_eq!(client.chunk(), None);
    server.finish().unwrap();
}

#[test]
fn large_bodies_arrive_whole_from_memory_a_reader_or_the_request() {
    let text = counting(3 << 20);
    let copy = text.clone();
    let server = serve(move |request| match request.uri().path() {
        "/memory" => Response::new(copy.clone().into()),
        "/reader" => Response::new(Body::from_reader(io::Cursor::new(copy.clone()))),
        _ => Response::new(request.into_body()),
    });
    let mut client = server.send(&[get("/memory"), get("/reader")].concat());
    assert!(client.expect(200).1 == text);
    assert!(client.expect(200).1 == text);
    let mut uploader = client.0.get_ref().try_clone().unwrap();
    let upload = format!("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n\r\n{text}", text.len());
    std::thread::spawn(move || uploader.write_all(upload.as_bytes()).unwrap());
    let (head, body) = client.expect(200);
    assert!(body == text);
    assert!(header(&head, "content-length").is_some());
}

#[test]
fn a_writer_that_fails_or_panics_cuts_the_response_off() {
    let (go_on, may_go_on) = chan::bounded(1);
    let server = serve(move |request| {
        let may_go_on = may_go_on.clone();
        Response::new(Body::from_writer(move |out| {
            out.write_all(b"start")?;
            may_go_on.recv().unwrap();
            if request.uri() == "/panic" { panic_quietly() } else { Err(ErrorKind::Other.into()) }
        }))
    });
    for path in ["/panic", "/error"] {
        let mut client = server.send(&get(path));
        client.expect_head(200);
        assert_eq!(client.chunk().unwrap(), "start");
        go_on.send(()).unwrap();
        client.expect_end();
    }
}

#[test]
fn an_http_1_0_client_can_tell_a_cut_stream_from_a_whole_one() {
    let server = serve(|request| {
        Response::new(Body::from_writer(move |out| {
            out.write_all(b"start")?;
            if request.uri() == "/whole" { Ok(()) } else { Err(ErrorKind::Other.into()) }
        }))
    });
    let fetch = |path| std::io::read_to_string(server.send(&format!("GET {path} HTTP/1.0\r\n\r\n")).0);
    assert!(fetch("/whole").unwrap().ends_with("\r\n\r\nstart"));
    assert_eq!(fetch("/cut").unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_wrong_content_length_is_corrected() {
    let server = serve(|request| {
        let body = if request.method() == "HEAD" { "" } else { "hello" };
        let response = gmp_http::http::Response::builder().header("content-length", &request.uri().path()[1..]);
        response.body(body.into()).unwrap()
    });
    let mut client = server.send("");
    for stated in ["/2", "/5", "/9", "/many"] {
        client.send(&get(stated));
        assert_eq!(client.expect(200).1, "hello");
    }
    client.send("HEAD /9 HTTP/1.1\r\nHost: test\r\n\r\n");
    assert_contains(client.expect_head(200), "content-length: 9");
}

#[test]
fn a_writer_learns_that_the_client_has_gone() {
    let (handler, errors) = endless();
    let server = serve(handler);
    server.send(GET).expect_head(200);
    assert_eq!(next(&errors).kind(), ErrorKind::BrokenPipe);

    // One that has nothing to write learns it from the context.
    let (ended, ends) = chan::unbounded();
    let server = serve(move |request| {
        let ended = ended.clone();
        Response::new(Body::from_writer(move |_| {
            await_cancel(request.context());
            ended.send(()).map_err(io::Error::other)
        }))
    });
    server.send(GET).expect_head(200);
    next(&ends);
}

#[test]
fn a_writer_does_not_run_for_head() {
    let (ran, runs) = chan::unbounded();
    let server = serve(move |_| {
        let ran = ran.clone();
        Response::new(Body::from_writer(move |_| ran.send(()).map_err(io::Error::other)))
    });
    server.send("HEAD / HTTP/1.1\r\nHost: test\r\n\r\n").expect_head(200);
    server.finish().unwrap();
    assert!(runs.recv().is_err());
}

#[test]
fn a_body_that_is_cut_short_fails_at_every_later_read() {
    let (sender, reads) = chan::unbounded();
    let server = serve(move |mut request| {
        for _ in 0..2 {
            sender.send(request.body_mut().read_to_end(&mut Vec::new())).unwrap();
        }
        hello(request)
    });
    let client = server.send(&format!("{CHUNKED}2\r\nab\r\n"));
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    client.expect_last(400);
    assert!(next(&reads).is_err() && next(&reads).is_err());
}

#[test]
fn an_unread_body_is_never_taken_for_a_request() {
    let server = serve(|request| Response::new(request.uri().to_string().into()));
    let inner = get("/inner");
    let mut client = server.send(&format!("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n\r\n", inner.len()));
    assert_eq!(client.expect(200).1, "/");
    _ = client.0.get_ref().write_all(inner.as_bytes());
    _ = client.0.get_ref().shutdown(Shutdown::Write);
    assert_eq!(io::read_to_string(client.0).unwrap_or_default(), "");
}

#[test]
fn idle_connections_hold_no_stacks() {
    let runtime = runtime(1);
    let server = runtime.run(|| serve(hello));
    let mut clients = Vec::new();
    for _ in 0..300 {
        let mut client = server.send(GET);
        client.expect(200);
        clients.push(client);
    }
    let stacks = runtime.metrics().stacks;
    assert!(stacks < 100, "{stacks} stacks");
    server.finish().unwrap();
}
