//! Channels as futures, against each kind of other side.

use crate::fixtures::*;
use crate::probe::*;
use crate::support::*;
use gmp::chan::{self, RecvError, Select, SendError, TryRecvError};
use gmp::{block_on, select};
use std::task::Poll::{Pending, Ready};

#[test]
fn messages_arrive_in_order_between_a_future_and_each_kind_of_end() {
    in_each_mix(|mix| {
        for flavour in FLAVOURS {
            for (sending, receiving) in [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0), (3, 0)] {
                let (tx, rx) = channel(flavour);
                let send = |number: u32| match sending {
                    0 => block_on(tx.send_async(number)).unwrap(),
                    1 => tx.send(number).unwrap(),
                    2 => select!(send(tx, number) -> sent => sent.unwrap()),
                    _ => eventually(|| tx.try_send(number).is_ok()),
                };
                let receive = || match receiving {
                    0 => block_on(rx.recv_async()),
                    1 => rx.recv(),
                    _ => select!(recv(rx) -> message => message),
                };
                mix.run(2, |party| {
                    (0..100)
                        .for_each(|number| if party == 0 { send(number) } else { assert_eq!(receive(), Ok(number)) })
                });
            }
        }
    });
}

#[test]
fn two_futures_meet_without_a_buffer_whichever_comes_first_with_one_wake_up_each() {
    let (tx, rx) = chan::bounded(0);
    let mut send = Probe::pending(tx.send_async(1));
    assert_eq!((send.poll(), send.wakes()), (Pending, 0));
    let mut receive = Probe::pending(rx.recv_async());
    assert_eq!((receive.poll(), receive.wakes(), send.wakes()), (Pending, 0, 1));
    assert_eq!((send.poll(), receive.wakes()), (Ready(Ok(())), 1));
    let mut next = Probe::pending(tx.send_async(2));
    assert_eq!((receive.poll(), next.poll(), next.wakes()), (Ready(Ok(1)), Pending, 0));
    assert_eq!(next.future.into_inner(), Some(2));

    let mut receive = Probe::pending(rx.recv_async());
    assert_eq!(block_on(tx.send_async(3)), Ok(()));
    assert_eq!((receive.wakes(), receive.poll()), (1, Ready(Ok(3))));
}

#[test]
fn a_message_that_was_left_for_a_dropped_future_goes_first_to_the_next_receiver() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let receive = Probe::pending(rx.recv_async());
        assert_eq!((tx.try_send(1), tx.try_send(2).unwrap_err().is_full()), (Ok(()), true));
        drop(receive);
        let sender = waiting(move || tx.send(3));
        assert_eq!((rx.len(), rx.is_full(), rx.recv(), rx.len()), (1, true, Ok(1), 0));
        assert_eq!((rx.recv(), sender.join().unwrap()), (Ok(3), Ok(())));
    });
}

#[test]
fn a_blocking_send_returns_only_once_a_future_has_its_message() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let mut receive = Probe::pending(rx.recv_async());
        assert!(tx.send_timeout(1, ms(1)).unwrap_err().is_timeout());
        assert_eq!((receive.wakes(), receive.poll()), (1, Pending));
        let killed = tx.clone();
        kill_and_join(waiting(move || killed.send(2)));
        assert_eq!((receive.wakes(), receive.poll()), (2, Pending));
        let sender = waiting(move || tx.send(3));
        drop(receive);
        drop(rx);
        assert_eq!(sender.join().unwrap(), Err(SendError(3)));
    });
}

#[test]
fn a_waiting_future_makes_a_send_ready_and_an_abandoned_send_arm_leaves_it_so() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let observed = tx.clone();
        let observer = waiting(move || {
            let mut select = Select::new();
            select.send(&observed);
            select.ready()
        });
        let mut receive = Probe::pending(rx.recv_async());
        assert_eq!(observer.join().unwrap(), 0);
        panic_message(|| select!(send(tx, panic_quietly()) -> _ => ()));
        assert_eq!((tx.try_send(1), receive.finish()), (Ok(()), Ok(1)));
    });
}

