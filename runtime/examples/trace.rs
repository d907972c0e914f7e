//! Records a trace of a small pipeline on two Ps: `cargo run --example trace -- trace.json`.

use gmp::{Builder, JoinHandle, Runtime, chan};
use std::time::{Duration, Instant};
use std::{env, io, thread};

fn compute(microseconds: u64) {
    let end = Instant::now() + Duration::from_micros(microseconds);
    while Instant::now() < end {
        std::hint::spin_loop();
    }
}

fn named(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    Builder::new().name(name).spawn(body).expect("a goroutine starts")
}

fn pipeline() {
    let ((jobs, queued), (results, finished)) = (chan::bounded(0), chan::bounded(0));
    for name in ["hash a", "hash b"] {
        let (queued, results) = (queued.clone(), results.clone());
        named(name, move || queued.iter().for_each(|()| (compute(700), results.send(()).expect("main receives")).1));
    }
    drop(results);
    named("read", move || (0..8).for_each(|_| (compute(250), jobs.send(()).expect("they receive")).1));
    let flush = named("flush", || gmp::blocking(|| thread::sleep(Duration::from_millis(3))));
    finished.iter().for_each(|()| compute(150));
    flush.join().expect("it does not panic");
}

fn main() -> io::Result<()> {
    let path = env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: trace FILE"))?;
    let runtime = Runtime::builder().procs(2).build()?;
    // The first time, threads and stacks have to be made.
    runtime.run(pipeline);
    let trace = runtime.start_trace(path)?;
    runtime.run(pipeline);
    println!("{} events", trace.stop()?.events);
    Ok(())
}
