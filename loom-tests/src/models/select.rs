//! The real `select!` and `Select`, which here try their arms in the order written.

use super::message::{LEAVINGS, Message, Pipe, check_each, go_with, sorted};
use crate::chan::{Select, select};
use crate::goroutines::catch_kill;
use crate::sched::{NoKillGuard, current};
use crate::sys::clock::SOON;
use crate::sys::time::Time;
use crate::wait::Wait;
use std::rc::Rc;

#[derive(Debug, PartialEq)]
enum Did {
    Send,
    Receive(usize),
}

fn send_or_receive(to: &Pipe, from: &Pipe, number: usize) -> Did {
    select! {
        send(to.tx, Message::new(number)) -> sent => sent.map(|()| Did::Send).unwrap(),
        recv(from.rx) -> message => Did::Receive(message.unwrap().open()),
    }
}

fn send_by_select(pipe: &Pipe, number: usize) -> bool {
    select!(send(pipe.tx, Message::new(number)) -> sent => sent.is_ok())
}

/// Wins a send arm, and leaves while it computes the value.
#[expect(unreachable_code, clippy::diverging_sub_expression)]
fn abandon_a_send(pipe: &Pipe) {
    select!(send(pipe.tx, return) -> _ => {})
}

fn receiving(pipe: &Pipe) -> Select<'_> {
    let mut select = Select::new();
    select.recv(&pipe.rx);
    select
}

fn assert_one_exchange(both: (Did, Did)) {
    assert!(matches!(both, (Did::Send, Did::Receive(1)) | (Did::Receive(2), Did::Send)), "{both:?}");
}

#[test]
fn two_selects_that_cross_on_unbuffered_channels_agree_on_one_exchange() {
    check_each(5, &[0], |capacity| {
        let pipes = Rc::new([Pipe::new(capacity), Pipe::new(capacity)]);
        let other = go_with(&pipes, |[left, right]| send_or_receive(right, left, 2));
        assert_one_exchange((send_or_receive(&pipes[0], &pipes[1], 1), other.finish().unwrap()));
    });
}

#[test]
fn a_select_with_both_arms_on_one_channel_meets_another_and_never_itself() {
    check_each(5, &[0], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let other = go_with(&pipe, |pipe| send_or_receive(pipe, pipe, 2));
        assert_one_exchange((send_or_receive(&pipe, &pipe, 1), other.finish().unwrap()));
    });
}

#[test]
fn selects_pass_messages_through_a_bounded_channel_in_order() {
    check_each(5, &[1], |capacity| {
        let pipes = Rc::new([Pipe::full(capacity), Pipe::new(0)]);
        let sender = go_with(&pipes, |[busy, silent]| [1, 2].map(|number| send_or_receive(busy, silent, number)));
        let silent = Pipe::new(0);
        assert_eq!([(); 3].map(|()| send_or_receive(&silent, &pipes[0], 9)), [0, 1, 2].map(Did::Receive));
        assert_eq!(sender.finish(), Some([Did::Send, Did::Send]));
    });
}

#[test]
fn a_select_that_two_senders_serve_takes_one_message_at_a_time() {
    check_each(3, &[0, 1], |capacity| {
        let pipes = Rc::new([Pipe::new(capacity), Pipe::new(capacity)]);
        let senders = [0, 1].map(|number| go_with(&pipes, move |pipes| pipes[number].send(number)));
        let mut select = Select::new();
        pipes.iter().for_each(|pipe| _ = select.recv(&pipe.rx));
        let received = [(); 2].map(|()| {
            let operation = select.select();
            let index = operation.index();
            assert_eq!(operation.recv(&pipes[index].rx).unwrap().open(), index);
            index
        });
        assert_eq!(sorted(received), [0, 1]);
        assert_eq!(senders.map(|sender| sender.finish()), [Some(()); 2]);
    });
}

#[test]
fn selects_that_time_out_on_both_ends_agree_on_whether_they_met() {
    check_each(4, &[0], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| {
            select! {
                send(pipe.tx, Message::new(1)) -> sent => sent.is_ok(),
                default(SOON - Time(0)) => false,
            }
        });
        let has_received = select! {
            recv(pipe.rx) -> message => message.unwrap().open() == 1,
            default(SOON - Time(0)) => false,
        };
        assert_eq!(sender.finish(), Some(has_received));
    });
}

#[test]
fn a_receiver_who_has_chosen_a_send_arm_stays_for_its_value() {
    check_each(3, &LEAVINGS, |leaving| {
        let pipe = Rc::new(Pipe::new(0));
        let receiver = go_with(&pipe, move |pipe| {
            let message = catch_kill(|| pipe.rx.recv_deadline(leaving.deadline()).ok()).flatten();
            pipe.rx.close();
            message.is_some()
        });
        leaving.urge(&receiver);
        assert_eq!(Some(send_by_select(&pipe, 1)), receiver.finish());
    });
}

