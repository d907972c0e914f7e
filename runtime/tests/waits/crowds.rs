//! What changes once there are thousands of goroutines: how messages reach those that have long been waiting, and how
//! timers fire together.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, Receiver};
use gmp::{Sliced, Step, go, select};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Runs `test` beside enough parked goroutines for the runtime to take them for a crowd.
fn in_a_crowd(test: impl FnOnce() + Send + 'static) {
    in_goroutine(move || {
        let (opener, gate) = chan::bounded::<()>(0);
        let crowd: Vec<_> = vec![gate; scaled(1000, 10)].into_iter().map(|gate| go!(move || gate.recv())).collect();
        crowd.iter().for_each(|member| await_state(member, gmp::State::Waiting));
        test();
        drop(opener);
        join_all(crowd);
    });
}

/// Long enough for those that wait to count as out of the cache.
fn let_waiters_cool() {
    gmp::sleep(Duration::from_millis(10));
}

#[test]
fn a_message_for_a_receiver_that_has_long_waited_takes_no_place_in_the_buffer() {
    in_a_crowd(|| {
        for capacity in [0, 1] {
            let (tx, rx) = chan::bounded(capacity);
            let theirs = rx.clone();
            let receiver = waiting(move || theirs.recv());
            let_waiters_cool();
            tx.try_send(String::from("first")).unwrap();
            assert_eq!(tx.try_send(String::from("second")).is_ok(), capacity == 1);
            assert_eq!(rx.try_recv().ok().as_deref(), (capacity == 1).then_some("second"));
            assert_eq!(receiver.join().unwrap().unwrap(), "first");
        }
    });
}

#[test]
fn receivers_that_have_long_waited_are_served_in_order() {
    in_a_crowd(|| {
        let plain: fn(Receiver<u32>) -> u32 = |rx| rx.recv().unwrap();
        let selecting: fn(Receiver<u32>) -> u32 = |rx| {
            let never = chan::never();
            select! { recv(rx) -> message => message.unwrap(), recv(never) -> message => message.unwrap() }
        };
        for ways in [[plain, plain], [plain, selecting], [selecting, plain]] {
            let (tx, rx) = chan::bounded(0);
            let receivers = ways.map(|way| (way, rx.clone())).map(|(way, rx)| waiting(move || way(rx)));
            let_waiters_cool();
            (1..=2).for_each(|message| tx.try_send(message).unwrap());
            assert_eq!(join_all(receivers), [1, 2]);
        }
    });
}

#[test]
fn a_select_that_has_long_waited_takes_one_message_on_the_arm_that_it_was_sent_to() {
    in_a_crowd(|| {
        // A channel can name only the first 256 arms.
        for chosen in [0, 1, 255, 256, 299] {
            let (senders, receivers): (Vec<_>, Vec<_>) = (0..300).map(|_| chan::bounded(1)).unzip();
            let theirs = receivers.clone();
            let receiver = waiting(move || {
                let mut select = chan::Select::new();
                theirs.iter().for_each(|rx| _ = select.recv(rx));
                let operation = select.select();
                let index = operation.index();
                (index, operation.recv(&theirs[index]).unwrap())
            });
            let_waiters_cool();
            senders[chosen].send(String::from("first")).unwrap();
            senders[7].send(String::from("second")).unwrap();
            assert_eq!(receiver.join().unwrap(), (chosen, String::from("first")));
            assert_eq!(Vec::from_iter(receivers.iter().flat_map(Receiver::try_iter)), ["second"]);
        }
    });
}

#[test]
fn a_select_that_has_long_waited_on_one_channel_twice_takes_one_message() {
    in_a_crowd(|| {
        let (tx, rx) = chan::bounded(0);
        let receiver = waiting(move || (select! { recv(rx) -> first => first, recv(rx) -> second => second }, rx));
        let_waiters_cool();
        assert_eq!([1, 2].map(|message| tx.try_send(message).is_ok()), [true, false]);
        assert_eq!(receiver.join().unwrap().0, Ok(1));
    });
}

#[test]
fn a_cancel_wakes_all_that_still_wait_for_a_context_after_others_have_come_and_gone() {
    in_a_crowd(|| {
        let (context, cancel) = gmp::Context::background().with_cancel();
        let open = |index| {
            let ((tx, calls), context) = (chan::bounded(0), context.clone());
            let session = waiting(move || {
                let mut count = 0;
                while select! { recv(calls) -> call => call.is_ok(), recv(context.done()) -> _ => false } {
                    count += 1;
                    if index % 2 == 0 {
                        context.sleep(Duration::from_micros(1)).ok();
                    }
                }
                (count, index % 3 == 0 || context.is_cancelled())
            });
            (tx, session)
        };
        let (senders, sessions): (Vec<_>, Vec<_>) = (0..30).map(open).unzip();
        (0..3).for_each(|_| senders.iter().for_each(|tx| tx.send(()).unwrap()));
        senders.iter().step_by(3).for_each(|tx| _ = tx.close());
        let sleepers = [(); 3].map(|()| context.clone()).map(|context| waiting(move || context.sleep(Duration::MAX)));
        cancel.cancel();
        assert_eq!(join_all(sessions), [(3, true); 30]);
        assert_eq!(join_all(sleepers), vec![Err(gmp::Cause::Cancelled); 3]);
    });
}

