//! `select!`: its grammar, its choice, and what its arms may do.

#![forbid(unsafe_code)]
#![deny(warnings)]

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, Receiver, RecvError, SendError, TryRecvError};
use gmp::{select, select_biased};
use std::time::{Duration, Instant};

fn holding<T>(values: impl IntoIterator<Item = T>) -> Receiver<T> {
    let (tx, rx) = chan::unbounded();
    values.into_iter().for_each(|value| assert!(tx.send(value).is_ok()));
    rx
}

#[test]
#[allow(unused_braces, reason = "the braces are what is tested")]
fn arms_take_every_form() {
    let ((tx, rx), idle) = (chan::unbounded::<u8>(), chan::never::<u8>());
    assert_eq!(select!(send(tx, 1) -> sent => sent), Ok(()));
    assert_eq!(select! { send(&tx, 2,) -> sent => sent, }, Ok(()));
    assert_eq!(select! { recv(&&rx,) -> got => got }, Ok(1));
    assert_eq!(select! { default => 0, recv(Box::new(rx.clone())) -> got => got.unwrap() }, 2);
    assert_eq!(select! { recv(Some(&rx).filter(|_| false).unwrap_or(&idle)) -> _ => 1, default() => 2 }, 2);
    assert_eq!(select! { default(Duration::ZERO,) => 3, }, 3);
    let blocks_need_no_comma = select! {
        recv(idle) -> _ => { 1 }
        recv(idle) -> (Ok(_) | Err(_)) => { 2 },
        recv(holding([3])) -> mut got => { got = got.map(|number| number + 1); got.unwrap() }
        recv(idle) -> ref got => match got { Ok(_) => 5, Err(_) => 6 },
        default => { 7 }
    };
    assert_eq!(blocks_need_no_comma, 4);
    assert_eq!(select! { recv(holding([1])) -> a => select! { recv(holding([2])) -> b => (a, b) } }, (Ok(1), Ok(2)));
}

#[test]
fn the_callers_names_are_not_the_macros() {
    let (selected, slot, end) = (1, 2, holding([3]));
    assert_eq!(select! { recv(end) -> got if selected == 1 => selected + slot + got.unwrap() + end.len() }, 6);
}

#[test]
fn each_channel_and_guard_is_evaluated_once_even_if_the_select_waits() {
    in_goroutine(|| {
        let (idle, log) = (chan::never::<u8>(), std::cell::RefCell::new(Vec::new()));
        let note = |what| log.borrow_mut().push(what);
        let start = Instant::now();
        select! {
            recv({ note("first"); &idle }) -> _ if { note("on"); true } => unreachable!(),
            recv({ note("second"); holding([1]) }) -> _ if { note("off"); false } => unreachable!(),
            default({ note("timeout"); ms(2) }) => assert!(start.elapsed() >= ms(2)),
        }
        assert_eq!(log.take(), ["first", "second", "on", "off", "timeout"]);
    });
}

#[test]
fn an_arm_whose_guard_fails_takes_no_part() {
    let ((tx, rx), closed) = (chan::bounded(2), holding::<u8>([]));
    tx.send(1).unwrap();
    select! {
        recv(rx) -> _ if false => unreachable!(),
        send(tx, 2) -> _ if rx.is_empty() => unreachable!(),
        recv(closed) -> _ if false => unreachable!(),
        default => assert_eq!(rx.len(), 1),
    }
}

#[test]
fn ready_arms_are_equally_likely_even_behind_idle_ones() {
    fn check() {
        let (closed, (_tx, idle), (tx, _rx)) = (holding::<u8>([]), chan::bounded::<u8>(0), chan::unbounded());
        let mut wins = [0; 3];
        for _ in 0..9000 {
            wins[select! {
                recv(closed) -> _ => 0,
                send(tx, ()) -> _ => 1,
                recv(idle) -> _ => unreachable!(),
                recv(chan::never::<u8>()) -> _ => unreachable!(),
                recv(closed) -> _ if false => unreachable!(),
                recv(closed) -> _ => 2,
            }] += 1;
        }
        // Eight standard deviations.
        assert!(wins.iter().all(|wins| (2640..3360).contains(wins)), "{wins:?}");
    }
    check();
    in_goroutine(check);
}

