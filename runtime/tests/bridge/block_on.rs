//! Waiting for a future.

use crate::fixtures::*;
use crate::support::*;
use futures_lite::future::{pending, poll_fn, yield_now};
use gmp::{Reason, Runtime, block_on, chan};
use std::task::Poll;
use std::time::Instant;
use tokio::sync::oneshot;

#[test]
fn a_future_is_woken_from_anywhere() {
    in_each_mix(|mix| {
        let (tx, rx) = tokio::sync::mpsc::channel(1);
        let rx = std::sync::Mutex::new(rx);
        mix.run(2, |party| {
            for number in 0..500 {
                match party {
                    0 => block_on(tx.send(number)).unwrap(),
                    _ => assert_eq!(block_on(rx.lock().unwrap().recv()), Some(number)),
                }
            }
        });
    });
}

#[test]
fn a_kill_drops_the_future_whether_it_waits_or_wakes_itself() {
    run_on_each_procs(|| {
        let (drops, started) = (Drops::default(), Latch::new(1));
        let (first, second, signal) = (drops.token(), drops.token(), started.clone());
        kill_and_join(waiting(|| block_on(async { (first, pending::<()>().await) })));
        let restless = gmp::spawn(move || {
            block_on(async {
                let _held = second;
                signal.signal();
                loop {
                    yield_now().await;
                }
            })
        });
        started.wait();
        kill_and_join::<()>(restless);
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_future_that_wakes_itself_lets_others_run_at_each_poll() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let (other, mut polls) = (waiting(gmp::park), 0);
            other.goroutine().unpark();
            block_on(async {
                while other.goroutine().state() == gmp::State::Runnable {
                    polls += 1;
                    yield_now().await;
                }
            });
            // The monitor alone would let it run only after a whole time slice of them.
            assert!(polls < 10, "{polls} polls");
        })
    });
}

#[test]
fn an_inner_wait_does_not_take_the_outer_futures_wake_up() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let mut polls = 0;
            block_on(poll_fn(|outer| {
                polls += 1;
                if polls == 3 {
                    return Poll::Ready(());
                }
                outer.waker().wake_by_ref();
                assert_eq!(block_on(gmp::spawn(|| 5)).unwrap(), 5);
                gmp::sleep(moment());
                Poll::Pending
            }));
        });
    });
}

#[test]
fn the_park_token_is_neither_taken_nor_left() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let wait = || block_on(async { (yield_now().await, chan::after(ms(1)).recv_async().await.unwrap()) });
            gmp::current().unpark();
            wait();
            gmp::park();
            wait();
            let start = Instant::now();
            gmp::park_timeout(ms(5));
            assert!(start.elapsed() >= ms(5));
        });
    });
}

#[test]
fn a_waker_that_outlives_its_block_on_ends_no_other_wait() {
    in_goroutine(|| {
        let (tx, rx) = oneshot::channel();
        let sleeper = waiting(|| {
            tx.send(block_on(poll_fn(|context| Poll::Ready(context.waker().clone())))).unwrap();
            gmp::sleep(HOUR);
        });
        let waker = block_on(rx).unwrap();
        waker.wake_by_ref();
        kill_and_join(sleeper);
        waker.wake();
    });
}

#[test]
fn a_deadlock_report_names_the_future_and_an_alarm_is_no_deadlock() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).sealed(true).build().unwrap();
        runtime.run(|| block_on(chan::after(ms(50)).recv_async()).unwrap());
        let error = runtime.handle().try_run(|| block_on(chan::never::<()>().recv_async())).unwrap_err();
        assert_contains(error, &format!("waits {} at {}", Reason::Future, file!()));
    });
}
