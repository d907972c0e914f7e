//! Futures that are dropped or forgotten.

use crate::fixtures::*;
use crate::probe::*;
use crate::support::*;
use fastrand::Rng;
use futures_lite::future::{or, poll_fn};
use gmp::chan::{self, Receiver, RecvTimeoutError, Sender};
use gmp::{block_on, select};
use std::task::Poll::{self, Ready};
use std::time::Duration;

#[test]
fn a_notified_future_that_is_dropped_passes_its_turn_on() {
    for flavour in FLAVOURS {
        let (tx, rx) = channel(flavour);
        let [first, mut second] = [(); 2].map(|()| Probe::pending(rx.recv_async()));
        tx.try_send(1).unwrap();
        assert_eq!((first.wakes(), second.wakes()), (1, 0));
        drop(first);
        assert_eq!((second.wakes(), second.poll()), (1, Ready(Ok(1))));
    }
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let [first, mut second] = [1, 2].map(|number| Probe::pending(tx.send_async(number)));
        let receiver = waiting(move || rx.recv());
        assert_eq!((first.wakes(), second.wakes(), first.future.into_inner()), (1, 0, Some(1)));
        assert_eq!((second.finish(), receiver.join().unwrap()), (Ok(()), Ok(2)));
    });
}

#[test]
fn a_forgotten_future_takes_nothing_and_sends_nothing() {
    for flavour in FLAVOURS {
        let (tx, rx) = channel(flavour);
        std::mem::forget(Probe::pending(rx.recv_async()));
        tx.try_send(1).unwrap();
        assert_eq!(rx.try_recv(), Ok(1));
        let mut next = Probe::pending(rx.recv_async());
        tx.try_send(2).unwrap();
        assert_eq!((next.wakes(), next.poll()), (1, Ready(Ok(2))));
    }
    let (tx, rx) = chan::bounded(0);
    std::mem::forget(Probe::pending(tx.send_async(1)));
    assert_eq!(rx.recv_timeout(ms(1)), Err(RecvTimeoutError::Timeout));
}

type Message = (usize, OnDrop);

/// Runs the future, and gives it up at one of its first polls, or after a moment.
fn impatiently<F: Future + Unpin>(random: &mut Rng, future: &mut F) -> Option<F::Output> {
    let (mut polls, timer) = (random.u8(0..4), chan::after(short(random)));
    let too_many_polls = poll_fn(|_| polls.checked_sub(1).map_or(Ready(None), |left| (polls = left, Poll::Pending).1));
    block_on(or(or(async { Some(future.await) }, too_many_polls), async { timer.recv_async().await.ok().and(None) }))
}

fn short(random: &mut Rng) -> Duration {
    Duration::from_micros(random.u64(1..100))
}

/// Returns the message if it was not sent.
fn try_to_send(random: &mut Rng, tx: &Sender<Message>, message: Message) -> Option<Message> {
    let mut unsent = Some(message);
    match random.u8(0..7) {
        0 => tx.try_send(unsent?).err().map(|error| error.into_inner()),
        1 => tx.send_timeout(unsent?, short(random)).err().map(|error| error.into_inner()),
        2 => select! {
            send(tx, unsent.take().unwrap()) -> sent => sent.err().map(|error| error.into_inner()),
            default(short(random)) => unsent,
        },
        3 => block_on(tx.send_async(unsent?)).err().map(|error| error.into_inner()),
        _ => {
            let mut send = tx.send_async(unsent?);
            assert!(impatiently(random, &mut send).is_none_or(|sent| sent.is_ok()));
            send.into_inner()
        }
    }
}

fn try_to_receive(random: &mut Rng, rx: &Receiver<Message>) -> Option<Message> {
    match random.u8(0..8) {
        0 => rx.try_recv().ok(),
        1 => rx.recv_timeout(short(random)).ok(),
        2 => select!(recv(rx) -> message => message.ok()),
        3 => rx.recv().ok(),
        4 => block_on(rx.recv_async()).ok(),
        _ => impatiently(random, &mut rx.recv_async())?.ok(),
    }
}

#[test]
fn among_cancelled_operations_of_every_kind_each_message_arrives_in_order_and_is_dropped_once() {
    const SENDERS: usize = 3;
    const EACH: usize = 400;
    in_each_mix(|mix| {
        for flavour in FLAVOURS {
            let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
            println!("with capacity {flavour:?} and SEED={seed}");
            let ((tx, rx), drops, sent) = (channel(flavour), Drops::default(), Latch::new(SENDERS));
            let received = mix.run(2 * SENDERS, |party| {
                let (mut random, mut numbers) = (Rng::with_seed(seed ^ party as u64), Vec::new());
                if party < SENDERS {
                    for number in party * EACH..(party + 1) * EACH {
                        let mut unsent = Some((number, drops.token()));
                        while let Some(message) = unsent {
                            unsent = try_to_send(&mut random, &tx, message);
                        }
                    }
                    sent.signal();
                    _ = sent.is_open() && tx.close();
                }
                while party >= SENDERS && !(rx.is_closed() && rx.is_empty()) {
                    numbers.extend(try_to_receive(&mut random, &rx).map(|message| message.0));
                }
                numbers
            });
            for (numbers, sender) in received.iter().flat_map(|numbers| (0..SENDERS).map(move |each| (numbers, each))) {
                assert!(numbers.iter().filter(|&number| number / EACH == sender).is_sorted());
            }
            let mut all = received.concat();
            all.sort_unstable();
            assert_eq!((all, drops.count()), (Vec::from_iter(0..SENDERS * EACH), SENDERS * EACH));
        }
    });
}
