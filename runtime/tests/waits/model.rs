//! Random operations on a channel, against a sequential model, and selects against a concurrent invariant.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{RecvError, Select, SendError, TryRecvError, TrySendError};
use gmp::select;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

struct Model {
    capacity: Option<usize>,
    queue: VecDeque<u32>,
    is_closed: bool,
}

impl Model {
    fn is_full(&self) -> bool {
        self.capacity == Some(self.queue.len())
    }

    fn send(&mut self, value: u32) -> Result<(), TrySendError<u32>> {
        if self.is_closed {
            return Err(TrySendError::Disconnected(value));
        } else if self.is_full() {
            return Err(TrySendError::Full(value));
        }
        self.queue.push_back(value);
        Ok(())
    }

    fn recv(&mut self) -> Result<u32, TryRecvError> {
        self.queue.pop_front().ok_or(if self.is_closed { TryRecvError::Disconnected } else { TryRecvError::Empty })
    }

    fn close(&mut self) -> bool {
        !std::mem::replace(&mut self.is_closed, true)
    }
}

fn check(capacity: Option<usize>, seed: u64) {
    let _report = on_drop(move || {
        if std::thread::panicking() {
            eprintln!("capacity {capacity:?}, seed {seed}");
        }
    });
    let (mut random, (tx, rx)) = (fastrand::Rng::with_seed(seed), channel(capacity));
    let (mut senders, mut receivers) = (vec![tx], vec![rx]);
    let mut model = Model { capacity, queue: VecDeque::new(), is_closed: false };
    let sent = |result: Result<(), SendError<u32>>| result.map_err(|error| TrySendError::Disconnected(error.0));
    let received = |result: Result<u32, RecvError>| result.map_err(|_| TryRecvError::Disconnected);

    for value in 0..200 {
        let (can_send, can_receive) = (model.is_closed || !model.is_full(), model.is_closed || !model.queue.is_empty());
        match (random.u8(..100), random.choice(&senders), random.choice(&receivers)) {
            (0..20, Some(tx), _) => assert_eq!(tx.try_send(value), model.send(value)),
            (20..30, Some(tx), _) if can_send => assert_eq!(sent(tx.send(value)), model.send(value)),
            (30..40, Some(tx), _) => select! {
                send(tx, value) -> result => assert_eq!(sent(result), model.send(value)),
                default => assert!(!can_send),
            },
            (40..50, _, Some(rx)) => assert_eq!(rx.try_recv(), model.recv()),
            (50..55, _, Some(rx)) if can_receive => assert_eq!(received(rx.recv()), model.recv()),
            (55..60, _, Some(rx)) if can_receive => {
                let (most, mut batch) = (random.usize(..5), vec![u32::MAX]);
                let expected: Vec<_> = model.queue.drain(..most.min(model.queue.len())).collect();
                let count = if expected.is_empty() && most > 0 { Err(RecvError) } else { Ok(expected.len()) };
                assert_eq!((rx.recv_batch(&mut batch, most), &batch[1..]), (count, &expected[..]));
            }
            (60..75, Some(tx), Some(rx)) => select! {
                send(tx, value) -> result => assert_eq!(sent(result), model.send(value)),
                recv(rx) -> result => assert_eq!(received(result), model.recv()),
                default => assert!(!can_send && !can_receive),
            },
            (75..85, Some(tx), Some(rx)) => {
                let mut select = Select::new_biased();
                let arms = [(select.recv(rx), can_receive), (select.send(tx), can_send)];
                let first = arms.iter().find(|arm| arm.1).map(|arm| arm.0);
                assert_eq!(select.try_ready().ok(), first);
                match select.try_select() {
                    Ok(chosen) if first == Some(0) => assert_eq!(received(chosen.recv(rx)), model.recv()),
                    Ok(chosen) => assert_eq!(sent(chosen.send(tx, value)), model.send(value)),
                    Err(_) => assert_eq!(first, None),
                }
            }
            (85..90, Some(tx), _) => senders.push(tx.clone()),
            (90..95, _, Some(rx)) => receivers.push(rx.clone()),
            (95..97, ..) => drop(senders.pop()),
            (97..99, ..) => drop(receivers.pop()),
            (99, Some(tx), _) if value % 4 == 0 => assert_eq!(tx.close(), model.close()),
            (99, _, Some(rx)) if value % 4 == 1 => assert_eq!(rx.close(), model.close()),
            _ => {}
        }
        model.is_closed |= senders.is_empty() || receivers.is_empty();
        if receivers.is_empty() {
            model.queue.clear();
        }
        let expected = (model.queue.len(), model.queue.is_empty(), model.is_full(), model.is_closed, capacity);
        if let Some(tx) = senders.last() {
            assert_eq!((tx.len(), tx.is_empty(), tx.is_full(), tx.is_closed(), tx.capacity()), expected);
        }
        if let Some(rx) = receivers.last() {
            assert_eq!((rx.len(), rx.is_empty(), rx.is_full(), rx.is_closed(), rx.capacity()), expected);
        }
    }
}

