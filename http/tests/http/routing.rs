//! The router, and tower services.

use crate::fixtures::*;
use axum::extract::Path;
use axum::routing;
use gmp::chan;
use gmp_http::http::{self, Method};
use gmp_http::{Body, Request, RequestExt, Response, Router};
use std::io;

fn ask(router: &Router, method: Method, path: &str) -> http::Response<String> {
    let request = http::Request::builder().method(method).uri(path).body(Body::empty()).unwrap();
    router.handle(request).map(|body| io::read_to_string(body).unwrap())
}

fn params(request: Request) -> Response {
    Response::new(format!("{:?} {:?}", request.param("user"), request.param("file")).into())
}

#[test]
fn parameters_are_decoded_and_a_fixed_segment_wins() {
    let router = Router::new().get("/{user}/{*file}", params).get("/me/notes", hello);
    assert_eq!(ask(&router, Method::GET, "/a%2Fb/c/d%20e?x").body(), r#"Some("a/b") Some("c/d e")"#);
    assert_eq!(ask(&router, Method::GET, "/me/notes").body(), "hello");
    assert_eq!(ask(&router, Method::GET, "/%ff/c").status(), 400);
}

#[test]
fn an_unknown_path_or_method_is_told_apart() {
    let router = Router::new().get("/a", hello).delete("/a", params).post("/b", hello);
    assert_eq!(ask(&router, Method::HEAD, "/a").status(), 200);
    assert_eq!(ask(&router, Method::DELETE, "/a").body(), "None None");
    for (method, path, allowed) in [(Method::PUT, "/a", "GET, DELETE, HEAD"), (Method::HEAD, "/b", "POST")] {
        let response = ask(&router, method, path);
        assert_eq!(response.status(), 405);
        assert_eq!(response.headers()["allow"], allowed);
    }
    assert_eq!(ask(&router, Method::GET, "/c").status(), 404);
    assert_eq!(ask(&router.fallback(hello), Method::GET, "/c").body(), "hello");
}

#[test]
fn a_bad_route_panics_with_its_path() {
    for (path, complaint) in [("/{a}", "added twice"), ("/{b}", "conflict"), ("/{", "cannot add"), ("a", "slash")] {
        let message = panic_message(|| Router::new().get("/{a}", hello).get(path, hello));
        assert_contains(&message, complaint);
        assert_contains(&message, path);
    }
}

#[test]
fn an_axum_router_is_served_and_its_handlers_may_block() {
    let greet = async |Path(name): Path<String>, body: String| {
        gmp::sleep(ms(1));
        format!("{body}, {name}")
    };
    let server = serve(gmp_http::tower(axum::Router::new().route("/{name}", routing::post(greet))));
    let mut client = server.send("POST /axum HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nhi");
    let (head, body) = client.expect(200);
    assert_eq!(body, "hi, axum");
    assert_contains(head, "content-length: 8");
    client.send(GET);
    client.expect(404);
    server.finish().unwrap();
}

#[test]
fn a_services_future_is_dropped_when_the_client_leaves() {
    let (sender, started) = chan::unbounded();
    let wait = move || async move {
        let (_alive, dropped) = chan::bounded::<()>(0);
        sender.send(dropped).unwrap();
        std::future::pending::<()>().await;
    };
    let server = serve(gmp_http::tower(axum::Router::new().route("/", routing::get(wait))));
    let client = server.send(GET);
    let dropped = next(&started);
    drop(client);
    assert_eq!(dropped.recv_timeout(HANG), Err(chan::RecvTimeoutError::Disconnected));
}
