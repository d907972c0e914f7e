//! The group `messages`.

use std::hint::black_box;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::{channel, unbounded_channel};
use tokio::task;

use super::spawn_each;
use crate::measure::Meter;
use crate::tasks::check_sum;
use crate::workload::*;

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Message256 => large::<32>(size).await,
        Workload::Message4k => large::<512>(size).await,
        Workload::Unbounded => without_bound(size).await,
        Workload::FanIn => fan_in(size).await,
        Workload::Select100 => select_among(100, size).await,
        Workload::Select1000 => select_among(1000, size).await,
        _ => return None,
    }
    meter.per_operation(size)
}

async fn large<const WORDS: usize>(size: u64) {
    let (tx, mut rx) = channel(STREAM_CAPACITY);
    task::spawn(async move {
        let mut message = [0; WORDS];
        for n in 0..size {
            message[WORDS - 1] = n;
            // `send` would first copy the message into its future.
            tx.reserve().await.unwrap().send(message);
        }
    });
    let mut sum = 0;
    while let Some(message) = &rx.recv().await {
        sum += black_box(message)[WORDS - 1];
    }
    check_sum(sum, size, 1);
}

async fn without_bound(size: u64) {
    let (tx, mut rx) = unbounded_channel();
    for tx in vec![tx; MPMC_PAIRS as usize] {
        task::spawn(async move { (0..size / MPMC_PAIRS).for_each(|n| tx.send(n).unwrap()) });
    }
    let mut sum = 0;
    while let Some(n) = rx.recv().await {
        sum += n;
    }
    check_sum(sum, size, MPMC_PAIRS);
}

async fn fan_in(size: u64) {
    let ((offer, jobs), (answer, mut answers)) = (async_channel::bounded(STREAM_CAPACITY), channel(STREAM_CAPACITY));
    spawn_each(FAN_WORKERS, |_| {
        let (jobs, answer) = (jobs.clone(), answer.clone());
        async move {
            while let Ok(n) = jobs.recv().await {
                answer.send(n).await.unwrap();
            }
        }
    });
    task::spawn(async move {
        for n in 0..size {
            offer.send(n).await.unwrap();
        }
    });
    let mut sum = 0;
    for _ in 0..size {
        sum += answers.recv().await.unwrap();
    }
    check_sum(sum, size, 1);
}

/// `select_all` stays registered with every channel, and polls only those that have woken it.
async fn select_among(channels: usize, size: u64) {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..channels).map(|_| channel(1)).unzip();
    let (reply, mut replies) = channel(1);
    task::spawn(async move {
        for n in 0..size {
            senders[n as usize % channels].send(n).await.unwrap();
            assert_eq!(replies.recv().await, Some(n));
        }
    });
    let mut all = stream::select_all(receivers.into_iter().map(|mut rx| stream::poll_fn(move |cx| rx.poll_recv(cx))));
    for n in 0..size {
        assert_eq!(all.next().await, Some(n));
        reply.send(n).await.unwrap();
    }
}
