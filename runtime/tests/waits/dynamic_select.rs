//! `Select`, over lists that are made at run time.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, RecvError, Select, SendError};
use std::time::Instant;

#[test]
fn removing_each_channel_as_it_ends_drains_them_all_in_any_mix() {
    in_each_mix(|mix| {
        let ends = FLAVOURS.map(channel::<usize>);
        let sums = mix.run(5, |party| {
            if let Some((tx, _)) = ends.get(party) {
                for number in 0..50 {
                    let mut select = Select::new();
                    select.send(tx);
                    select.select().send(tx, number).unwrap();
                }
                tx.close();
                return 0;
            }
            let (mut select, mut open, mut sum) = (Select::new(), 4, 0);
            assert!(ends.iter().map(|(_, rx)| select.recv(rx)).eq(0..4));
            while open > 0 {
                let chosen = select.select();
                let index = chosen.index();
                match chosen.recv(&ends[index].1) {
                    Ok(number) => sum += number,
                    Err(RecvError) => (open, ()) = (open - 1, select.remove(index)),
                }
            }
            sum
        });
        assert_eq!(sums[4], 4 * (0..50).sum::<usize>());
    });
}

#[test]
fn ready_waits_for_either_side_and_takes_nothing() {
    in_goroutine(|| {
        for flavour in FLAVOURS {
            let (tx, rx) = channel(flavour);
            let watched = rx.clone();
            let watcher = waiting(move || {
                let (never, mut select) = (chan::never::<u8>(), Select::new());
                select.recv(&never);
                select.recv(&watched);
                select.ready()
            });
            let sender = gmp::spawn(move || tx.send(7));
            assert_eq!((watcher.join().unwrap(), rx.try_recv(), sender.join().unwrap()), (1, Ok(7), Ok(())));
        }
        for capacity in [0, 1] {
            let (tx, rx) = chan::bounded(capacity);
            _ = tx.try_send(0);
            let watcher = waiting(move || {
                let mut select = Select::new();
                select.send(&tx);
                (select.ready(), tx.try_send(7))
            });
            assert_eq!(rx.iter().last(), Some(7));
            assert_eq!(watcher.join().unwrap(), (0, Ok(())));
        }
    });
}

#[test]
fn with_nothing_ready_each_bounded_form_gives_up_no_sooner_than_asked() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded::<u8>(0);
        let mut both_ends = Select::new();
        both_ends.send(&tx);
        both_ends.recv(&rx);
        for mut select in [both_ends, Select::new()] {
            let start = Instant::now();
            assert!(select.try_select().is_err() && select.try_ready().is_err());
            assert!(select.select_timeout(ms(2)).is_err() && select.ready_timeout(ms(2)).is_err());
            assert!(start.elapsed() >= ms(4));
            assert!(select.select_deadline(start + ms(6)).is_err() && select.ready_deadline(start + ms(8)).is_err());
            assert!(start.elapsed() >= ms(8));
        }
    });
}

#[test]
fn bias_takes_the_lowest_index_and_fairness_takes_any() {
    let closed = chan::unbounded::<u8>().1;
    for (mut select, expected) in [(Select::new_biased(), [false, true, false]), (Select::new(), [false, true, true])] {
        (0..3).for_each(|_| _ = select.recv(&closed));
        select.remove(0);
        let (mut select, mut selected, mut ready) = (select.clone(), [false; 3], [false; 3]);
        for _ in 0..200 {
            let chosen = select.select();
            (selected[chosen.index()], ready[select.ready()]) = (true, true);
            assert_eq!(chosen.recv(&closed), Err(RecvError));
        }
        assert_eq!((selected, ready), (expected, expected));
        assert_eq!(select.recv(&closed), 3);
    }
}

#[test]
fn a_selected_send_that_fails_or_is_dropped_costs_the_channel_no_room() {
    let (tx, rx) = chan::bounded(1);
    let mut select = Select::new();
    select.send(&tx);
    panic_message(|| drop(select.select()));
    let chosen = select.try_select().unwrap();
    rx.close();
    assert_eq!(chosen.send(&tx, 1), Err(SendError(1)));
}

#[test]
fn large_and_overaligned_messages_arrive_whole() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(128))]
    struct Large([u64; 40], String);
    in_goroutine(|| {
        let ((tx, rx), message) = (chan::bounded(0), Large([7; 40], "whole".into()));
        let receiver = waiting(move || {
            let mut select = Select::new();
            select.recv(&rx);
            select.select().recv(&rx)
        });
        tx.send(message.clone()).unwrap();
        assert_eq!(receiver.join().unwrap(), Ok(message));
    });
}