#[test]
fn a_select_that_leaves_takes_no_message_and_is_in_no_queue() {
    check_each(4, &LEAVINGS, |leaving| {
        let pipes = Rc::new([Pipe::new(1), Pipe::new(0)]);
        let selector = go_with(&pipes, move |[busy, silent]| {
            let mut select = Select::new();
            select.recv(&busy.rx);
            select.send(&silent.tx);
            let chosen = catch_kill(|| select.select_deadline(leaving.deadline()).ok()).flatten();
            // A node that was left behind would pass for a waiter once its task is armed again.
            let (me, _no_kill) = (current::me(), NoKillGuard::new());
            let wait = Wait::begin(&me);
            assert!(receiving(silent).try_ready().is_err());
            wait.withdraw();
            chosen.map(|operation| operation.recv(&busy.rx).unwrap().open())
        });
        leaving.urge(&selector);
        pipes[0].send(1);
        assert_eq!(sorted(selector.finish().unwrap().into_iter().chain(pipes[0].rest())), [1]);
    });
}

#[test]
fn a_receiver_whose_send_arm_is_abandoned_waits_for_the_next_message() {
    check_each(5, &[false, true], |by_select| {
        let pipe = Rc::new(Pipe::new(0));
        let receiver = go_with(&pipe, move |pipe| {
            if by_select { select!(recv(pipe.rx) -> message => message.unwrap().open()) } else { pipe.receive() }
        });
        abandon_a_send(&pipe);
        pipe.send(1);
        assert_eq!(receiver.finish(), Some(1));
    });
}

#[test]
fn a_place_that_is_abandoned_goes_to_the_next_sender() {
    check_each(5, &[1], |capacity| {
        let pipe = Rc::new(Pipe::full(capacity));
        let quitter = go_with(&pipe, abandon_a_send);
        let sender = go_with(&pipe, |pipe| pipe.send(1));
        assert_eq!(pipe.receive(), 0);
        sender.finish().unwrap();
        assert_eq!(pipe.receive(), 1);
        quitter.finish().unwrap();
    });
}

#[test]
fn a_promised_place_is_not_given_twice() {
    check_each(5, &[1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let other = go_with(&pipe, |pipe| pipe.tx.try_send(Message::new(1)).is_ok());
        let has_sent = select! {
            send(pipe.tx, Message::new(2)) -> sent => sent.is_ok(),
            default => false,
        };
        assert_eq!(other.finish(), Some(!has_sent));
        assert_eq!(pipe.rest(), [if has_sent { 2 } else { 1 }]);
    });
}

#[test]
fn a_close_between_a_grant_and_its_value_loses_no_message() {
    check_each(5, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| send_by_select(pipe, 1));
        let receiver = go_with(&pipe, |pipe| select!(recv(pipe.rx) -> message => message.is_ok()));
        pipe.tx.close();
        assert_eq!(sender.finish(), receiver.finish());
    });
}

#[test]
fn an_observer_learns_of_a_message_or_a_sender_and_takes_nothing() {
    check_each(5, &[(0, false), (0, true), (1, false), (1, true)], |(capacity, by_select)| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender =
            go_with(&pipe, move |pipe| if by_select { assert!(send_by_select(pipe, 1)) } else { pipe.send(1) });
        receiving(&pipe).ready();
        assert_eq!(pipe.rx.try_recv().map(Message::open), Ok(1));
        sender.finish().unwrap();
    });
}

#[test]
fn an_observer_learns_of_room_or_a_receiver() {
    type Case = (fn() -> Pipe, fn(&Pipe));
    let cases: [Case; 3] = [
        (|| Pipe::new(0), |pipe| _ = pipe.receive()),
        (|| Pipe::full(1), |pipe| _ = pipe.receive()),
        (|| Pipe::new(1), abandon_a_send),
    ];
    check_each(5, &cases, |(pipe, make_room)| {
        let pipe = Rc::new(pipe());
        let other = go_with(&pipe, make_room);
        let mut select = Select::new();
        select.send(&pipe.tx);
        select.ready();
        if pipe.tx.capacity() == Some(0) {
            pipe.tx.try_send(Message::new(1)).unwrap();
        }
        other.finish().unwrap();
    });
}

#[test]
fn a_select_never_gives_up_while_at_every_instant_some_arm_is_ready() {
    check_each(5, &[1], |capacity| {
        let pipes = Rc::new([Pipe::new(capacity), Pipe::full(capacity)]);
        let mover = go_with(&pipes, |pipes| {
            for number in 1..=3 {
                pipes[(number + 1) % 2].send(number);
                pipes[number % 2].receive();
            }
        });
        let mut select = receiving(&pipes[0]);
        select.recv(&pipes[1].rx);
        assert!(select.try_ready().is_ok(), "no arm was found ready");
        mover.finish().unwrap();
    });
}
