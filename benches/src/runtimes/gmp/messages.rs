//! The group `messages`, on whichever channels and `spawn` the parent module has: gmp's, or crossbeam's on threads.

use std::hint::black_box;

use super::{Select, bounded, spawn, unbounded};
use crate::measure::Meter;
use crate::tasks::check_sum;
use crate::workload::*;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Message256 => large::<32>(size),
        Workload::Message4k => large::<512>(size),
        Workload::Unbounded => without_bound(size),
        Workload::FanIn => fan_in(size),
        Workload::Select100 => select_among(100, size),
        Workload::Select1000 => select_among(1000, size),
        _ => return None,
    }
    meter.per_operation(size)
}

fn large<const WORDS: usize>(size: u64) {
    let (tx, rx) = bounded(STREAM_CAPACITY);
    spawn(move || {
        let mut message = [0; WORDS];
        for n in 0..size {
            message[WORDS - 1] = n;
            tx.send(message).unwrap();
        }
    });
    check_sum(rx.iter().map(|message| black_box(&message)[WORDS - 1]).sum(), size, 1);
}

fn without_bound(size: u64) {
    let (tx, rx) = unbounded();
    for tx in vec![tx; MPMC_PAIRS as usize] {
        spawn(move || (0..size / MPMC_PAIRS).for_each(|n| tx.send(n).unwrap()));
    }
    check_sum(rx.iter().sum(), size, MPMC_PAIRS);
}

fn fan_in(size: u64) {
    let ((offer, jobs), (answer, answers)) = (bounded(STREAM_CAPACITY), bounded(STREAM_CAPACITY));
    for (jobs, answer) in vec![(jobs, answer); FAN_WORKERS as usize] {
        spawn(move || jobs.iter().for_each(|n| answer.send(n).unwrap()));
    }
    spawn(move || (0..size).for_each(|n| offer.send(n).unwrap()));
    check_sum(answers.iter().take(size as usize).sum(), size, 1);
}

fn select_among(channels: usize, size: u64) {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..channels).map(|_| bounded(1)).unzip();
    let (reply, replies) = bounded(1);
    spawn(move || {
        for n in 0..size {
            senders[n as usize % channels].send(n).unwrap();
            assert_eq!(replies.recv(), Ok(n));
        }
    });
    let mut select = Select::new();
    receivers.iter().for_each(|receiver| _ = select.recv(receiver));
    for n in 0..size {
        let selected = select.select();
        let receiver = &receivers[selected.index()];
        assert_eq!(selected.recv(receiver), Ok(n));
        reply.send(n).unwrap();
    }
}
