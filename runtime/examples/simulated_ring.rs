//! Times the simulator: three hosts pass a number round a ring of `std::net` streams, a hundred times in each run.

use gmp::{chan, sim};
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

const MESSAGES: u64 = 100;
const RUNS: u32 = 2000;

fn address(index: u8) -> IpAddr {
    IpAddr::from([127, 0, 0, 10 + index % 3])
}

fn relay(index: u8, done: &chan::Sender<()>) -> io::Result<()> {
    let listener = TcpListener::bind((address(index), 80))?;
    // The other hosts start meanwhile.
    std::thread::sleep(Duration::from_secs(1));
    let mut next = TcpStream::connect((address(index + 1), 80))?;
    let (mut previous, _) = listener.accept()?;
    if index == 0 {
        next.write_all(&1u64.to_be_bytes())?;
    }
    loop {
        let mut message = [0; 8];
        previous.read_exact(&mut message)?;
        match u64::from_be_bytes(message) {
            MESSAGES => return done.send(()).map_err(io::Error::other),
            count => next.write_all(&(count + 1).to_be_bytes())?,
        }
    }
}

fn ring() {
    let (done, is_done) = chan::bounded(1);
    for index in 0..3 {
        let done = done.clone();
        // The first to stop breaks the others' streams.
        sim::host(address(index), move || _ = relay(index, &done));
    }
    is_done.recv().unwrap();
}

fn main() {
    let start = Instant::now();
    sim::explore(RUNS.into(), ring).unwrap();
    println!("{:?} for each run", start.elapsed() / RUNS);
}
