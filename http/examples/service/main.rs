//! A JSON service to start from: it keeps notes, and tells WebSocket clients of each change.
//!
//! ```text
//! cargo run --example service -- [--redis URL] [--deadline SECONDS] [ADDRESS]
//! ```
//!
//! Without `--redis` the notes are kept in memory. The first line on stdout is the address, and logs go to stderr.
//! SIGTERM or Ctrl-C stops it gracefully. `docs/service.md` explains the parts.

mod api;
mod events;
mod store;

use api::App;
use gmp::Context;
use gmp::chan::Broadcast;
use gmp::signal::Signal;
use gmp_http::{Limits, Server};
use std::error::Error;
use std::io;
use std::process::ExitCode;
use std::time::Duration;
use store::{Memory, Redis, Store};
use tracing::info;

const USAGE: &str = "usage: service [--redis URL] [--deadline SECONDS] [ADDRESS]";

struct Options {
    address: String,
    redis: Option<String>,
    deadline: Duration,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("service: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let Options { address, redis, deadline } = options().map_err(|error| format!("{error}\n{USAGE}"))?;
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false).init();

    let store: Box<dyn Store> = match redis {
        Some(url) => Box::new(Redis::connect(&url).map_err(|error| format!("cannot connect to Redis: {error}"))?),
        None => Box::new(Memory::default()),
    };
    let app = App { store, events: Broadcast::new(events::BACKLOG), deadline };

    let (context, _cancel) = Context::background().with_signals(&[Signal::Terminate, Signal::Interrupt])?;
    context.on_cancel(|| info!("stopping"));
    let server = Server::bind(&address)
        .map_err(|error| format!("cannot listen on {address}: {error}"))?
        .limits(Limits { body_size: 64 << 10, body_timeout: deadline, ..Limits::default() })
        .on_accept_error(|error| tracing::error!(%error, "cannot accept"));
    println!("{}", server.local_addr()?);

    server.serve(&context, api::handler(app))?;
    info!("stopped");
    Ok(())
}

fn options() -> Result<Options, lexopt::Error> {
    use lexopt::prelude::*;
    let seconds = |text: &str| {
        let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.001 to 86400")
    };
    let mut parser = lexopt::Parser::from_env();
    let (mut address, mut redis, mut deadline) = (None, None, Duration::from_secs(5));
    while let Some(argument) = parser.next()? {
        match argument {
            Long("redis") => redis = Some(parser.value()?.string()?),
            Long("deadline") => deadline = parser.value()?.parse_with(seconds)?,
            Value(value) if address.is_none() => address = Some(value.string()?),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(Options { address: address.unwrap_or("127.0.0.1:8080".into()), redis, deadline })
}
