//! The real `block_on`, a future that joins, and channels as futures.

use super::message::{LEAVINGS, Message, Pipe, check_each, go_with, soon, sorted};
use crate::chan;
use crate::goroutines::{Start, driven, fire_timers, go};
use crate::model::{Plain, check};
use crate::sched::{JoinWaker, current};
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::spin_lock;
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};
use crate::sys::time::Time;
use crate::wait::{self, block_on};
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

/// Polls with a waker that nobody listens to.
fn poll_once<F: Future + Unpin>(future: &mut F) -> Option<F::Output> {
    match Pin::new(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

fn send(pipe: &Pipe, number: usize) {
    block_on(pipe.tx.send_async(Message::new(number))).unwrap();
}

fn receive(pipe: &Pipe) -> usize {
    block_on(pipe.rx.recv_async()).unwrap().open()
}

#[test]
fn a_wake_is_never_lost_and_shows_the_poll_what_came_before_it() {
    check(4, || {
        let (is_ready, mut waking) = (Rc::new(AtomicBool::new(false)), None);
        block_on(poll_fn(|context| {
            let (waker, flag) = (context.waker().clone(), is_ready.clone());
            waking.get_or_insert_with(|| go(move || (flag.store(true, Relaxed), waker.wake())));
            if is_ready.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        }));
        // A wake that comes late must not end this.
        wait::sleep_until(SOON);
        assert_eq!(clock::now(), SOON);
        waking.unwrap().finish().unwrap();
    });
}

#[test]
fn a_future_that_joins_sees_the_result_and_each_waker_is_dropped_once() {
    struct Counted;

    impl Wake for Counted {
        fn wake(self: Arc<Self>) {}
    }
    check_each(4, &[false, true], |gives_up| {
        let (result, first) = (Rc::new(Plain::<usize>::default()), Arc::new(Counted));
        let goroutine = go_with(&result, Plain::add_one);
        let (task, mut registered) = (goroutine.task, JoinWaker::default());
        // SAFETY: nobody else joins it.
        unsafe {
            registered.register(task, &first.clone().into());
            if !gives_up {
                block_on(poll_fn(
                    |cx| if registered.register(task, cx.waker()) { Poll::Pending } else { Poll::Ready(()) },
                ));
                assert_eq!(result.get(), 1);
            }
            registered.withdraw(task);
        }
        goroutine.finish().unwrap();
        assert_eq!(Arc::strong_count(&first), 1);
    });
}

#[test]
fn futures_at_both_ends_pass_messages_in_order() {
    check_each(4, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| (1..=2).for_each(|number| send(pipe, number)));
        assert_eq!([(); 2].map(|()| receive(&pipe)), [1, 2]);
        sender.finish().unwrap();
    });
}

#[test]
fn a_receiving_future_meets_a_send_and_a_send_arm() {
    check_each(4, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let sender = go_with(&pipe, |pipe| {
            pipe.send(1);
            crate::select!(send(pipe.tx, Message::new(2)) -> sent => sent.unwrap());
        });
        assert_eq!([(); 2].map(|()| receive(&pipe)), [1, 2]);
        sender.finish().unwrap();
    });
}

#[test]
fn a_sending_future_meets_a_receive_and_a_receive_arm_and_is_woken_where_user_code_may_run() {
    thread_local!(static IS_MISPLACED: Cell<bool> = const { Cell::new(false) });

    /// It only takes note, since a waker's panic is contained.
    struct Strict(Waker);

    impl Wake for Strict {
        fn wake(self: Arc<Self>) {
            if spin_lock::is_any_held() || current::me().wait_state.is_waiting() {
                IS_MISPLACED.set(true);
            }
            self.0.wake_by_ref();
        }
    }
    check_each(3, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let receiver =
            go_with(&pipe, |pipe| [pipe.receive(), crate::select!(recv(pipe.rx) -> got => got.unwrap().open())]);
        for number in 1..=2 {
            let mut future = pipe.tx.send_async(Message::new(number));
            let poll = |context: &mut Context| {
                let strict = Arc::new(Strict(context.waker().clone())).into();
                Pin::new(&mut future).poll(&mut Context::from_waker(&strict))
            };
            block_on(poll_fn(poll)).unwrap();
        }
        assert_eq!(receiver.finish(), Some([1, 2]));
        assert!(!IS_MISPLACED.get(), "a waker ran under a lock or inside a wait");
    });
}

