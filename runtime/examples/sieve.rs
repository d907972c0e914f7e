//! The concurrent prime sieve: a chain of goroutines, one for each prime, that each strike out its multiples.
//!
//!     cargo run --release --example sieve -- [COUNT]

use gmp::chan::{self, Receiver, SendError, Sender};
use gmp::go;
use std::io::{self, Write};
use std::process::ExitCode;

/// Each stage ends when the next one has gone, which its `send` tells it.
type Stage = Result<(), SendError<u64>>;

fn generate(numbers: Sender<u64>) -> Stage {
    (2..).try_for_each(|number| numbers.send(number))
}

fn filter(prime: u64, numbers: Receiver<u64>, survivors: Sender<u64>) -> Stage {
    numbers.iter().filter(|number| number % prime != 0).try_for_each(|number| survivors.send(number))
}

fn print_primes(count: usize) -> io::Result<()> {
    let (first, mut numbers) = chan::bounded(0);
    go!(generate(first));
    for _ in 0..count {
        let prime = numbers.recv().expect("the numbers never end");
        writeln!(io::stdout(), "{prime}")?;
        let (survivors, next) = chan::bounded(0);
        go!(filter(prime, numbers, survivors));
        numbers = next;
    }
    Ok(())
}

fn main() -> ExitCode {
    let Ok(count) = std::env::args().nth(1).map_or(Ok(25), |count| count.parse()) else {
        eprintln!("usage: sieve [COUNT]");
        return ExitCode::from(2);
    };
    gmp::run(|| print_primes(count)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
