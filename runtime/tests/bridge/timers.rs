//! Futures on channels that the clock feeds.

use crate::fixtures::*;
use crate::probe::*;
use crate::support::*;
use gmp::chan::{self, RecvError};
use gmp::time::Timer;
use gmp::{Context, Handle, Runtime, block_on};
use std::time::Instant;

#[test]
fn timers_and_deadlines_come_to_a_future_and_never_early() {
    in_each_mix(|mix| {
        mix.run(3, |_| {
            let when = Instant::now() + ms(2);
            assert_eq!(block_on(chan::at(when).recv_async()), Ok(when));
            assert!(Instant::now() >= when);
            let ticks = chan::tick(ms(1));
            assert!([(); 3].map(|()| block_on(ticks.recv_async()).unwrap()).is_sorted_by(|a, b| a < b));
            let (context, _cancel) = Context::background().with_timeout(ms(2));
            assert_eq!((block_on(context.done().recv_async()), context.is_cancelled()), (Err(RecvError), true));
        });
    });
}

#[test]
fn a_future_follows_a_timer_that_is_stopped_and_reset() {
    in_goroutine(|| {
        let timer = Timer::new(HOUR);
        let mut receive = Probe::pending(timer.recv_async());
        timer.stop();
        assert!(receive.poll().is_pending());
        eventually(|| Handle::current().metrics().goroutines == 1);
        timer.reset(ms(1));
        assert!(receive.finish().is_ok());
    });
}

#[test]
fn many_futures_share_one_alarm_which_goes_with_the_last() {
    in_goroutine(|| {
        let (context, _cancel) = Context::background().with_timeout(HOUR);
        let receives: Vec<_> = (0..10_000).map(|_| Probe::pending(context.done().recv_async())).collect();
        assert_eq!(Handle::current().metrics().goroutines, 2);
        drop(receives);
        assert_eq!(Handle::current().metrics().goroutines, 1);
    });
}

#[test]
fn a_timer_wakes_a_few_of_many_futures_and_passes_over_one_that_is_dropped() {
    in_goroutine(|| {
        let timer = Timer::new(HOUR);
        let mut receives: Vec<_> = (0..10_000).map(|_| Probe::pending(timer.recv_async())).collect();
        timer.reset(ms(1));
        drop(receives.remove(0));
        assert!(receives[0].finish().is_ok());
        assert!(receives.iter().map(Probe::wakes).sum::<usize>() <= 2);
    });
}

#[test]
fn a_deadline_wakes_every_future_though_the_first_is_forgotten() {
    in_goroutine(|| {
        let (context, _cancel) = Context::background().with_timeout(ms(20));
        let (done, woken) = (context.done(), Latch::new(100));
        let mut futures: Vec<_> = (0..100).map(|_| done.recv_async()).collect();
        for future in &mut futures {
            let signal = woken.clone();
            if poll_with(future, &waker(move || signal.signal())).is_ready() {
                woken.signal();
            }
        }
        std::mem::forget(futures.remove(0));
        woken.wait();
        assert!(context.is_cancelled());
    });
}

#[test]
fn a_future_outlasts_the_runtime_in_which_it_was_first_polled() {
    watchdog(|| {
        let (runtime, timer) = (runtime(1), Timer::new(HOUR));
        let mut receive = runtime.run(|| Probe::pending(timer.recv_async()));
        runtime.shutdown(ms(0)).unwrap_err();
        eventually(|| receive.wakes() == 1);
        assert_eq!((receive.poll().is_pending(), receive.wakes()), (true, 1));
        timer.reset(ms(1));
        assert!(receive.finish().is_ok());
    });
}

#[test]
fn a_destructor_that_awaits_a_timer_during_a_shutdown_is_not_polled_in_a_loop() {
    watchdog(|| {
        let (runtime, (tx, rx)) = (runtime(1), chan::unbounded());
        let farewell = on_drop(move || {
            let (timer, mut polls) = (chan::after(ms(20)), 0);
            let mut receive = timer.recv_async();
            block_on(std::future::poll_fn(|context| (polls += 1, poll_with(&mut receive, context.waker())).1)).unwrap();
            tx.send(polls).unwrap();
        });
        await_state(&runtime.spawn(|| (farewell, gmp::sleep(HOUR))), gmp::State::Waiting);
        runtime.shutdown(ms(0)).unwrap_err();
        assert!(rx.recv().unwrap() <= 2);
    });
}

#[test]
fn an_alarm_over_the_cap_on_goroutines_is_a_panic_that_says_so() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_goroutines(1).build().unwrap();
        let message = runtime.run(|| panic_message(|| block_on(chan::after(HOUR).recv_async())));
        assert_contains(message, "max_goroutines");
    });
}