#[test]
fn a_disconnection_wakes_every_future_and_returns_the_values() {
    for capacity in [0, 1] {
        let (tx, rx) = chan::bounded::<u8>(capacity);
        let receives = [(); 3].map(|()| Probe::pending(rx.recv_async()));
        drop(tx);
        assert_eq!(receives.each_ref().map(Probe::wakes), [1; 3]);
        assert_eq!(receives.map(|mut receive| receive.poll()), [Ready(Err(RecvError)); 3]);

        let (tx, rx) = chan::bounded(capacity);
        _ = tx.try_send(0);
        let sends = [1, 2].map(|number| Probe::pending(tx.send_async(number)));
        drop(rx);
        assert_eq!(sends.each_ref().map(Probe::wakes), [1; 2]);
        assert_eq!(sends.map(|mut send| send.poll()), [1, 2].map(|number| Ready(Err(SendError(number)))));
    }
}

#[test]
fn each_message_wakes_only_the_oldest_of_ten_thousand_futures() {
    for flavour in FLAVOURS {
        let (tx, rx) = channel(flavour);
        let mut receives: Vec<_> = (0..10_000).map(|_| Probe::pending(rx.recv_async())).collect();
        for (number, receive) in receives.iter_mut().enumerate() {
            assert_eq!((receive.wakes(), tx.try_send(number)), (0, Ok(())));
            assert_eq!((receive.wakes(), receive.poll()), (1, Ready(Ok(number))));
        }
    }
    let (tx, rx) = chan::bounded(1);
    tx.send(0).unwrap();
    let mut sends: Vec<_> = (1..=10_000).map(|number| Probe::pending(tx.send_async(number))).collect();
    for (number, send) in sends.iter_mut().enumerate() {
        assert_eq!((send.wakes(), rx.recv()), (0, Ok(number)));
        assert_eq!((send.wakes(), send.poll()), (1, Ready(Ok(()))));
    }
}

#[test]
fn a_future_that_is_overtaken_keeps_its_place_in_line() {
    let (tx, rx) = chan::unbounded();
    let [mut first, second] = [(); 2].map(|()| Probe::pending(rx.recv_async()));
    tx.send(1).unwrap();
    assert_eq!((rx.recv(), first.poll()), (Ok(1), Pending));
    tx.send(2).unwrap();
    assert_eq!((first.wakes(), second.wakes()), (2, 0));
}

#[test]
fn the_room_that_a_batch_makes_goes_from_future_to_future() {
    watchdog(|| {
        let (tx, rx) = chan::bounded(4);
        (0..4).for_each(|number| tx.send(number).unwrap());
        let sends = [4, 5, 6, 7].map(|number| Probe::pending(tx.send_async(number)));
        assert_eq!(rx.recv_batch(&mut Vec::new(), 4), Ok(4));
        assert_eq!(sends.map(|mut send| send.finish()), [Ok(()); 4]);
    });
}

#[test]
fn a_receiver_who_only_polls_gets_a_sending_futures_message_without_a_buffer() {
    type Poll = fn(&chan::Receiver<u32>) -> Option<u32>;
    let polls: [Poll; 3] = [
        |rx| rx.try_recv().ok(),
        |rx| select! { recv(rx) -> message => message.ok(), default => None },
        |rx| {
            let mut select = Select::new();
            select.recv(rx);
            select.try_select().ok()?.recv(rx).ok()
        },
    ];
    for poll in polls {
        let (tx, rx) = chan::bounded(0);
        assert_eq!(poll(&rx), None);
        let [mut first, mut second] = [1, 2].map(|number| Probe::pending(tx.send_async(number)));
        assert_eq!((poll(&rx), first.wakes(), first.poll()), (None, 1, Ready(Ok(()))));
        // One invitation is for one message.
        assert_eq!((poll(&rx), second.poll(), second.wakes()), (Some(1), Pending, 0));
        assert_eq!((poll(&rx), second.future.into_inner()), (None, Some(2)));
        assert!(tx.try_send(3).is_err());
    }
}

#[test]
fn ready_sees_a_sending_future_whichever_comes_first() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(0);
        let receiver = waiting(move || {
            let mut select = Select::new();
            select.recv(&rx);
            let attempts = std::iter::repeat_with(|| (select.ready(), rx.try_recv()).1);
            attempts.filter(|attempt| *attempt != Err(TryRecvError::Empty)).take(100).collect::<Result<Vec<_>, _>>()
        });
        (0..100).for_each(|number| block_on(tx.send_async(number)).unwrap());
        assert!(receiver.join().unwrap().unwrap().into_iter().eq(0..100));
    });
}
