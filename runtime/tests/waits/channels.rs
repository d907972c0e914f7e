//! Sending, receiving and disconnecting.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, RecvError, RecvTimeoutError, SendError, SendTimeoutError, Sender, TryRecvError};
use gmp::select;
use std::time::Instant;

/// Each list is what one receiver got, as (sender, number).
fn assert_once_and_in_order(received: Vec<Vec<(usize, usize)>>, senders: usize, each: usize) {
    for list in &received {
        assert!((0..senders).all(|sender| list.iter().filter(|message| message.0 == sender).is_sorted()));
    }
    let mut all = received.concat();
    all.sort();
    assert!(all.into_iter().eq((0..senders).flat_map(|sender| (0..each).map(move |number| (sender, number)))));
}

#[test]
fn every_flavour_delivers_each_message_once_and_in_order() {
    run_on_each_procs(|| {
        for (flavour, (senders, receivers)) in FLAVOURS.into_iter().flat_map(|f| [(f, (1, 1)), (f, (6, 5))]) {
            let (tx, rx) = channel(flavour);
            for sender in 0..senders {
                let tx = tx.clone();
                gmp::spawn(move || (0..300).for_each(|number| tx.send((sender, number)).unwrap()));
            }
            drop(tx);
            let receive = |rx: chan::Receiver<_>| gmp::spawn(move || Vec::from_iter(rx));
            assert_once_and_in_order(join_all((0..receivers).map(|_| receive(rx.clone()))), senders, 300);
        }
    });
}

#[test]
fn every_way_to_send_meets_every_way_to_receive_in_any_mix() {
    in_each_mix(|mix| {
        for flavour in FLAVOURS {
            let ((tx, rx), sent) = (channel(flavour), Latch::new(3));
            let send = |message| match fastrand::u8(..4) {
                0 => tx.send(message).is_ok(),
                1 => tx.try_send(message).is_ok(),
                2 => tx.send_timeout(message, moment()).is_ok(),
                _ => select! { send(tx, message) -> result => result.is_ok(), default(moment()) => false },
            };
            let received = mix.run(6, |party| {
                let mut got = Vec::new();
                if party < 3 {
                    (0..100).for_each(|number| while !send((party, number)) {});
                    sent.signal();
                    sent.wait();
                    tx.close();
                    return got;
                }
                while !(rx.is_closed() && rx.is_empty()) {
                    match fastrand::u8(..5) {
                        0 => got.extend(rx.recv()),
                        1 => got.extend(rx.try_recv()),
                        2 => got.extend(rx.recv_timeout(moment())),
                        3 => _ = rx.recv_batch(&mut got, 3),
                        _ => select! { recv(rx) -> message => got.extend(message), default(moment()) => {} },
                    }
                }
                got
            });
            assert_once_and_in_order(received, 3, 100);
        }
    });
}

#[test]
fn waiters_are_served_in_order_of_arrival() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let receivers = [(); 5].map(|()| rx.clone()).map(|rx| waiting(move || rx.recv().unwrap()));
        (0..5).for_each(|number| tx.try_send(number).unwrap());
        assert_eq!(join_all(receivers), [0, 1, 2, 3, 4]);

        let senders = [0, 1, 2, 3, 4].map(|n| (n, tx.clone())).map(|(n, tx)| waiting(move || tx.send(n).unwrap()));
        assert!(rx.try_iter().eq(0..5));
        join_all(senders);
    });
}

#[test]
fn a_disconnection_wakes_all_receivers() {
    in_goroutine(|| {
        for (flavour, way) in FLAVOURS.into_iter().flat_map(|flavour| [0, 1, 2].map(|way| (flavour, way))) {
            let (tx, rx) = channel::<u8>(flavour);
            let receivers = [(); 3].map(|()| rx.clone()).map(|rx| waiting(move || rx.recv()));
            match way {
                0 => drop(tx),
                1 => assert!(tx.close() && !tx.close()),
                _ => assert!(rx.close() && !rx.close()),
            }
            assert_eq!(join_all(receivers), [Err(RecvError); 3]);
        }
    });
}

