//! The parts of the set `programs` that are the same on every runtime. `go/programs.go` has them in Go.

use std::time::Duration;

use crate::tasks::xorshift;
use crate::workload::*;

/// What the tasks of `actors` pass around. It carries the random numbers that choose its way.
pub struct Token {
    random: u64,
    hops_left: u64,
}

impl Token {
    /// The tokens that make `size` hops between them.
    pub fn all(size: u64) -> impl Iterator<Item = Token> {
        (1..=TOKENS).map(move |seed| Token { random: seed, hops_left: size / TOKENS })
    }

    /// The index of the actor that it goes to next, or `None` if it has made all its hops.
    pub fn hop(&mut self) -> Option<usize> {
        self.hops_left = self.hops_left.checked_sub(1)?;
        self.random = xorshift(self.random, 1);
        Some((self.random % ACTORS) as usize)
    }

    /// Its last random number, which is its seed after one round of [`xorshift`] for each hop.
    pub fn result(self) -> u64 {
        self.random
    }
}

/// Checks that `primes` are the first ones, in order.
pub fn check_primes(primes: &[u64]) {
    let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    assert!((2..).filter(is_prime).take(primes.len()).eq(primes.iter().copied()), "wrong primes");
}

/// The work of the task of `cache` with this index. Gives the XOR of its results.
pub fn use_cache(index: u64, size: u64, increment: impl Fn()) -> u64 {
    let each = size / CACHE_TASKS;
    let mut xor = 0;
    for n in 0..each {
        xor ^= xorshift(index * each + n + 1, CACHE_ROUNDS);
        increment();
    }
    xor
}

/// How long the task of `tickers` with this index sleeps. The periods are evenly spaced, and out of order.
pub fn ticker_period(index: u64) -> Duration {
    TICKER_PERIOD + TICKER_PERIOD / 2 * (index * 7919 % TICKERS) as u32 / TICKERS as u32
}

/// The first stage of `lines`.
pub fn format_line(number: u64) -> String {
    format!("line {number} of text")
}

/// The last stage of `lines`. It gives 1 for a line that has passed the other two.
pub fn count_keyword(line: &str) -> u64 {
    line.split(' ').filter(|&word| word == "TEXT").count() as u64
}

#[test]
#[should_panic(expected = "wrong primes")]
fn a_missing_prime_is_caught() {
    check_primes(&[2, 3, 7]);
}
