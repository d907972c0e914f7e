//! The server and a `ureq` client, both unchanged, in simulations.

use crate::fixtures::*;
use gmp::{Context, chan, go, sim};
use gmp_http::{Limits, Request, Response, Server};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const SERVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));
const URL: &str = "http://shop.test/";

/// Returns all that `program` has returned in some run, or `None` where sockets cannot be simulated.
fn explore<T: Ord + Send + 'static>(program: fn() -> T) -> Option<Vec<T>> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let own = seen.clone();
    let run = move || {
        let outcome = program();
        own.lock().unwrap().insert(outcome);
    };
    gmp::is_intercepting().then(|| {
        watchdog(|| sim::Explorer::new().explore_owned(scaled(100, 40) as u64, run).unwrap());
        std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
    })
}

/// Also returns a channel for what `serve` returns.
fn start(context: Context, handler: fn(Request) -> Response) -> (sim::Host, chan::Receiver<io::Result<()>>) {
    let (sender, results) = chan::unbounded();
    sim::set_name("shop.test", SERVER);
    let serve = move || _ = sender.send(Server::bind((SERVER, 80)).unwrap().serve(&context, handler));
    (sim::host(SERVER, serve), results)
}

fn post(agent: &ureq::Agent, text: &str) -> Result<String, ureq::Error> {
    agent.post(URL).send(text)?.body_mut().read_to_string()
}

fn slow_echo(request: Request) -> Response {
    std::thread::sleep(Duration::from_secs(5));
    echo(request)
}

#[test]
fn clients_get_their_own_answers_and_a_stop_finishes_a_begun_request() {
    explore(|| {
        let (context, stop) = Context::background().with_cancel();
        let ((_, results), agent) = (start(context, slow_echo), ureq::agent());
        gmp::scope(|s| {
            for text in [counting(10), counting(3000)] {
                let agent = &agent;
                s.spawn(move || assert_eq!(post(agent, &text).unwrap(), text));
            }
        });
        // It takes one of the agent's two connections, and the other is idle.
        let begun = go!(move || post(&agent, "last").map(|answer| (answer, agent)));
        gmp::sleep(Duration::from_secs(1));
        stop.cancel();
        gmp::sleep(Duration::from_secs(1));
        assert_eq!(TcpStream::connect((SERVER, 80)).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert!(results.is_empty());
        assert_eq!(begun.join().unwrap().unwrap().0, "last");
        results.recv_timeout(Duration::from_secs(5)).unwrap().unwrap();
    });
}

#[test]
fn a_request_that_races_with_the_stop_is_answered_if_and_only_if_it_is_handled() {
    let outcomes = explore(|| {
        let (context, stop) = Context::background().with_cancel();
        let (handled, calls) = chan::unbounded::<()>();
        let handler = |request: Request| {
            request.extensions().get::<Context>().unwrap().value::<chan::Sender<()>>().unwrap().send(()).unwrap();
            hello(request)
        };
        let (_, results) = start(context.with_value(handled), handler);
        sim::set_latency(ms(1)..=ms(2));
        go!(move || {
            gmp::sleep(Duration::from_micros(4500));
            stop.cancel();
        });
        let is_answered = ureq::get(URL).call().and_then(|mut response| response.body_mut().read_to_string()).is_ok();
        results.recv_timeout(Duration::from_secs(5)).unwrap().unwrap();
        (is_answered, calls.len())
    });
    assert!(outcomes.as_ref().is_none_or(|seen| *seen == [(false, 0), (true, 1)]), "{outcomes:?}");
}

#[test]
fn a_client_with_a_timeout_outlasts_a_partition_and_a_restart() {
    explore(|| {
        let (server, _) = start(Context::background(), slow_echo);
        // With a timeout, ureq looks names up on a thread of its own.
        let agent = ureq::Agent::from(ureq::Agent::config_builder().timeout_global(Some(ms(20_000))).build());
        assert_eq!(post(&agent, "first").unwrap(), "first");
        sim::partition(CLIENT, SERVER);
        assert!(matches!(post(&agent, "held up"), Err(ureq::Error::Timeout(_))));
        sim::heal(CLIENT, SERVER);
        let restart = go!(move || {
            gmp::sleep(Duration::from_secs(1));
            server.restart();
        });
        assert!(matches!(post(&agent, "lost"), Err(ureq::Error::Io(_))));
        restart.join().unwrap();
        assert_eq!(post(&agent, "again").unwrap(), "again");
    });
}

#[test]
fn the_default_timeout_for_a_head_passes_in_virtual_time() {
    explore(|| {
        start(Context::background(), hello);
        let (mut stream, start) = (TcpStream::connect((SERVER, 80)).unwrap(), Instant::now());
        stream.write_all(b"GET / HT").unwrap();
        _ = stream.read_to_end(&mut Vec::new());
        assert_eq!((start.elapsed() + ms(100)).as_secs(), Limits::default().head_timeout.as_secs());
    });
}

#[test]
fn a_failure_replays_to_the_letter() {
    let program = || {
        start(Context::background(), echo);
        gmp::scope(|s| (0..2).for_each(|_| _ = s.spawn(|| post(&ureq::agent(), "twice").unwrap())));
        go!(gmp::park());
    };
    if gmp::is_intercepting() {
        watchdog(move || {
            let report = |seed| sim::replay(seed, program).unwrap_err().to_string();
            let reports = [0, 1, 2, 3].map(report);
            assert_contains(&reports[0], "127.0.0.2:80 > 127.0.0.1:");
            assert_eq!([0, 1, 2, 3].map(report), reports);
        });
    }
}