#[test]
fn a_disconnection_gives_waiting_senders_their_values_back() {
    in_goroutine(|| {
        for (capacity, closes) in [(0, false), (0, true), (2, false), (2, true)] {
            let (tx, rx) = chan::bounded(capacity);
            (0..capacity).for_each(|number| tx.send(number).unwrap());
            let senders = [10, 11].map(|n| (n, tx.clone())).map(|(n, tx)| waiting(move || tx.send(n)));
            if closes {
                tx.close();
                assert!(rx.iter().eq(0..capacity));
            }
            drop(rx);
            assert_eq!(join_all(senders), [Err(SendError(10)), Err(SendError(11))]);
        }
    });
}

#[test]
fn a_timeout_is_never_early_and_gives_the_value_back() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let ((tx, rx), start) = (chan::bounded(0), Instant::now());
            assert_eq!(tx.send_timeout(1, ms(2)), Err(SendTimeoutError::Timeout(1)));
            assert_eq!(rx.recv_timeout(ms(2)), Err(RecvTimeoutError::Timeout));
            assert_eq!(chan::never::<u8>().recv_timeout(ms(2)), Err(RecvTimeoutError::Timeout));
            assert!(start.elapsed() >= ms(6));
            let deadline = Instant::now() + ms(2);
            assert_eq!(tx.send_deadline(2, deadline), Err(SendTimeoutError::Timeout(2)));
            assert!(Instant::now() >= deadline);
            assert_eq!(rx.recv_deadline(deadline), Err(RecvTimeoutError::Timeout));
        });
    });
}

#[test]
fn a_deadline_that_has_passed_does_not_stop_what_needs_no_wait() {
    let ((tx, rx), past) = (chan::bounded(1), Instant::now() - ms(1000));
    assert_eq!(tx.send_deadline(1, past), Ok(()));
    assert_eq!(rx.recv_deadline(past), Ok(1));
}

#[test]
fn a_race_of_timeout_and_wake_up_does_not_shorten_the_next_wait() {
    in_each_mix(|mix| {
        let ((tx, rx), (_silent_tx, silent)) = (chan::bounded(0), chan::bounded::<()>(0));
        let passed = mix.run(2, |party| {
            let round = |_: &u32| {
                let passed =
                    if party == 0 { tx.send_timeout((), moment()).is_ok() } else { rx.recv_timeout(moment()).is_ok() };
                let (start, pause) = (Instant::now(), moment());
                assert_eq!(silent.recv_timeout(pause), Err(RecvTimeoutError::Timeout));
                assert!(start.elapsed() >= pause);
                passed
            };
            (0..200).filter(round).count()
        });
        assert_eq!(passed[0], passed[1]);
    });
}

#[test]
fn selects_with_tiny_timeouts_on_both_ends_neither_lose_nor_repeat_a_value() {
    in_each_mix(|mix| {
        let ((tx, rx), drops) = (chan::bounded(0), Drops::default());
        let lists = mix.run(2, |party| {
            let mut passed = Vec::new();
            while party == 0 && passed.len() < 100 {
                let (number, before) = (passed.len(), drops.count());
                let mut value = Some((number, drops.token()));
                while value.is_some() {
                    select! {
                        send(tx, value.take().unwrap()) -> result => assert!(result.is_ok()),
                        default(moment()) => assert!(value.is_some() && drops.count() == before),
                    }
                }
                passed.push((number, None));
            }
            while party == 1 && passed.len() < 100 {
                select! {
                    recv(rx) -> message => passed.push(message.map(|(number, token)| (number, Some(token))).unwrap()),
                    default(moment()) => gmp::sleep(moment()),
                }
            }
            passed
        });
        assert!(lists.iter().all(|list| list.iter().map(|entry| entry.0).eq(0..100)));
        drop(lists);
        assert_eq!(drops.count(), 100);
    });
}

#[test]
fn the_last_receiver_drops_messages_that_hold_senders_outside_the_lock() {
    in_goroutine(|| {
        for flavour in [Some(2), None] {
            let ((tx, rx), (other_tx, other_rx)) = (channel::<OnDrop>(flavour), chan::unbounded::<()>());
            let (own, drops): (Sender<_>, _) = (tx.clone(), Drops::default());
            let uses_its_channel = move || {
                gmp::sleep(ms(1));
                assert!(own.is_closed() && own.send(on_drop(|| ())).is_err());
            };
            tx.send(drops.token_after(uses_its_channel)).unwrap();
            tx.send(drops.token_after(move || drop(other_tx))).unwrap();
            drop(tx);
            drop(rx);
            assert_eq!((drops.count(), other_rx.try_recv()), (2, Err(TryRecvError::Disconnected)));
        }
    });
}

