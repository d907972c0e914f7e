//! The `service` example, as a child process: on its embedded store, and on Redis if `redis-server` is installed.

use crate::client;
use crate::example::{self, Example, send_signal};
use crate::fixtures::*;
use crate::tools::is_installed;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::{Message, WebSocket};

fn request(method: &str, path: &str, body: &str) -> String {
    format!("{method} {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[track_caller]
fn call(service: &Example, method: &str, path: &str, body: &str, status: u16) -> Value {
    serde_json::from_str(&service.send(&request(method, path, body)).expect(status).1).unwrap()
}

fn subscribe(service: &Example) -> WebSocket<TcpStream> {
    tungstenite::client("ws://test/events", client::connect(service.address)).unwrap().0
}

/// Skips the server's pings.
fn message(socket: &mut WebSocket<TcpStream>) -> Message {
    std::iter::repeat_with(|| socket.read().unwrap()).find(|message| !message.is_ping()).unwrap()
}

fn event(socket: &mut WebSocket<TcpStream>) -> Value {
    serde_json::from_str(message(socket).to_text().unwrap()).unwrap()
}

fn assert_keeps_notes(service: &Example) {
    let mut sockets = [subscribe(service), subscribe(service)];
    let (tea, milk) = (json!({ "id": 1, "text": "tea" }), json!({ "id": 2, "text": "milk" }));
    assert_eq!(call(service, "POST", "/notes", r#"{"text": "tea"}"#, 201), tea);
    assert_eq!(call(service, "POST", "/notes", r#"{"text": "milk"}"#, 201), milk);
    assert_eq!(call(service, "GET", "/notes", "", 200), json!([tea, milk]));
    assert_eq!(call(service, "GET", "/notes/2", "", 200), milk);
    service.send(&request("DELETE", "/notes/1", "")).expect_head(204);
    for (method, path) in [("GET", "/notes/1"), ("DELETE", "/notes/1"), ("GET", "/notes/one"), ("GET", "/")] {
        assert_eq!(call(service, method, path, "", 404), json!({ "error": "not found" }));
    }
    for socket in &mut sockets {
        let events = [event(socket), event(socket), event(socket)];
        assert_eq!(events, [json!({ "created": tea }), json!({ "created": milk }), json!({ "deleted": 1 })]);
    }
}

#[test]
fn it_keeps_notes_in_memory_and_logs_each_request() {
    let service = Example::start("service", &["--deadline", "3600"]);
    assert_keeps_notes(&service);
    assert_contains(next(&service.log), r#"request{method=GET path="/events"}: answered status=101"#);
}

#[test]
fn it_refuses_bad_input() {
    let service = Example::start("service", &[]);
    assert_contains(&call(&service, "POST", "/notes", "{}", 400)["error"], "missing field `text`");
    call(&service, "GET", "/events", "", 400);
    service.send(&request("POST", "/notes", &" ".repeat(100_000))).expect_last(413);
    assert_eq!(call(&service, "GET", "/notes", "", 200), json!([]));
}

#[test]
fn a_websocket_answers_a_ping_and_a_close() {
    let service = Example::start("service", &[]);
    let mut socket = subscribe(&service);
    socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(message(&mut socket), Message::Pong("there?".into()));
    socket.close(None).unwrap();
    assert!(message(&mut socket).is_close());
}

#[test]
fn sigterm_closes_websockets_and_finishes_begun_requests() {
    let mut service = Example::start("service", &["--deadline", "3600"]);
    let mut socket = subscribe(&service);
    let mut busy =
        service.send("POST /notes HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 11\r\n\r\n");
    busy.expect_head(100);
    service.signal(libc::SIGTERM);
    let Message::Close(Some(close)) = message(&mut socket) else { panic!("it does not say goodbye") };
    assert_eq!(close.code, CloseCode::Away);
    busy.send(r#"{"text":""}"#);
    busy.expect(201);
    assert_eq!(service.exit_code(), Some(0));
    assert!(service.log.iter().any(|line| line.ends_with("stopped")));
}

#[test]
fn bad_arguments_are_named() {
    let scratch = programs::Scratch::new();
    let nowhere = format!("unix://{}/absent", scratch.path().display());
    for (arguments, complaint) in [(["--deadline", "0"], "expected seconds"), (["--redis", &nowhere], "cannot connect")]
    {
        let ended = process::run(example::command("service").args(arguments).arg(ANY_PORT));
        assert_eq!(ended.status.code(), Some(1));
        assert_contains(ended.stderr, complaint);
    }
}

/// A server of the test's own, on a Unix socket.
struct Redis {
    process: Child,
    url: String,
    _folder: programs::Scratch,
}

impl Redis {
    fn start() -> Option<Self> {
        if !is_installed("redis-server") {
            return None;
        }
        let folder = programs::Scratch::new();
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--unixsocket", "socket", "--save", ""]).current_dir(folder.path());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().to_lowercase().contains("ready to accept")));
        Some(Self { process, url: format!("unix://{}/socket", folder.path().display()), _folder: folder })
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn it_keeps_notes_in_redis_across_a_restart_and_says_when_redis_has_gone() {
    let Some(redis) = Redis::start() else { return };
    let start = || Example::start("service", &["--redis", &redis.url, "--deadline", "3600"]);
    assert_keeps_notes(&start());
    let service = start();
    assert_eq!(call(&service, "GET", "/notes", "", 200), json!([{ "id": 2, "text": "milk" }]));
    drop(redis);
    call(&service, "GET", "/notes", "", 503);
}

#[test]
fn queries_that_outlast_the_deadline_get_504_and_leave_no_stale_reply() {
    let Some(redis) = Redis::start() else { return };
    // Only then does a context reach the driver's socket.
    if !gmp::is_intercepting() || !has_fibers() {
        return;
    }
    let service = Example::start("service", &["--redis", &redis.url, "--deadline", "2"]);
    call(&service, "POST", "/notes", r#"{"text": "tea"}"#, 201);
    send_signal(&redis.process, libc::SIGSTOP);
    // There are more of them than the pool has connections.
    for mut client in [(); 40].map(|()| service.send(&get("/notes/7"))) {
        client.expect(504);
    }
    send_signal(&redis.process, libc::SIGCONT);
    for _ in 0..40 {
        assert_eq!(call(&service, "GET", "/notes/1", "", 200)["text"], "tea");
    }
}