#[test]
fn a_relayed_receiver_who_leaves_has_the_message_or_leaves_it_with_the_future() {
    check_each(3, &LEAVINGS, |leaving| {
        let pipe = Rc::new(Pipe::new(0));
        let mut future = pipe.tx.send_async(Message::new(1));
        assert!(poll_once(&mut future).is_none());
        let receiver = go_with(&pipe, move |pipe| pipe.rx.recv_deadline(leaving.deadline()).ok());
        leaving.urge(&receiver);
        poll_once(&mut future);
        let received = receiver.finish().flatten();
        assert_eq!(sorted(received.into_iter().chain(future.into_inner()).map(Message::open)), [1]);
    });
}

#[test]
fn a_receiving_future_that_is_dropped_passes_its_turn_on() {
    check_each(3, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::new(capacity));
        let mut quitter = pipe.rx.recv_async();
        assert!(poll_once(&mut quitter).is_none());
        let (receiver, sender) = (go_with(&pipe, receive), go_with(&pipe, |pipe| send(pipe, 1)));
        drop(quitter);
        assert_eq!((receiver.finish(), sender.finish()), (Some(1), Some(())));
    });
}

#[test]
fn a_sending_future_that_is_dropped_has_sent_nothing_and_passes_its_turn_on() {
    check_each(3, &[0, 1], |capacity| {
        let pipe = Rc::new(Pipe::full(capacity));
        let mut quitter = pipe.tx.send_async(Message::new(9));
        assert!(poll_once(&mut quitter).is_none());
        let sender = go_with(&pipe, move |pipe| send(pipe, capacity));
        let receiver = go_with(&pipe, move |pipe| (0..=capacity).all(|number| pipe.receive() == number));
        assert_eq!(quitter.into_inner().map(Message::open), Some(9));
        assert_eq!((receiver.finish(), sender.finish()), (Some(true), Some(())));
    });
}

#[test]
fn a_close_reaches_a_future_behind_one_that_is_never_polled_again() {
    check(4, || {
        let pipe = Rc::new(Pipe::new(0));
        let mut idle = pipe.rx.recv_async();
        assert!(poll_once(&mut idle).is_none());
        let receiver = go_with(&pipe, |pipe| block_on(pipe.rx.recv_async()).is_err());
        pipe.tx.close();
        assert_eq!(receiver.finish(), Some(true));
    });
}

#[test]
fn an_alarm_follows_a_timer_that_is_brought_forward() {
    check(3, || {
        let timer = Rc::new(chan::at(clock::to_instant(DISTANT)));
        let scheduler = driven(Start::AtOnce);
        let receiver = go_with(&timer, |timer| block_on(timer.recv_async()));
        timer.reschedule(Some(SOON - Time(0)), None);
        clock::sleep_until(SOON);
        while !receiver.task.has_ended() {
            if scheduler.processor(0).timers.earliest() == SOON {
                fire_timers(SOON);
            }
            loom::thread::yield_now();
        }
        assert_eq!(receiver.finish(), Some(Ok(soon())));
    });
}

#[test]
fn a_receiver_who_waits_to_be_ready_and_then_polls_meets_a_sending_future() {
    check(3, || {
        let (tx, rx) = chan::bounded(0);
        let sender = go(move || block_on(tx.send_async(7)).unwrap());
        let mut select = chan::Select::new();
        select.recv(&rx);
        assert_eq!((0..3).find_map(|_| (select.ready(), rx.try_recv()).1.ok()), Some(7));
        sender.finish().unwrap();
    });
}
