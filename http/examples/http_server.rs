//! A small HTTP server.
//!
//! `GET /` greets, and `POST /echo` returns the request's body. Ctrl-C closes the idle connections, and lets the
//! requests that have begun finish.

use gmp::Context;
use gmp::signal::Signal;
use gmp_http::http::StatusCode;
use gmp_http::{Limits, Request, Response, Router, Server, text};
use std::error::Error;
use std::io::Read;
use std::process::ExitCode;
use std::time::Duration;

const USAGE: &str = "usage: http_server [--timeout SECONDS] [ADDRESS]";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("http_server: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let (address, timeout) = arguments().map_err(|error| format!("{error}\n{USAGE}"))?;
    let (context, _cancel) = Context::background().with_signals(&[Signal::Interrupt])?;
    let server = Server::bind(&address)
        .map_err(|error| format!("cannot listen on {address}: {error}"))?
        .limits(limits(timeout))
        .title_case_headers()
        .on_accept_error(|error| eprintln!("http_server: cannot accept: {error}"));
    println!("{}", server.local_addr()?);

    let router = Router::new().get("/", |_| text(StatusCode::OK, "Hello, World!\n")).post("/echo", echo);
    Ok(server.serve(&context, router.into_handler())?)
}

/// It reads the whole body before it answers, so that a bad one gets an error status.
fn echo(mut request: Request) -> Response {
    let mut body = Vec::new();
    match request.body_mut().read_to_end(&mut body) {
        Ok(_) => text(StatusCode::OK, body),
        Err(error) => text(StatusCode::BAD_REQUEST, error.to_string()),
    }
}

fn limits(timeout: Duration) -> Limits {
    Limits {
        head_size: 8 << 10,
        body_size: 1 << 20,
        head_timeout: timeout,
        body_timeout: timeout,
        write_timeout: timeout,
        idle_timeout: 6 * timeout,
        shutdown_timeout: timeout,
        ..Limits::default()
    }
}

fn arguments() -> Result<(String, Duration), lexopt::Error> {
    use lexopt::prelude::*;
    let seconds = |text: &str| {
        let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.001 to 86400")
    };
    let (mut parser, mut address, mut timeout) = (lexopt::Parser::from_env(), None, Duration::from_secs(10));
    while let Some(argument) = parser.next()? {
        match argument {
            Long("timeout") => timeout = parser.value()?.parse_with(seconds)?,
            Value(value) if address.is_none() => address = Some(value.string()?),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok((address.unwrap_or("127.0.0.1:8080".into()), timeout))
}
