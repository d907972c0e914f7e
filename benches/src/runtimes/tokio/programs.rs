//! The group `programs`. `timeout` stands in for a context, and a lock that is never held across a wait is std's.

use std::sync::Mutex;
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::sync::mpsc::{Sender, channel};
use tokio::{task, time};

use super::{Countdown, join_all, spawn_each};
use crate::measure::Meter;
use crate::programs::{self, Token};
use crate::tasks::{check_sum, check_xorshifted, xor_of, xorshift};
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Actors => actors(size).await,
        Workload::Pubsub => pubsub(size).await,
        Workload::Requests => requests(size).await,
        Workload::Pool => pool(size).await,
        Workload::Sieve => sieve(size).await,
        Workload::Cache => cache(size).await,
        Workload::Burst => burst(size).await,
        Workload::Tickers => tickers(size).await,
        Workload::Lines => lines(size).await,
        _ => return None,
    }
    meter.per_operation(size)
}

async fn actors(size: u64) {
    let (mailboxes, inboxes): (Vec<Sender<Token>>, Vec<_>) = (0..ACTORS).map(|_| channel(MAILBOX_CAPACITY)).unzip();
    let (finish, mut finished) = channel(TOKENS as usize);
    let (mailboxes, finish) = &*Box::leak(Box::new((mailboxes, finish)));
    let forward = move |mut token: Token| async move {
        match token.hop() {
            Some(actor) => mailboxes[actor].send(token).await.unwrap(),
            None => finish.try_send(token.result()).unwrap(),
        }
    };
    for mut inbox in inboxes {
        task::spawn(async move {
            while let Some(token) = inbox.recv().await {
                forward(token).await;
            }
        });
    }
    for token in Token::all(size) {
        forward(token).await;
    }
    let mut xor = 0;
    for _ in 0..TOKENS {
        xor ^= finished.recv().await.unwrap();
    }
    check_xorshifted(xor, TOKENS, size / TOKENS);
}

async fn pubsub(size: u64) {
    let subscribe = |_| {
        let (tx, mut rx) = channel(SUBSCRIPTION_CAPACITY);
        let subscriber = task::spawn(async move {
            let mut sum = 0;
            while let Some(round) = rx.recv().await {
                sum += round;
            }
            sum
        });
        (tx, subscriber)
    };
    let (subscriptions, subscribers): (Vec<Sender<u64>>, Vec<_>) = (0..SUBSCRIBERS).map(subscribe).unzip();
    for round in 0..size / SUBSCRIBERS {
        for tx in &subscriptions {
            tx.send(round).await.unwrap();
        }
    }
    drop(subscriptions);
    check_sum(join_all(subscribers).await.into_iter().sum(), size, SUBSCRIBERS);
}

async fn requests(size: u64) {
    let clients = spawn_each(CLIENTS, |_| async move {
        let mut sum = 0;
        for number in 0..size / CLIENTS {
            sum += time::timeout(REPLY_TIMEOUT, request(number)).await.unwrap();
        }
        sum
    });
    check_sum(join_all(clients).await.into_iter().sum(), size * REQUEST_CHILDREN, CLIENTS * REQUEST_CHILDREN);
}

/// Gives the sum of the children's answers, each of which is `number`. Their handles are faster than a channel.
async fn request(number: u64) -> u64 {
    let children = [(); REQUEST_CHILDREN as usize].map(|()| {
        task::spawn(async move {
            time::sleep(NAP).await;
            number
        })
    });
    let mut sum = 0;
    for child in children {
        sum += child.await.unwrap();
    }
    sum
}

async fn pool(size: u64) {
    let ((offer, jobs), (answer, mut answers)) = (async_channel::bounded(POOL_CAPACITY), channel(POOL_CAPACITY));
    for (jobs, answer) in vec![(jobs, answer); POOL_WORKERS as usize] {
        task::spawn(async move {
            while let Ok(seed) = jobs.recv().await {
                answer.send(xorshift(seed, POOL_ROUNDS)).await.unwrap();
            }
        });
    }
    task::spawn(async move {
        for seed in 1..=size {
            offer.send(seed).await.unwrap();
        }
    });
    let mut xor = 0;
    while let Some(x) = answers.recv().await {
        xor ^= x;
    }
    check_xorshifted(xor, size, POOL_ROUNDS);
}

async fn sieve(size: u64) {
    let (tx, mut tail) = channel(1);
    task::spawn(async move {
        let mut n: u64 = 2;
        while tx.send(n).await.is_ok() {
            n += 1;
        }
    });
    let mut primes = Vec::new();
    for _ in 0..size {
        let prime = tail.recv().await.unwrap();
        primes.push(prime);
        let (tx, next) = channel(1);
        let mut rx = std::mem::replace(&mut tail, next);
        task::spawn(async move {
            while let Some(n) = rx.recv().await {
                if !n.is_multiple_of(prime) && tx.send(n).await.is_err() {
                    break;
                }
            }
        });
    }
    programs::check_primes(&primes);
}

async fn cache(size: u64) {
    let counter = &*Box::leak(Box::new(Mutex::new(0)));
    let increment = move || *counter.lock().unwrap() += 1;
    let tasks = spawn_each(CACHE_TASKS, |index| async move { programs::use_cache(index, size, increment) });
    check_xorshifted(xor_of(join_all(tasks).await), size, CACHE_ROUNDS);
    assert_eq!(*counter.lock().unwrap(), size);
}

async fn burst(size: u64) {
    static GATE: Semaphore = Semaphore::const_new(0);
    let (unstarted, running) = (Countdown::new(size), Countdown::new(size));
    for _ in 0..size {
        task::spawn(async move {
            unstarted.done();
            assert!(GATE.acquire().await.is_err());
            running.done();
        });
    }
    unstarted.wait().await;
    GATE.close();
    running.wait().await;
}

async fn tickers(size: u64) {
    let ticks = (size / TICKERS) as u32;
    let tickers = spawn_each(TICKERS, |index| async move {
        let (start, period) = (Instant::now(), programs::ticker_period(index));
        for _ in 0..ticks {
            time::sleep(period).await;
        }
        assert!(start.elapsed() >= period * ticks, "woke early");
    });
    join_all(tickers).await;
}

async fn lines(size: u64) {
    let (to_second, mut formatted) = channel::<String>(LINES_CAPACITY);
    let (to_third, mut capitalised) = channel(LINES_CAPACITY);
    task::spawn(async move {
        for number in 0..size {
            to_second.send(programs::format_line(number)).await.unwrap();
        }
    });
    task::spawn(async move {
        while let Some(line) = formatted.recv().await {
            to_third.send(line.to_uppercase()).await.unwrap();
        }
    });
    let mut count = 0;
    while let Some(line) = capitalised.recv().await {
        count += programs::count_keyword(&line);
    }
    assert_eq!(count, size);
}