#[test]
fn a_seed_gives_the_same_run_beside_a_crowd() {
    /// Fails with the order in which the waiters have ended.
    fn program() {
        let ((context, cancel), (log, logged)) = (gmp::Context::background().with_cancel(), chan::unbounded());
        let start = |index: u64| {
            let (context, log) = (context.clone(), log.clone());
            go!(move || {
                _ = context.done().recv_timeout(ms(10 * index));
                _ = context.sleep(ms(25));
                _ = context.done().recv();
                log.send(index).unwrap();
            })
        };
        let waiters = Vec::from_iter((0..6).map(start));
        gmp::sleep(ms(42));
        cancel.cancel();
        join_all(waiters);
        std::panic::resume_unwind(Box::new(format!("{:?}", Vec::from_iter(logged.try_iter()))));
    }

    in_own_process(|| {
        let reports = || Vec::from_iter((0..10).map(|seed| gmp::sim::replay(seed, program).unwrap_err().to_string()));
        let alone = reports();
        in_a_crowd(move || assert!(std::thread::spawn(reports).join().unwrap() == alone));
    });
}

#[test]
fn a_message_that_a_destructor_receives_leaves_the_goroutines_result_alone() {
    gmp::goroutine_local!(static LOCAL: Cell<Option<OnDrop>> = Cell::default());
    in_a_crowd(|| {
        let ((tx, rx), (echo, echoes)) = (chan::bounded(0), chan::bounded(1));
        let ending = waiting(move || {
            LOCAL.set(Some(on_drop(move || echo.send(rx.recv().unwrap()).unwrap())));
            [1u64; 3]
        });
        let_waiters_cool();
        tx.send([2u64; 3]).unwrap();
        assert_eq!((ending.join().unwrap(), echoes.recv().unwrap()), ([1; 3], [2; 3]));
    });
}

#[test]
fn a_message_that_a_slice_receives_leaves_its_closure_alone() {
    in_a_crowd(|| {
        let ((tx, rx), (echo, echoes)) = (chan::bounded(0), chan::bounded(1));
        let sliced = Sliced::new(move || match rx.recv() {
            Ok(message) => echo.send(message).map_or(Step::Done, |()| Step::Again),
            Err(_) => Step::Done,
        });
        sliced.wake();
        for message in [[1u64; 3], [2; 3]] {
            let_waiters_cool();
            tx.send(message).unwrap();
            assert_eq!(echoes.recv(), Ok(message));
        }
        drop(tx);
        sliced.join().unwrap();
    });
}

#[test]
fn none_of_many_sleeps_ends_early() {
    in_goroutine(|| {
        let sleeper = |index: usize| {
            go!(move || {
                for round in 0..3 {
                    let length = Duration::from_micros(((index * 7919 + round * 104_729) % 30_000) as u64);
                    let start = Instant::now();
                    gmp::sleep(length);
                    assert!(start.elapsed() >= length);
                }
            })
        };
        join_all((0..scaled(2000, 200)).map(sleeper));
    });
}

/// A subscriber is the only code of the user's that a goroutine runs while its task still holds its closure.
#[test]
#[cfg(feature = "tracing")]
fn a_message_for_a_subscriber_leaves_the_goroutines_closure_alone() {
    use tracing_core::span::{Attributes, Id, Record};
    use tracing_core::{Dispatch, Event, LevelFilter, Metadata, Subscriber, dispatcher};

    /// Asks a goroutine for its level, when a goroutine asks it.
    struct Remote(chan::Sender<chan::Sender<[u64; 6]>>);

    impl Subscriber for Remote {
        fn max_level_hint(&self) -> Option<LevelFilter> {
            let (tx, rx) = chan::bounded(0);
            self.0.try_send(tx).is_ok().then(|| assert_eq!(rx.recv(), Ok([0; 6]))).and(None)
        }
        fn enabled(&self, _: &Metadata) -> bool {
            false
        }
        fn new_span(&self, _: &Attributes) -> Id {
            Id::from_u64(1)
        }
        fn record(&self, _: &Id, _: &Record) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &Event) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    if !has_fibers() {
        return;
    }
    in_own_process(|| {
        let (asker, questions) = chan::bounded(0);
        dispatcher::set_global_default(Dispatch::new(Remote(asker))).unwrap();
        in_goroutine(move || {
            let answerer = waiting(move || {
                let reply = questions.recv().unwrap();
                let_waiters_cool();
                reply.send([0; 6]).unwrap();
            });
            // The subscriber is asked when the first fiber needs the adapter.
            let barrier = &*Box::leak(Box::new(gmp::sync::Barrier::new(4096)));
            let crowd = Vec::from_iter((1..=4096).map(|number| go!(move || (barrier.wait(), number).1)));
            assert_eq!(join_all(crowd), Vec::from_iter(1..=4096));
            answerer.join().unwrap();
        });
    });
}
