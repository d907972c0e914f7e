//! The real channels, through their public operations.

use super::message::{LEAVINGS, Message, Pipe, UNBOUNDED, check_each, ends, go_with, soon, sorted};
use crate::chan::{self, RecvTimeoutError, Sender};
use crate::goroutines::go;
use crate::model::check;
use crate::sys::atomic::checking_drops;
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::spin_lock;
use crate::sys::time::Time;
use std::rc::Rc;

#[test]
fn messages_arrive_once_and_in_order_on_each_flavour() {
    check_each(5, &[0, 1, UNBOUNDED], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| (1..=3).for_each(|number| pipe.send(number)));
        assert_eq!([(); 3].map(|()| pipe.receive()), [1, 2, 3]);
        sender.finish().unwrap();
    });
}

#[test]
fn each_of_two_receivers_gets_one_message() {
    check_each(4, &[0, 1, UNBOUNDED], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let receivers = [(); 2].map(|()| go_with(&pipe, Pipe::receive));
        (1..=2).for_each(|number| pipe.send(number));
        assert_eq!(sorted(receivers.map(|receiver| receiver.finish().unwrap())), [1, 2]);
    });
}

#[test]
fn each_place_that_a_batch_frees_goes_to_a_sender() {
    check_each(4, &[2], |capacity| {
        let pipe = Rc::new(Pipe::full(capacity));
        let senders = [2, 3].map(|number| go_with(&pipe, move |pipe| pipe.send(number)));
        let mut batch = Vec::new();
        assert_eq!(pipe.rx.recv_batch(&mut batch, 2), Ok(2));
        assert_eq!(senders.map(|sender| sender.finish()), [Some(()); 2]);
        assert_eq!(sorted(batch.into_iter().map(Message::open).chain(pipe.rest())), [0, 1, 2, 3]);
    });
}

#[test]
fn a_receiver_is_woken_only_once_it_has_its_message() {
    check_each(4, &[0, 1], |capacity| {
        crate::sys::parker::WAKERS_YIELD.set(true);
        let pipe = Rc::new(Pipe::new(capacity));
        let receiver = go_with(&pipe, |pipe| [(); 2].map(|()| pipe.receive()));
        pipe.send(1);
        crate::select!(send(pipe.tx, Message::new(2)) -> sent => sent.unwrap());
        assert_eq!(receiver.finish(), Some([1, 2]));
    });
}

#[test]
fn a_send_that_may_time_out_is_either_received_or_returned() {
    check_each(5, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::full(capacity));
        let sender = go_with(&pipe, |pipe| pipe.tx.send_deadline(Message::new(7), soon()).err());
        let received = pipe.rx.recv_deadline(soon()).map(Message::open);
        let returned = sender.finish().unwrap().map(|error| error.into_inner().open());
        let all = sorted(received.into_iter().chain(returned).chain(pipe.rest()));
        assert_eq!(all, sorted((0..capacity).chain([7])));
    });
}

#[test]
fn a_message_passes_over_a_receiver_who_leaves() {
    check_each(3, &LEAVINGS, |leaving| {
        let pipe = Rc::new(Pipe::new(0));
        let first = go_with(&pipe, move |pipe| pipe.rx.recv_deadline(leaving.deadline()).ok());
        let second = go_with(&pipe, Pipe::receive);
        leaving.urge_now(&first);
        pipe.send(1);
        if let Some(message) = first.finish().flatten() {
            pipe.send(message.open());
        }
        assert_eq!(second.finish(), Some(1));
    });
}

#[test]
fn a_place_passes_over_a_sender_who_leaves() {
    check_each(3, &LEAVINGS, |leaving| {
        let pipe = Rc::new(Pipe::full(1));
        let first = go_with(&pipe, move |pipe| pipe.tx.send_deadline(Message::new(1), leaving.deadline()).is_ok());
        let second = go_with(&pipe, |pipe| pipe.send(2));
        leaving.urge_now(&first);
        assert_eq!(pipe.receive(), 0);
        let has_sent = first.finish() == Some(true);
        let received = has_sent.then(|| pipe.receive());
        second.finish().unwrap();
        assert_eq!(sorted(received.into_iter().chain(pipe.rest())), if has_sent { vec![1, 2] } else { vec![2] });
    });
}