#[test]
fn messages_whose_destructors_panic_neither_abort_nor_leak_the_others() {
    in_own_process(|| {
        let ((tx, rx), drops) = (chan::unbounded(), Drops::default());
        for token in [drops.token(), on_drop(panic_quietly), on_drop(panic_quietly), drops.token()] {
            tx.send(token).unwrap();
        }
        assert_eq!(panic_message(|| drop(rx)), "on purpose");
        assert!(drops.count() == 2 && tx.is_closed());
    });
}

#[test]
fn a_batch_waits_for_one_message_and_admits_waiting_senders() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(2);
        let (receiver, mut batch) = (rx.clone(), Vec::new());
        let first = waiting(move || receiver.recv_batch(&mut Vec::new(), usize::MAX));
        tx.send(0).unwrap();
        assert_eq!(first.join().unwrap(), Ok(1));

        (0..2).for_each(|number| tx.send(number).unwrap());
        let senders = [2, 3].map(|n| (n, tx.clone())).map(|(n, tx)| waiting(move || tx.send(n).unwrap()));
        assert_eq!(rx.recv_batch(&mut batch, 2), Ok(2));
        join_all(senders);
        assert_eq!(rx.recv_batch(&mut batch, usize::MAX), Ok(2));
        assert_eq!(batch, [0, 1, 2, 3]);
    });
}

#[test]
fn ends_know_their_channel() {
    let ((tx, rx), (other_tx, other_rx)) = (chan::bounded::<u8>(1), chan::bounded(1));
    assert!(tx.same_channel(&tx.clone()) && !tx.same_channel(&other_tx));
    assert!(rx.same_channel(&rx.clone()) && !rx.same_channel(&other_rx) && !rx.same_channel(&chan::never()));
}

#[test]
fn a_goroutine_that_a_plain_thread_feeds_is_no_deadlock() {
    let ended = child(|| {
        let ((tx, rx), runtime) = (chan::bounded(0), runtime(1));
        let only = runtime.spawn(move || rx.iter().sum::<u32>());
        for number in 1..=3 {
            await_state(&only, gmp::State::Waiting);
            // Long enough for the monitor to find the runtime idle.
            std::thread::sleep(ms(50));
            tx.send(number).unwrap();
        }
        drop(tx);
        assert_eq!(only.join().unwrap(), 6);
    });
    assert_eq!(ended.run().assert_success().stderr, "");
}

#[test]
fn messages_of_32_kib_fit_the_default_stack_even_in_a_debug_build() {
    type Large = [u8; 32 << 10];
    let sends: [fn(&gmp::chan::Sender<Large>) -> bool; 5] = [
        |tx| tx.send([1; _]).is_ok(),
        |tx| tx.send_timeout([1; _], HOUR).is_ok(),
        |tx| std::iter::repeat_with(gmp::yield_now).any(|()| tx.try_send([1; _]).is_ok()),
        |tx| gmp::select!(send(tx, [1; _]) -> sent => sent.is_ok()),
        |tx| gmp::block_on(tx.send_async([1; _])).is_ok(),
    ];
    let receives: [fn(&gmp::chan::Receiver<Large>) -> bool; 6] = [
        |rx| rx.recv().is_ok(),
        |rx| rx.recv_timeout(HOUR).is_ok(),
        |rx| rx.recv_batch(&mut Vec::new(), 2).is_ok(),
        |rx| gmp::select!(recv(rx) -> message => message.is_ok()),
        |rx| gmp::block_on(rx.recv_async()).is_ok(),
        |rx| {
            let mut select = gmp::chan::Select::new();
            select.recv(rx);
            select.select().recv(rx).is_ok()
        },
    ];
    with_procs(1, move |runtime| {
        for (send, receive) in sends.into_iter().flat_map(|send| receives.map(|receive| (send, receive))) {
            for (flavour, sender_first) in FLAVOURS.into_iter().flat_map(|flavour| [(flavour, false), (flavour, true)])
            {
                let (tx, rx) = channel(flavour);
                let (own_tx, own_rx) = (tx.clone(), rx.clone());
                let (send, receive) = (move || send(&own_tx), move || receive(&own_rx));
                let both = runtime.run(|| match sender_first {
                    true => join_all([gmp::spawn(receive), gmp::spawn(send)]),
                    false => join_all([gmp::spawn(send), gmp::spawn(receive)]),
                });
                assert_eq!(both, [true; 2]);
            }
        }
    });
}