#[test]
fn a_select_that_waits_is_fair_among_arms_on_one_channel_unless_it_is_biased() {
    in_goroutine(|| {
        let (mut fair, mut biased) = ([false; 2], [false; 2]);
        for _ in 0..64 {
            let (tx, rx) = chan::bounded(0);
            let other = tx.clone();
            let first = waiting(move || select! { send(tx, 0) -> _ => {}, send(tx, 1) -> _ => {} });
            fair[rx.recv().unwrap()] = true;
            let second = waiting(move || select_biased! { send(other, 0) -> _ => {}, send(other, 1) -> _ => {} });
            biased[rx.recv().unwrap()] = true;
            join_all([first, second]);
        }
        assert_eq!((fair, biased), ([true, true], [true, false]));
    });
}

#[test]
fn a_biased_select_takes_the_first_ready_arm() {
    let (idle, first, second) = (chan::never::<u32>(), holding(0..100), holding(100..200));
    let next = || select_biased! { recv(idle) -> got => got, recv(first) -> got => got, recv(second) -> got => got };
    assert!((0..100).all(|number| next() == Ok(number)));
    assert_eq!((next(), second.len()), (Err(RecvError), 100));
}

#[test]
fn one_channel_may_be_in_several_arms_and_a_select_never_meets_itself() {
    in_each_mix(|mix| {
        let (tx, rx) = chan::bounded(0);
        assert!(select! { send(tx, 0) -> _ => false, recv(rx) -> _ => false, default(ms(1)) => true });
        let sent = mix.run(2, |party| {
            let sends = |_: &u32| {
                select! {
                    send(tx, party) -> sent => sent.is_ok(),
                    recv(rx) -> got => got != Ok(1 - party),
                    send(tx, party) -> sent => sent.is_ok(),
                    recv(rx) -> got => got != Ok(1 - party),
                }
            };
            (0..300).filter(sends).count()
        });
        assert_eq!(sent[0] + sent[1], 300);
    });
}

#[test]
fn a_send_value_is_evaluated_only_if_its_arm_wins() {
    let ((full, _full_rx), (open, open_rx)) = (chan::bounded(0), chan::unbounded());
    let value = String::from("moved once");
    select! {
        send(full, value) -> _ => unreachable!(),
        send(open, value) -> sent => sent.unwrap(),
    }
    assert_eq!(open_rx.recv().unwrap(), "moved once");
    let mut evaluations = 0;
    assert!(select! { send(full, { evaluations += 1; String::new() }) -> _ => false, default => true });
    assert_eq!(evaluations, 0);
    drop(open_rx);
    assert_eq!(select!(send(open, "back".into()) -> sent => sent), Err(SendError("back".into())));
}

#[test]
fn a_send_value_that_panics_returns_or_is_killed_leaves_the_receiver_for_the_next_sender() {
    fn returns_early(tx: &chan::Sender<u8>) -> Option<()> {
        select!(send(tx, std::hint::black_box(None)?) -> sent => sent.ok())
    }
    in_goroutine(|| {
        for flavour in FLAVOURS {
            let (tx, rx) = channel(flavour);
            let receiver = waiting(move || Vec::from_iter(rx));
            assert_eq!(panic_message(|| select!(send(tx, panic_quietly()) -> sent => sent)), "on purpose");
            assert_eq!(returns_early(&tx), None);
            let (doomed, has_won) = (tx.clone(), Latch::new(1));
            let won = has_won.clone();
            let sleeper =
                gmp::spawn(move || select!(send(doomed, { won.signal(); gmp::sleep(HOUR); 1 }) -> sent => sent));
            has_won.wait();
            kill_and_join(sleeper);
            tx.send(7).unwrap();
            drop(tx);
            assert_eq!(receiver.join().unwrap(), [7]);
        }
    });
}