#[test]
fn a_wide_select_misses_no_message_in_any_mix() {
    in_each_mix(|mix| {
        let ends: Vec<_> = FLAVOURS.into_iter().cycle().take(60).map(channel::<usize>).collect();
        let received = mix.run(2, |party| {
            if party == 0 {
                (0..300).for_each(|number| ends[number * 7 % 60].0.send(number).unwrap());
                return Vec::new();
            }
            let mut select = Select::new();
            ends.iter().for_each(|(_, rx)| _ = select.recv(rx));
            let receive = |_| {
                let chosen = select.select();
                let index = chosen.index();
                chosen.recv(&ends[index].1).inspect(|number| assert_eq!(number * 7 % 60, index)).unwrap()
            };
            (0..300).map(receive).collect()
        });
        let mut received = received.concat();
        received.sort();
        assert!(received.into_iter().eq(0..300));
    });
}

#[test]
fn a_wide_select_keeps_its_indices_bias_and_fairness_and_sees_sends_closes_and_timers() {
    in_goroutine(|| {
        let ends: Vec<_> = (0..50).map(|_| chan::bounded::<()>(1)).collect();
        let (timer, never) = (chan::after(ms(2)), chan::never::<()>());
        for mut select in [Select::new_biased(), Select::new()] {
            ends.iter().for_each(|(_, rx)| _ = select.recv(rx));
            select.recv(&never);
            select.remove(3);
            assert!(select.try_select().is_err() && select.select_timeout(moment()).is_err());
            let send = select.send(&ends[0].0);
            select.select().send(&ends[0].0, ()).unwrap();
            select.remove(send);
            assert_eq!(select.select().recv(&ends[0].1), Ok(()));
        }
        let list = |mut select: Select<'_>| {
            let winners: std::collections::BTreeSet<_> = (0..200).map(|_| select.ready()).collect();
            winners.into_iter().collect::<Vec<_>>()
        };
        let [mut biased, mut fair] = [Select::new_biased(), Select::new()];
        for select in [&mut biased, &mut fair] {
            ends.iter().for_each(|(_, rx)| _ = select.recv(rx));
            select.remove(3);
            assert!(select.try_select().is_err());
        }
        let mut timed = fair.clone();
        timed.recv(&timer);
        timed.select().recv(&timer).unwrap();
        [3, 10, 49].into_iter().for_each(|index| _ = ends[index].0.close());
        assert_eq!([list(biased), list(fair)], [vec![10], vec![10, 49]]);
    });
}

#[test]
fn the_message_of_a_receive_that_is_not_completed_goes_back_to_the_front() {
    let misuses: [fn(chan::SelectedOperation); 3] = [
        |chosen| drop(chosen),
        |chosen| _ = chosen.recv(&chan::never::<u8>()),
        |chosen| _ = chosen.send(&chan::unbounded().0, 0),
    ];
    watchdog(move || {
        for (capacity, misuse) in [0, 1, 3].into_iter().flat_map(|capacity| misuses.map(|misuse| (capacity, misuse))) {
            let (tx, rx) = chan::bounded(capacity);
            gmp::spawn(move || ["one", "two", "three"].map(|word| tx.send(word.to_owned())));
            let mut select = Select::new();
            select.recv(&rx);
            panic_message(|| misuse(select.select()));
            assert_eq!(Vec::from_iter(&rx), ["one", "two", "three"]);
        }
    });
}

#[test]
fn a_select_can_be_moved_changed_and_asked_in_other_ways_between_calls() {
    let ((numbers, numbered), (words, worded)) = (chan::unbounded(), chan::unbounded());
    let mut select = Select::new();
    select.recv(&numbered);
    (1..=3).for_each(|number| numbers.send(number).unwrap());
    let first = select.select();
    let mut moved = Box::new(select);
    let second = moved.select();
    assert_eq!((first.recv(&numbered), second.recv(&numbered)), (Ok(1), Ok(2)));
    assert_eq!((moved.ready(), numbered.len()), (0, 1));
    assert_eq!(moved.clone().select().recv(&numbered), Ok(3));
    assert!(moved.try_select().is_err());

    words.send(String::from("word")).unwrap();
    assert_eq!(moved.recv(&worded), 1);
    assert_eq!(moved.select().recv(&worded).unwrap(), "word");
    numbers.send(4).unwrap();
    moved.remove(0);
    assert!(moved.try_select().is_err());
}