#[test]
fn channels_behave_as_a_sequential_queue() {
    in_goroutine(|| FLAVOURS.into_iter().for_each(|flavour| (0..250).for_each(|seed| check(flavour, seed))));
}

/// A thread goes round a ring of channels, and makes the next one ready before it makes the last one idle.
#[test]
fn a_select_never_gives_up_while_at_every_instant_some_arm_is_ready() {
    watchdog(|| {
        for (width, sends) in [(2, false), (2, true), (3, false), (30, false), (30, true)] {
            let (senders, receivers): (Vec<_>, Vec<_>) = (0..width).map(|_| gmp::chan::bounded(1)).unzip();
            let make_ready =
                |at: usize| if sends { receivers[at].recv().unwrap() } else { senders[at].send(()).unwrap() };
            let make_idle =
                |at: usize| if sends { senders[at].send(()).unwrap() } else { receivers[at].recv().unwrap() };
            if sends {
                (1..width).for_each(make_idle)
            } else {
                make_ready(0)
            }
            let is_over = AtomicBool::new(false);
            let has_given_up = std::thread::scope(|threads| {
                threads.spawn(|| {
                    for at in (0..width).cycle().take_while(|_| !is_over.load(Relaxed)) {
                        make_ready((at + 1) % width);
                        make_idle(at);
                    }
                });
                let mut select = Select::new();
                (0..width)
                    .for_each(|at| _ = if sends { select.send(&senders[at]) } else { select.recv(&receivers[at]) });
                let has_given_up = (0..60_000 / width).any(|round| match round % 3 {
                    0 => select.try_ready().is_err(),
                    1 => select.ready_deadline(Instant::now()).is_err(),
                    _ => select.ready_timeout(Duration::ZERO).is_err(),
                });
                is_over.store(true, Relaxed);
                has_given_up
            });
            assert!(!has_given_up, "of {width} arms, sending: {sends}");
        }
    });
}

/// The same with arms that take the token, and then put it back. The buffers have room for that.
#[test]
fn try_select_does_not_fail_while_a_token_moves_between_the_arms() {
    watchdog(|| {
        let ([left, right], is_over) = ([(); 2].map(|()| gmp::chan::bounded(4)), AtomicBool::new(false));
        left.0.send(()).unwrap();
        let has_given_up = std::thread::scope(|threads| {
            threads.spawn(|| {
                for (from, to) in
                    [(&left, &right), (&right, &left)].iter().cycle().take_while(|_| !is_over.load(Relaxed))
                {
                    to.0.send(()).unwrap();
                    from.1.recv().unwrap();
                }
            });
            // The idle arms give the token time to move during one pass.
            let (idle, mut select) = (gmp::chan::bounded::<()>(0), Select::new_biased());
            select.recv(&left.1);
            (0..30).for_each(|_| _ = select.recv(&idle.1));
            select.recv(&right.1);
            let has_given_up = (0..10_000).any(|_| {
                let Ok(operation) = select.try_select() else { return true };
                let (tx, rx) = if operation.index() == 0 { &left } else { &right };
                operation.recv(rx).is_err() || tx.send(()).is_err()
            });
            is_over.store(true, Relaxed);
            has_given_up
        });
        assert!(!has_given_up);
    });
}
