//! Many clients with a queue of commands each: a few are VIPs, and one floods the server.
//!
//! The same traffic goes to two servers. In one, each client is a `Sliced` task that does a few commands a slice. In
//! the other, a pool of threads takes the clients in turn and runs each until its queue is empty. The program prints
//! how long each class's commands took, from being sent to being done.
//!
//! There is one worker by default, since one flooder can occupy only one of the pool's threads.

use gmp::chan::{self, Receiver};
use gmp::{Builder, Priority, Runtime, Step};
use std::collections::VecDeque;
use std::error::Error;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

const USAGE: &str = "usage: fair_server [--clients N] [--vips N] [--slice COMMANDS] [--workers N] [--millis N]";

/// What a command costs.
const WORK: Duration = Duration::from_micros(20);
/// In each tick so many commands come from ordinary clients, and one from a VIP: about a fifth of a worker's time.
const TICK: Duration = Duration::from_millis(1);
const ORDINARY_COMMANDS: usize = 10;
/// Every so many ticks the flooder sends a burst: half a worker's time.
const FLOOD_TICKS: usize = 200;
const FLOOD_COMMANDS: usize = 5000;

struct Options {
    clients: usize,
    vips: usize,
    slice: usize,
    workers: usize,
    ticks: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Vip,
    Ordinary,
    Flooder,
}

struct Client {
    class: Class,
    /// When each command was sent. It stays in the queue until it is done.
    commands: Mutex<VecDeque<Instant>>,
    latencies: Mutex<Vec<Duration>>,
}

impl Client {
    /// Returns whether the client was idle, and so must be scheduled.
    fn send(&self, count: usize) -> bool {
        let mut commands = self.commands.lock().unwrap();
        commands.extend(std::iter::repeat_n(Instant::now(), count));
        commands.len() == count
    }

    /// Does up to `limit` commands, of which there is at least one. Returns whether any are left.
    fn serve(&self, limit: usize) -> bool {
        (0..limit).all(|_| {
            let start = Instant::now();
            while start.elapsed() < WORK {}
            let mut commands = self.commands.lock().unwrap();
            self.latencies.lock().unwrap().extend(commands.pop_front().map(|sent| sent.elapsed()));
            !commands.is_empty()
        })
    }
}

/// The flooder is first, and the VIPs follow.
fn clients(options: &Options) -> Vec<Arc<Client>> {
    let class = |index| match index {
        0 => Class::Flooder,
        _ if index <= options.vips => Class::Vip,
        _ => Class::Ordinary,
    };
    let client = |index| Client { class: class(index), commands: Mutex::default(), latencies: Mutex::default() };
    (0..options.clients).map(client).map(Arc::new).collect()
}

/// Sends the same commands every time, however the server keeps up.
fn send_traffic(options: &Options, clients: &[Arc<Client>], schedule: impl Fn(usize)) {
    let (mut random, mut next_tick) = (fastrand::Rng::with_seed(1), Instant::now());
    let send = |index: usize, count| {
        if clients[index].send(count) {
            schedule(index);
        }
    };
    for tick in 0..options.ticks {
        if tick % FLOOD_TICKS == 0 {
            send(0, FLOOD_COMMANDS);
        }
        (0..ORDINARY_COMMANDS).for_each(|_| send(random.usize(options.vips + 1..options.clients), 1));
        send(random.usize(1..=options.vips), 1);
        next_tick += TICK;
        gmp::time::sleep_until(next_tick);
    }
}

fn serve_in_slices(options: &Options, clients: &[Arc<Client>]) -> io::Result<()> {
    let (runtime, slice) = (Runtime::builder().procs(options.workers).build()?, options.slice);
    let task = |client: Arc<Client>| {
        let priority = if client.class == Class::Vip { Priority::High } else { Priority::Normal };
        let serve = move || if client.serve(slice) { Step::Again } else { Step::Idle };
        Builder::new().priority(priority).sliced_on(&runtime, serve)
    };
    let tasks = clients.iter().cloned().map(task).collect::<io::Result<Vec<_>>>()?;
    send_traffic(options, clients, |index| tasks[index].wake());
    runtime.drain();
    Ok(())
}

fn serve_to_completion(options: &Options, clients: &[Arc<Client>]) -> io::Result<()> {
    let work = |ready: Receiver<usize>| ready.iter().for_each(|index| _ = clients[index].serve(usize::MAX));
    thread::scope(|pool| {
        let (schedule, ready) = chan::unbounded();
        for ready in vec![ready; options.workers] {
            thread::Builder::new().spawn_scoped(pool, move || work(ready))?;
        }
        send_traffic(options, clients, |index| schedule.send(index).expect("the pool outlives the traffic"));
        Ok(())
    })
}

/// How many commands of this class were done, and their percentiles in milliseconds.
fn summary(clients: &[Arc<Client>], class: Class) -> String {
    let members = clients.iter().filter(|client| client.class == class);
    let mut latencies: Vec<_> = members.flat_map(|client| client.latencies.lock().unwrap().clone()).collect();
    latencies.sort_unstable();
    let percentile = |rank: usize| latencies[(latencies.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1e3;
    format!("{:>9}{:>9.2}{:>9.2}{:>9.2}", latencies.len(), percentile(50), percentile(90), percentile(99))
}

fn arguments() -> Result<Options, lexopt::Error> {
    use lexopt::prelude::*;
    let mut options = Options { clients: 10_000, vips: 10, slice: 8, workers: 1, ticks: 2000 };
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        let setting = match argument {
            Long("clients") => &mut options.clients,
            Long("vips") => &mut options.vips,
            Long("slice") => &mut options.slice,
            Long("workers") => &mut options.workers,
            Long("millis") => &mut options.ticks,
            _ => return Err(argument.unexpected()),
        };
        let in_range = |text: &str| text.parse().ok().filter(|number| (1..=1_000_000).contains(number));
        *setting = parser.value()?.parse_with(|text| in_range(text).ok_or("expected a number from 1 to 1000000"))?;
    }
    if options.clients.saturating_sub(options.vips) < 2 {
        return Err("--clients must be at least --vips and two more: the flooder and an ordinary one".into());
    }
    Ok(options)
}

fn run() -> Result<(), Box<dyn Error>> {
    let options = arguments().map_err(|error| format!("{error}\n{USAGE}"))?;
    let (sliced, pooled) = (clients(&options), clients(&options));
    serve_in_slices(&options, &sliced)?;
    serve_to_completion(&options, &pooled)?;

    let columns = format!("{:>9}{:>9}{:>9}{:>9}", "commands", "p50 ms", "p90 ms", "p99 ms");
    println!("{:8}{:>36}  |{:>36}", "", format!("slices of {}", options.slice), "run to completion");
    println!("{:8}{columns}  |{columns}", "class");
    for (name, class) in [("VIP", Class::Vip), ("ordinary", Class::Ordinary), ("flooder", Class::Flooder)] {
        println!("{name:8}{}  |{}", summary(&sliced, class), summary(&pooled, class));
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("fair_server: {error}");
    ExitCode::FAILURE
}
