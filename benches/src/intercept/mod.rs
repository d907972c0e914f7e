//! The set `intercept`: code that is written for threads, run unchanged in goroutines and on threads.

mod crowds;

use std::io::{self, Read, Write};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use gmp::{Context, Runtime};

use crate::tasks::Task;
use crate::workload::*;
use crate::{echo, measure};

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../runtime/tests/intercept/crowd.rs"]
mod crowd;

pub use crowd::allow_many_descriptors;
#[path = "../../../ecosystem-tests/tests/clients/library_crowds.rs"]
mod library_crowds;

/// Connections in the workloads whose names end in 5000.
pub const MANY_CONNECTIONS: u64 = 5_000;
const DEADLINE: Duration = Duration::from_secs(1);

pub fn on_gmp(runtime: &Runtime, workload: Workload, size: u64) -> Option<f64> {
    crowd::allow_many_descriptors();
    let join = |handle: gmp::JoinHandle<()>| handle.join().unwrap();
    match (workload.spec().group, workload) {
        (Group::Crowds, _) => crowds::run(runtime, workload, size),
        (Group::PlainCalls, _) => plain_calls(workload, size),
        (_, Workload::UreqDeadline) => runtime.run(|| ureq_deadline(size)),
        (_, Workload::Echo5000) => {
            runtime.run(|| echo::run_on(echo::connections!(gmp::net, MANY_CONNECTIONS), size, gmp::spawn, join))
        }
        _ => runtime.run(|| unchanged(workload, size, gmp::spawn, join)),
    }
}

pub fn on_threads(workload: Workload, size: u64) -> Option<f64> {
    crowd::allow_many_descriptors();
    unchanged(workload, size, thread::spawn, |handle| handle.join().unwrap())
}

/// The workloads that differ between goroutines and threads only in how a task is started.
fn unchanged<H>(workload: Workload, size: u64, spawn: impl Fn(Task) -> H, join: impl Fn(H)) -> Option<f64> {
    match workload {
        Workload::StdEcho => echo::run_on(echo::connections!(std::net, CONNECTIONS), size, spawn, join),
        Workload::StdEcho5000 => echo::run_on(echo::connections!(std::net, MANY_CONNECTIONS), size, spawn, join),
        Workload::StdPingpong => {
            let ((ping, pinged), (pong, ponged)) = (mpsc::channel::<u64>(), mpsc::channel());
            spawn(Box::new(move || pinged.iter().for_each(|n| pong.send(n + 1).unwrap())));
            measure::only(workload, size, || {
                for n in 0..size {
                    ping.send(n).unwrap();
                    assert_eq!(ponged.recv(), Ok(n + 1));
                }
            })
        }
        Workload::StdCondvar => {
            let shared = Arc::new((Mutex::new(0), Condvar::new()));
            let lent = shared.clone();
            measure::only(workload, size, || {
                let other = spawn(Box::new(move || take_turns(&lent, 1, size)));
                take_turns(&shared, 0, size);
                join(other);
                assert_eq!(*shared.0.lock().unwrap(), 2 * size);
            })
        }
        _ => None,
    }
}

/// `turns` in `go/locks.go` is the same in Go.
fn take_turns((turn, passed): &(Mutex<u64>, Condvar), own: u64, count: u64) {
    for _ in 0..count {
        *passed.wait_while(turn.lock().unwrap(), |turn| *turn % 2 != own).unwrap() += 1;
        passed.notify_one();
    }
}

/// The server accepts each connection, and never answers.
fn ureq_deadline(size: u64) -> Option<f64> {
    if !gmp::is_intercepting() {
        return None;
    }
    let listener = gmp::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = gmp::spawn(move || Vec::from_iter((0..size).map(|_| listener.accept().unwrap())));
    let (agent, start) = (ureq::Agent::config_builder().proxy(None).build().new_agent(), Instant::now());
    let (context, _cancel) = Context::background().with_deadline(start + DEADLINE);
    let call = || {
        let error = gmp::net::with_context(&context, || agent.get(&url).call()).unwrap_err();
        assert!(matches!(error, ureq::Error::Timeout(_)), "{error}");
    };
    gmp::scope(|scope| (0..size).for_each(|_| drop(scope.spawn(call))));
    let figure = measure::millis(start.elapsed());
    drop(server);
    Some(figure)
}

/// The calls are cheap ones, so that what the hooks add is a large share. A runtime has been started.
fn plain_calls(workload: Workload, size: u64) -> Option<f64> {
    fn pass_bytes(mut reader: impl Read, mut writer: impl Write, count: u64) {
        for _ in 0..count {
            writer.write_all(&[7]).unwrap();
            assert_eq!(reader.read(&mut [0]).unwrap(), 1);
        }
    }
    match workload {
        Workload::PlainPipe => {
            let (reader, writer) = io::pipe().unwrap();
            measure::only(workload, size, || pass_bytes(reader, writer, size))
        }
        Workload::PlainTcp => {
            let [reader, writer] = echo::connections!(std::net, 1).pop()?;
            measure::only(workload, size, || pass_bytes(reader, writer, size))
        }
        Workload::PlainWake => {
            let nobody_waits = Condvar::new();
            measure::only(workload, size, || (0..size).for_each(|_| nobody_waits.notify_one()))
        }
        Workload::PlainCondvar => {
            crate::affinity::stay_on_this_cpu()?;
            on_threads(Workload::StdCondvar, size)
        }
        _ => None,
    }
}
