//! The examples that are built on channels.

use crate::support::assert_contains;
use crate::support::process::run;
use crate::support::programs::example;
use std::process::Command;

#[test]
fn the_sieve_prints_the_first_primes() {
    let ended = run(Command::new(example("sieve")).arg("100"));
    let primes = (2..).filter(|n| (2..*n).all(|divisor| n % divisor != 0)).take(100);
    assert_eq!(ended.assert_success().stdout, primes.map(|prime: u32| format!("{prime}\n")).collect::<String>());
}

#[test]
fn the_pipeline_stops_with_five_results_or_at_its_timeout() {
    let steps = |start: u64| {
        std::iter::successors(Some(start), |&n| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 })).count() - 1
    };
    let ended = run(Command::new(example("pipeline")).arg("20"));
    let found = ended.assert_success().stdout.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap());
    assert_eq!(found.filter(|&number| steps(number) > 20).count(), 5);

    let ended = run(Command::new(example("pipeline")).arg("1000000"));
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), ""));
    assert_contains(ended.stderr, "deadline exceeded");
}
