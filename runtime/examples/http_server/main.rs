//! An HTTP/1.1 server with a goroutine for each connection.
//!
//! `GET /` greets, and `POST /echo` returns the request's body. Ctrl-C closes the idle connections, and lets the
//! requests that have begun finish.

mod connection;
mod request;
mod response;

use connection::Connection;
use gmp::net::{TcpListener, TcpStream};
use gmp::{chan, go};
use request::{Failure, Request};
use response::{Response, Status};
use std::error::Error;
use std::io;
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
    let (interrupt, interrupted) = chan::bounded(1);
    ctrlc::set_handler(move || _ = interrupt.try_send(()))?;
    let listener = TcpListener::bind(&address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("{}", listener.local_addr()?);

    let mut server = go!(accept_all(listener, timeout));
    interrupted.recv()?;
    // The scope passes the kill on to every connection, and waits for them.
    server.goroutine().kill();
    if server.wait_timeout(timeout) { Ok(()) } else { Err("stopped with requests unfinished".into()) }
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

fn accept_all(listener: TcpListener, timeout: Duration) {
    const FIRST_PAUSE: Duration = Duration::from_millis(5);
    gmp::scope(|scope| {
        // Moved in, so that it is closed before the scope waits.
        let (listener, mut pause) = (listener, FIRST_PAUSE);
        for stream in listener.incoming() {
            match stream {
                Ok(stream) => {
                    pause = FIRST_PAUSE;
                    // A client that resets or stalls is no news.
                    scope.spawn(move || _ = serve(stream, timeout));
                }
                // Mostly it is descriptors that have run out, and only time brings them back.
                Err(error) => {
                    eprintln!("http_server: cannot accept: {error}");
                    gmp::sleep(pause);
                    pause = Duration::from_secs(1).min(2 * pause);
                }
            }
            gmp::checkpoint();
        }
    });
}

fn serve(stream: TcpStream, timeout: Duration) -> io::Result<()> {
    let (mut connection, mut request) = (Connection::new(stream, timeout)?, Request::default());
    let (me, mut date) = (gmp::current(), response::Date::default());
    while connection.await_request()? {
        // Between requests a kill ends the connection. From here it waits until the answers are out.
        let _busy = gmp::defer_kill();
        while connection.has_request() {
            let (response, is_understood) = match request.read(&mut connection) {
                Ok(()) => (route(&request), true),
                Err(Failure::Refused(status)) => (Response::of(status), false),
                Err(Failure::Broken(error)) => return Err(error),
            };
            let goes_on = is_understood && request.keeps_alive && !me.is_killed();
            response.write(connection.output(), &request, goes_on, date.now())?;
            if !goes_on {
                let has_said_all = is_understood && !request.keeps_alive && connection.unread().is_empty();
                return if has_said_all { connection.flush() } else { connection.close_gently() };
            }
            connection.flush_if_full()?;
        }
        connection.flush()?;
    }
    Ok(())
}

fn route(request: &Request) -> Response<'_> {
    match (request.path.as_str(), request.method.as_str()) {
        ("/", "GET" | "HEAD") => Response::ok(b"Hello, World!\n"),
        ("/", _) => Response::only_for("GET, HEAD"),
        ("/echo", "POST") => Response::ok(&request.body),
        ("/echo", _) => Response::only_for("POST"),
        _ => Response::of(Status::NOT_FOUND),
    }
}
