//! `Broadcast` and `Watch`.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, Broadcast, Lagged, RecvError, Watch};
use gmp::{go, select};
use std::collections::VecDeque;
use std::sync::Arc;

#[test]
fn a_broadcast_agrees_with_a_list_of_queues() {
    let mut random = fastrand::Rng::with_seed(7);
    for capacity in [1, 2, 5] {
        let (broadcast, mut subscribers) = (Broadcast::new(capacity), Vec::new());
        for number in 0..5000 {
            let pick = random.usize(..subscribers.len().max(1));
            match random.u8(..20) {
                0 => subscribers.push((broadcast.subscribe(), VecDeque::new(), 0)),
                1 if !subscribers.is_empty() => drop(subscribers.swap_remove(pick)),
                2..6 => {
                    assert_eq!(broadcast.send(number), subscribers.len());
                    for (_, queue, missed) in &mut subscribers {
                        queue.push_back(number);
                        if queue.len() > capacity {
                            queue.pop_front();
                            *missed += 1;
                        }
                    }
                }
                _ => {
                    let Some((receiver, queue, missed)) = subscribers.get_mut(pick) else { continue };
                    let expected = match std::mem::take(missed) {
                        0 => queue.pop_front().map(Ok),
                        missed => Some(Err(Lagged(missed))),
                    };
                    assert_eq!(receiver.try_recv().ok(), expected);
                }
            }
        }
        assert_eq!(broadcast.subscriber_count(), subscribers.len());
    }
}

/// Each number is received or counted as missed, at its place in the order.
fn follow(receiver: &chan::Receiver<Result<u64, Lagged>>, count: u64) {
    let mut next = 0;
    while next < count {
        select! {
            recv(receiver) -> message => match message.unwrap() {
                Ok(number) => {
                    assert_eq!(number, next);
                    next += 1;
                }
                Err(Lagged(missed)) => next += missed,
            },
            recv(chan::never::<()>()) -> _ => unreachable!(),
        }
    }
    assert_eq!(next, count);
}

#[test]
fn a_subscriber_gets_each_message_or_learns_that_it_missed_it() {
    in_each_mix(|mix| {
        let broadcast = Broadcast::new(3);
        let receivers = [(); 4].map(|()| broadcast.subscribe());
        mix.run(5, |index| match receivers.get(index) {
            Some(receiver) => follow(receiver, 2000),
            None => (0..2000).for_each(|number| assert_eq!(broadcast.send(number), 4)),
        });
    });
    simulate(|| {
        let broadcast = Broadcast::new(1);
        let followers = [(); 2].map(|()| broadcast.subscribe()).map(|receiver| go!(move || follow(&receiver, 4)));
        (0..4).for_each(|number| _ = broadcast.send(number));
        join_all(followers);
    });
}

#[test]
fn all_subscribers_see_several_senders_in_one_order() {
    simulate(|| {
        let broadcast = Broadcast::new(8);
        let [first, second] = [(); 2].map(|()| broadcast.subscribe());
        for number in 0..3 {
            let broadcast = broadcast.clone();
            go!(move || broadcast.send(number));
        }
        drop(broadcast);
        let order = Vec::from_iter(first);
        assert_eq!((order.len(), order), (3, Vec::from_iter(second)));
    });
}

#[test]
fn closing_wakes_subscribers_and_keeps_what_was_sent() {
    in_goroutine(|| {
        let broadcast = Broadcast::new(4);
        let behind = broadcast.subscribe();
        broadcast.send(1);
        let idle = broadcast.subscribe();
        let waiter = waiting(move || gmp::block_on(idle.recv_async()));
        broadcast.close();
        assert_eq!(waiter.join().unwrap(), Err(RecvError));
        assert_eq!((broadcast.send(2), broadcast.subscribe().recv()), (0, Err(RecvError)));
        assert_eq!(Vec::from_iter(behind), [Ok(1)]);
    });
}

#[test]
fn the_destructor_of_a_displaced_message_may_use_the_broadcast() {
    in_goroutine(|| {
        let (broadcast, drops) = (Broadcast::new(1), Drops::default());
        let (_slow, own) = (broadcast.subscribe(), broadcast.clone());
        let message = |token| Some(Arc::new(std::sync::Mutex::new(token)));
        broadcast.send(message(drops.token_after(move || assert_eq!(own.subscriber_count(), 1))));
        broadcast.send(None);
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn a_watcher_never_goes_back_and_ends_on_the_latest_value() {
    simulate(|| {
        let watch = Watch::new(0);
        for _ in 0..3 {
            let watch = watch.clone();
            go!(move || watch.update(|count| *count += 1));
        }
        let changes = watch.subscribe();
        drop(watch);
        let seen = Vec::from_iter(changes);
        assert!(seen.is_sorted_by(|earlier, later| earlier < later) && seen.last() == Some(&3), "{seen:?}");
    });
    in_each_mix(|mix| {
        let watch = Watch::new(0);
        mix.run(4, |index| match index {
            0 => (1..=1000).for_each(|number| assert_eq!(watch.set(number), number - 1)),
            _ => assert!(watch.subscribe().iter().take_while(|&number| number < 1000).is_sorted()),
        });
        assert_eq!((watch.get(), watch.subscriber_count()), (1000, 0));
    });
}

#[test]
fn a_subscriber_whose_sender_never_sends_is_a_deadlock() {
    watchdog(|| {
        let broadcast = Broadcast::<()>::new(1);
        assert!(is_deadlock(|| _ = broadcast.subscribe().recv()));
    });
}