#[test]
fn a_close_ends_blocked_and_arriving_operations_and_loses_no_message() {
    check_each(5, &[0, 1, UNBOUNDED], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| {
            (1..=2).filter(|&number| pipe.tx.send(Message::new(number)).is_ok()).collect::<Vec<_>>()
        });
        let receiver = go_with(&pipe, |pipe| pipe.rx.iter().map(Message::open).collect::<Vec<_>>());
        assert!(pipe.tx.close());
        assert_eq!(sender.finish(), receiver.finish());
    });
}

#[test]
fn the_last_sender_to_go_ends_a_receive_and_the_channel_is_freed_once() {
    check_each(4, &[0, UNBOUNDED], |capacity| {
        let ((tx, rx), before) = (ends(capacity), spin_lock::dropped());
        let senders = [(tx.clone(), None), (tx, Some(1))].map(|(tx, number)| {
            go(move || {
                number.into_iter().for_each(|number| tx.send(Message::new(number)).unwrap());
                checking_drops(|| drop(tx));
            })
        });
        let _records = senders.each_ref().map(|sender| sender.task);
        assert_eq!(rx.iter().map(Message::open).collect::<Vec<_>>(), [1]);
        checking_drops(|| drop(rx));
        assert_eq!(senders.map(|sender| sender.finish()), [Some(()); 2]);
        assert_eq!(spin_lock::dropped(), before + 1);
    });
}

#[test]
fn the_last_receiver_to_go_ends_a_send_and_the_channel_is_freed_once() {
    check_each(5, &[0, 1, UNBOUNDED], |capacity| {
        let ((tx, rx), before) = (ends(capacity), spin_lock::dropped());
        let sender = go(move || {
            let sent = (1..=2).filter(|&number| tx.send(Message::new(number)).is_ok()).count();
            checking_drops(|| drop(tx));
            sent
        });
        checking_drops(|| drop(rx));
        assert!(sender.finish().unwrap() <= capacity);
        assert_eq!(spin_lock::dropped(), before + 1);
    });
}

#[test]
fn a_buffered_message_may_hold_the_last_sender_of_its_own_channel() {
    struct Parcel {
        _message: Message,
        _sender: Sender<Parcel>,
    }
    check_each(5, &[1], |capacity| {
        let ((tx, rx), before) = (chan::bounded(capacity), spin_lock::dropped());
        let sender = go(move || drop(tx.send(Parcel { _message: Message::new(1), _sender: tx.clone() })));
        drop(rx);
        sender.finish().unwrap();
        assert_eq!(spin_lock::dropped(), before + 1);
    });
}

#[test]
fn a_timer_that_is_brought_forward_fires_for_one_of_those_who_wait() {
    check(2, || {
        let timer = Rc::new(chan::at(clock::to_instant(DISTANT)));
        let limit = clock::to_instant(Time(9 * SOON.0));
        let impatient = go_with(&timer, move |timer| timer.recv_deadline(limit).is_ok());
        let patient = go_with(&timer, |timer| timer.recv().is_ok());
        assert!(timer.reschedule(Some(SOON - Time(0)), None));
        if impatient.finish().unwrap() {
            assert!(!timer.reschedule(Some(SOON - Time(0)), None), "it has fired");
        }
        assert_eq!(patient.finish(), Some(true));
        assert!(timer.try_recv().is_err());
    });
}

#[test]
fn nothing_of_a_timers_old_setting_arrives_after_a_reset() {
    check_each(5, &[None, Some(DISTANT - Time(0))], |delay| {
        let timer = Rc::new(chan::at(soon()));
        let receiver = go_with(&timer, |timer| timer.recv_deadline(clock::to_instant(Time(2 * SOON.0))));
        let was_pending = timer.reschedule(delay, None);
        assert_eq!(receiver.finish(), Some(if was_pending { Err(RecvTimeoutError::Timeout) } else { Ok(soon()) }));
    });
}

#[test]
fn a_tick_reaches_the_receiver_behind_one_that_leaves() {
    check(2, || {
        // The second tick never comes, so the first must wake whoever is left.
        let ticker = Rc::new(chan::at(soon()));
        let start = || ticker.reschedule(Some(Time(2 * SOON.0) - Time(0)), Some(DISTANT - Time(0)));
        start();
        let patient = [(); 2].map(|()| {
            go_with(&ticker, |ticker| {
                ticker.recv().unwrap();
                ticker.reschedule(Some(SOON - Time(0)), Some(DISTANT - Time(0)));
            })
        });
        if ticker.recv_deadline(soon()).is_ok() {
            start();
        }
        assert_eq!(patient.map(|receiver| receiver.finish()), [Some(()); 2]);
    });
}
