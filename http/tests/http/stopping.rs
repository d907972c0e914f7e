//! The end of `serve`.

use crate::fixtures::*;
use gmp::Context;
use gmp_http::{Limits, Response};
use std::io::ErrorKind;

#[test]
fn it_closes_idle_connections_and_finishes_begun_requests() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let (silent, mut idle) = (server.send(""), server.send(GET));
    next(&calls).answer("");
    idle.expect(200);
    let busy = server.send(GET);
    let call = next(&calls);

    server.stop.cancel();
    idle.expect_end();
    silent.expect_end();
    assert!(!call.context.is_cancelled() && !server.serving.is_finished());
    // The listener is closed by now, so its address is free.
    gmp_http::Server::bind(server.address).unwrap();
    call.answer("finished");
    assert_eq!(busy.expect_last(200), "finished");
    server.finish().unwrap();
}

#[test]
fn it_sends_the_whole_of_a_large_response() {
    let text = counting(8 << 20);
    let copy = text.clone();
    let server = serve(move |_| Response::new(copy.clone().into()));
    let mut client = server.send(GET);
    client.expect_head(200);
    server.stop.cancel();
    assert!(std::io::read_to_string(client.0).unwrap() == text);
    server.finish().unwrap();
}

#[test]
fn it_waits_for_a_handler_whose_client_has_gone() {
    let (handler, calls) = by_hand();
    let mut server = serve(handler);
    let client = server.send(GET);
    let call = next(&calls);
    reset(client.0.into_inner());
    await_cancel(&call.context);
    server.stop.cancel();
    assert!(!server.serving.wait_timeout(ms(100)));
    drop(call);
    server.finish().unwrap();
}

#[test]
fn past_its_timeout_it_cancels_what_is_left_and_says_so() {
    let (handler, calls) = by_hand();
    let server = serve_with(Limits { shutdown_timeout: ms(50), ..patient() }, handler);
    let client = server.send(GET);
    let call = next(&calls);
    assert_eq!(server.finish().unwrap_err().kind(), ErrorKind::TimedOut);
    await_cancel(&call.context);
    client.expect_end();
}

#[test]
fn a_kill_closes_every_connection() {
    let (handler, calls) = by_hand();
    let server = serve(handler);
    let client = server.send(GET);
    let call = next(&calls);
    server.serving.goroutine().kill();
    await_cancel(&call.context);
    client.expect_end();
}

#[test]
fn a_plain_thread_may_serve_and_a_deadline_may_stop_it() {
    watchdog(|| {
        let (context, _cancel) = Context::background().with_timeout(ms(10));
        bind().serve(&context, hello).unwrap();
        bind().serve(&context, hello).unwrap();
    });
}

#[test]
fn it_leaves_no_goroutine_or_handler_behind() {
    with_each_procs(|runtime| {
        let drops = Drops::default();
        let token = std::sync::Mutex::new(drops.token());
        let server = runtime.run(move || {
            serve(move |request| {
                drop(token.lock());
                echo(request)
            })
        });
        let mut client = server.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nab");
        client.expect(200);
        server.finish().unwrap();
        eventually(|| drops.count() == 1 && runtime.metrics().goroutines == 0);
    });
}
