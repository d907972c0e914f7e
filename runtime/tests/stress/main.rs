//! Every feature at once, in random rounds, while threads and stacks are refused and signals stall whoever they hit.
//!
//! | | |
//! |---|---|
//! | `GMP_STRESS_SECONDS` | How long to begin new rounds. The default is 3. |
//! | `GMP_STRESS_SEED` | The first round's seed; the next have the next numbers. The default is random. |
//! | `GMP_STRESS_REPEAT` | If set, every round has that seed. |
//! | `RUSTFLAGS="--cfg gmp_chaos"` | The runtime also pauses at its atomics, fences and locks. |
//!
//! A seed decides a round's settings and what each goroutine does, but not how the kernel interleaves them. The
//! rounds run in child processes, so that a crash too is reported with its seed.

#![cfg(fibers)]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod actor;
mod acts;
mod faults;
mod ledger;
mod round;

use std::env;
use std::str::FromStr;
use std::time::{Duration, Instant};

const SECONDS: &str = "GMP_STRESS_SECONDS";
const SEED: &str = "GMP_STRESS_SEED";
const REPEAT: &str = "GMP_STRESS_REPEAT";
/// A child's longest life, which with a round's own limit stays below the watchdog's.
const SHIFT: Duration = Duration::from_secs(20);

fn setting<T: FromStr>(name: &str) -> Option<T> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}, which is no number")))
}

fn play_rounds(length: Duration, mut seed: u64) {
    // Plain threads borrow the default runtime's poller. And the first runtime sets a panic hook, which ours is to wrap.
    gmp::run(|| ());
    round::exit_on_panic();
    let start = Instant::now();
    loop {
        println!("seed {seed}");
        println!("done {}", round::play(seed));
        seed = seed.wrapping_add(env::var_os(REPEAT).is_none().into());
        if start.elapsed() >= length {
            return;
        }
    }
}

#[test]
fn everything_at_once_runs_once_and_is_dropped_once() {
    let length = Duration::from_secs_f64(setting(SECONDS).unwrap_or(3.0));
    let mut seed = setting(SEED).unwrap_or_else(|| fastrand::u32(..).into());
    let child = support::child(|| play_rounds(length, seed));
    let (start, mut rounds, mut operations) = (Instant::now(), 0, 0);
    while rounds == 0 || start.elapsed() < length {
        let seconds = length.saturating_sub(start.elapsed()).min(SHIFT).as_secs_f64();
        let ended = child.run_with(&[(SECONDS, seconds.to_string()), (SEED, seed.to_string())]);
        let numbers =
            |label| ended.stdout.lines().filter_map(move |line| line.strip_prefix(label)?.parse::<u64>().ok());
        seed = numbers("seed ").next_back().expect("a round has begun");
        let errors = Vec::from_iter(ended.stderr.lines().filter(|line| !faults::is_refusal(line))).join("\n");
        assert!(ended.status.success(), "{SEED}={seed} {REPEAT}=1 ended with {}\n{errors}", ended.status);
        rounds += numbers("done ").count();
        operations += numbers("done ").sum::<u64>();
        seed = seed.wrapping_add(env::var_os(REPEAT).is_none().into());
        println!("{:.0?}: {rounds} rounds, {operations} operations", start.elapsed());
    }
}