#[test]
fn a_waiting_select_whose_value_panics_passes_its_turn_on() {
    in_goroutine(|| {
        for capacity in [0, 1] {
            let (tx, rx) = chan::bounded(capacity);
            let (doomed, was_filled) = (tx.clone(), tx.try_send(0).is_ok());
            let first = waiting(move || select!(send(doomed, panic_quietly()) -> sent => sent));
            let next = waiting(move || tx.send(7));
            assert!(!was_filled || rx.recv() == Ok(0));
            assert_eq!(Vec::from_iter(rx), [7]);
            assert!(first.join().unwrap_err().is_panic() && next.join().unwrap().is_ok());
        }
    });
}

#[test]
fn a_send_value_may_sleep_and_use_its_own_channel() {
    in_each_mix(|mix| {
        for flavour in FLAVOURS {
            let (tx, rx) = channel(flavour);
            let slowly = |number| {
                gmp::sleep(moment());
                assert!(!tx.is_closed());
                number
            };
            let sums = mix.run(3, |party| match party {
                0 => rx.iter().take(20).sum(),
                _ => (0..10).inspect(|&number| select!(send(tx, slowly(number)) -> sent => sent.unwrap())).sum::<u32>(),
            });
            assert_eq!((sums, rx.try_recv()), (vec![90, 45, 45], Err(TryRecvError::Empty)));
        }
    });
}

#[test]
fn a_body_may_break_continue_return_and_use_the_question_mark() {
    fn sum(rx: Receiver<i32>) -> Result<i32, RecvError> {
        let mut sum = 0;
        let last = 'outer: loop {
            loop {
                sum += select! {
                    recv(rx) -> got => match got? {
                        0 => continue,
                        -1 => break,
                        -2 => break 'outer 100,
                        -3 => return Ok(-sum),
                        other => other,
                    },
                };
            }
            sum *= 2;
        };
        Ok(sum + last)
    }
    assert_eq!(
        [&[1, 0, -1, 3, -2][..], &[5, -3], &[1]].map(|list| sum(holding(list.to_vec()))),
        [Ok(105), Ok(-5), Err(RecvError)]
    );
}

#[test]
fn a_body_may_move_or_replace_its_channel() {
    let (mut rx, (tx, out), mut got) = (holding([1]), chan::unbounded(), Vec::new());
    loop {
        select! {
            recv(rx) -> message => match message {
                Ok(number) => got.push(number),
                Err(RecvError) => rx = chan::never(),
            },
            default => break drop(rx),
        }
    }
    select!(send(tx, 2) -> _ => drop(tx));
    select!(recv(out) -> first => got.extend(first.into_iter().chain(out)));
    assert_eq!(got, [1, 2]);
}

#[test]
fn a_select_may_have_dozens_of_arms() {
    macro_rules! wide {
        ($receivers:ident: $($index:literal)*) => { select! { $(recv($receivers[$index]) -> got => ($index, got),)* } };
    }
    in_goroutine(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..48).map(|_| chan::bounded(0)).unzip();
        let ends = senders.clone();
        let sender = gmp::spawn(move || (0..48).for_each(|index| ends[index].send(index).unwrap()));
        for index in 0..48 {
            let chosen = wide!(receivers: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27
                28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47);
            assert_eq!(chosen, (index, Ok(index)));
        }
        sender.join().unwrap();
    });
}

#[test]
fn two_selects_that_only_poll_never_meet() {
    in_each_mix(|mix| {
        let ((tx, rx), idle) = (gmp::chan::bounded(0), gmp::chan::never::<()>());
        let poll = |party| {
            select! {
                send(tx, ()) -> _ if party == 0 => true,
                recv(rx) -> _ if party == 1 => true,
                recv(idle) -> _ => true,
                default => false,
            }
        };
        assert_eq!(mix.run(2, |party| (0..2000).any(|_| poll(party))), [false; 2]);
    });
}
