//! The group `programs`.

use std::time::Instant;

use gmp::chan::{Sender, bounded};
use gmp::sync::{Mutex, WaitGroup};
use gmp::{Context, go, select};

use super::spawn_each;
use crate::measure::Meter;
use crate::programs::{self, Token};
use crate::tasks::{check_sum, check_xorshifted, xor_of, xorshift};
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Actors => actors(size),
        Workload::Pubsub => pubsub(size),
        Workload::Requests => requests(size),
        Workload::Pool => pool(size),
        Workload::Sieve => sieve(size),
        Workload::Cache => cache(size),
        Workload::Burst => burst(size),
        Workload::Tickers => tickers(size),
        Workload::Lines => lines(size),
        _ => return None,
    }
    meter.per_operation(size)
}

fn actors(size: u64) {
    let (mailboxes, inboxes): (Vec<Sender<Token>>, Vec<_>) = (0..ACTORS).map(|_| bounded(MAILBOX_CAPACITY)).unzip();
    let (finish, finished) = bounded(TOKENS as usize);
    let (mailboxes, finish) = &*Box::leak(Box::new((mailboxes, finish)));
    let forward = move |mut token: Token| match token.hop() {
        Some(actor) => assert!(mailboxes[actor].send(token).is_ok()),
        None => finish.send(token.result()).unwrap(),
    };
    for inbox in inboxes {
        go!(move || inbox.iter().for_each(forward));
    }
    Token::all(size).for_each(forward);
    check_xorshifted(xor_of(finished.iter().take(TOKENS as usize)), TOKENS, size / TOKENS);
}

fn pubsub(size: u64) {
    let subscribe = |_| {
        let (tx, rx) = bounded(SUBSCRIPTION_CAPACITY);
        (tx, go!(move || rx.iter().sum::<u64>()))
    };
    let (subscriptions, subscribers): (Vec<_>, Vec<_>) = (0..SUBSCRIBERS).map(subscribe).unzip();
    for round in 0..size / SUBSCRIBERS {
        subscriptions.iter().for_each(|tx| tx.send(round).unwrap());
    }
    drop(subscriptions);
    check_sum(subscribers.into_iter().map(super::join).sum(), size, SUBSCRIBERS);
}

fn requests(size: u64) {
    let sums = spawn_each(CLIENTS, move |_| (0..size / CLIENTS).map(request).sum::<u64>());
    check_sum(sums.into_iter().sum(), size * REQUEST_CHILDREN, CLIENTS * REQUEST_CHILDREN);
}

/// Gives the sum of the children's answers, each of which is `number`.
fn request(number: u64) -> u64 {
    let (context, _cancel) = Context::background().with_timeout(REPLY_TIMEOUT);
    let (tx, rx) = bounded(REQUEST_CHILDREN as usize);
    for _ in 0..REQUEST_CHILDREN {
        let tx = tx.clone();
        go!(move || {
            gmp::sleep(NAP);
            tx.send(number).unwrap();
        });
    }
    let mut sum = 0;
    for _ in 0..REQUEST_CHILDREN {
        sum += select! {
            recv(rx) -> answer => answer.unwrap(),
            recv(context.done()) -> _ => panic!("the request timed out"),
        };
    }
    sum
}

fn pool(size: u64) {
    let ((offer, jobs), (answer, answers)) = (bounded(POOL_CAPACITY), bounded(POOL_CAPACITY));
    for (jobs, answer) in vec![(jobs, answer); POOL_WORKERS as usize] {
        go!(move || jobs.iter().for_each(|seed| answer.send(xorshift(seed, POOL_ROUNDS)).unwrap()));
    }
    go!(move || (1..=size).for_each(|seed| offer.send(seed).unwrap()));
    check_xorshifted(xor_of(answers.iter()), size, POOL_ROUNDS);
}

fn sieve(size: u64) {
    let (tx, mut tail) = bounded(0);
    go!(move || (2..).try_for_each(|n: u64| tx.send(n)));
    let mut primes = Vec::new();
    for _ in 0..size {
        let prime = tail.recv().unwrap();
        primes.push(prime);
        let (tx, next) = bounded(0);
        let rx = std::mem::replace(&mut tail, next);
        go!(move || rx.iter().filter(|n| !n.is_multiple_of(prime)).try_for_each(|n| tx.send(n)));
    }
    programs::check_primes(&primes);
}

fn cache(size: u64) {
    let counter = &*Box::leak(Box::new(Mutex::new(0)));
    let results = spawn_each(CACHE_TASKS, move |index| programs::use_cache(index, size, || *counter.lock() += 1));
    check_xorshifted(xor_of(results), size, CACHE_ROUNDS);
    assert_eq!(*counter.lock(), size);
}

fn burst(size: u64) {
    let (opener, gate) = bounded::<()>(0);
    let (gate, unstarted, running) = &*Box::leak(Box::new((gate, WaitGroup::new(), WaitGroup::new())));
    unstarted.add(size);
    running.add(size);
    for _ in 0..size {
        go!(move || {
            unstarted.done();
            assert!(gate.recv().is_err());
            running.done();
        });
    }
    unstarted.wait();
    drop(opener);
    running.wait();
}

fn tickers(size: u64) {
    let ticks = (size / TICKERS) as u32;
    spawn_each(TICKERS, move |index| {
        let (start, period) = (Instant::now(), programs::ticker_period(index));
        (0..ticks).for_each(|_| gmp::sleep(period));
        assert!(start.elapsed() >= period * ticks, "woke early");
    });
}

fn lines(size: u64) {
    let ((to_second, formatted), (to_third, capitalised)) = (bounded(LINES_CAPACITY), bounded(LINES_CAPACITY));
    go!(move || (0..size).for_each(|number| to_second.send(programs::format_line(number)).unwrap()));
    go!(move || formatted.iter().for_each(|line: String| to_third.send(line.to_uppercase()).unwrap()));
    assert_eq!(capitalised.iter().map(|line: String| programs::count_keyword(&line)).sum::<u64>(), size);
}
