//! The real operations, on the virtual clock.

use crate::fixtures::{outcomes, passes, watched};
use crate::support::{Drops, HOUR, ms, scaled};
use gmp::chan::{self, RecvTimeoutError, bounded, unbounded};
use gmp::sync::{Condvar, Mutex, Semaphore, WaitGroup};
use gmp::time::{self, Ticker, Timer};
use gmp::{Builder, Context, Priority, Sliced, Step, go, select, select_biased};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

#[track_caller]
fn takes<T>(expected: Duration, action: impl FnOnce() -> T) -> T {
    let start = time::now();
    let result = action();
    assert_eq!(time::now() - start, expected);
    result
}

#[test]
fn sleeps_take_exactly_their_time_and_end_in_order() {
    passes(|| {
        let (tx, rx) = unbounded();
        for hours in [3, 1, 2] {
            let tx = tx.clone();
            go!(move || (gmp::sleep(HOUR * hours), tx.send(hours)));
        }
        assert_eq!(takes(3 * HOUR, || Vec::from_iter(rx.iter().take(3))), [1, 2, 3]);
    });
}

#[test]
fn every_timeout_is_on_the_virtual_clock() {
    passes(|| {
        let ((tx, rx), lock, group) = (bounded::<()>(0), Mutex::new(()), WaitGroup::new());
        group.add(1);
        assert_eq!(takes(HOUR, || rx.recv_timeout(HOUR)), Err(RecvTimeoutError::Timeout));
        assert!(takes(HOUR, || tx.send_deadline((), time::now() + HOUR)).is_err());
        takes(HOUR, || select! { recv(rx) -> _ => unreachable!(), default(HOUR) => {} });
        let mut guard = lock.lock();
        assert!(takes(HOUR, || lock.try_lock_for(HOUR)).is_none());
        assert!(takes(HOUR, || Condvar::new().wait_for(&mut guard, HOUR)).timed_out());
        assert!(takes(HOUR, || Semaphore::new(0).try_acquire_for(HOUR).is_none()));
        assert!(!takes(HOUR, || group.wait_timeout(HOUR)));
        assert!(!takes(HOUR, || gmp::park_timeout(HOUR)));
        assert!(!takes(HOUR, || go!(gmp::sleep(2 * HOUR)).wait_timeout(HOUR)));
    });
}

#[test]
fn a_select_takes_any_ready_arm_and_a_biased_one_the_first() {
    assert_eq!(
        outcomes(|| {
            let [a, b, c] = [0; 3].map(|_| chan::after(Duration::ZERO));
            let biased = select_biased! { recv(chan::at(time::now())) -> _ => 0, recv(a) -> _ => 1 };
            (biased, select! { recv(a) -> _ => 0, recv(b) -> _ => 1, recv(c) -> _ => 2 })
        }),
        [(0, 0), (0, 1), (0, 2)]
    );
}

#[test]
fn a_select_is_fair_within_one_run() {
    passes(|| {
        let (closed, mut counts) = (bounded::<()>(0).1, [0; 2]);
        (0..64).for_each(|_| counts[select! { recv(closed) -> _ => 0, recv(closed) -> _ => 1 }] += 1);
        assert!(counts.iter().all(|&count| count > 10), "{counts:?}");
    });
}

#[test]
fn a_message_races_only_with_a_timeout_of_the_same_moment() {
    fn arrives(after: u64) -> bool {
        let (tx, rx) = bounded(1);
        go!(move || (gmp::sleep(ms(after)), tx.send(())));
        rx.recv_timeout(ms(10)).is_ok()
    }
    assert_eq!(outcomes(|| (arrives(9), arrives(10), arrives(11))), [(true, false, false), (true, true, false)]);
}

#[test]
fn timers_and_tickers_keep_time() {
    passes(|| {
        let (timer, ticker) = (Timer::new(HOUR), Ticker::new(HOUR));
        assert!(timer.reset(2 * HOUR));
        takes(2 * HOUR, || timer.recv().unwrap());
        takes(2 * HOUR, || ticker.iter().take(3).count());
        ticker.stop();
        assert!(ticker.recv_timeout(5 * HOUR).is_err());
    });
}

#[test]
fn after_func_runs_on_time_unless_it_is_stopped() {
    passes(|| {
        let (tx, rx) = unbounded();
        let stopped = time::after_func(ms(1), || unreachable!());
        time::after_func(HOUR, move || tx.send(()));
        assert!(stopped.stop());
        takes(HOUR, || rx.recv().unwrap());
    });
}

#[test]
fn a_deadline_ends_a_context_its_callback_and_its_scope() {
    passes(|| {
        let ((context, _cancel), (tx, rx)) = (Context::background().with_timeout(HOUR), bounded(1));
        context.on_cancel(move || tx.send(time::now()));
        let wait = |context: &Context| context.done().recv();
        assert!(takes(HOUR, || context.try_scope(|s| (0..3).for_each(|_| s.spawn(wait)))).is_err());
        assert_eq!(rx.recv().ok(), context.deadline());
    });
}

#[test]
fn scoped_goroutines_borrow_and_run_in_every_order() {
    let orders = outcomes(|| {
        let order = &Mutex::new(String::new());
        gmp::scope(|s| "abc".chars().for_each(|name| _ = s.spawn(move || order.lock().push(name))));
        order.lock().clone()
    });
    assert_eq!(orders, ["abc", "acb", "bac", "bca", "cab", "cba"]);
}

#[test]
fn a_priority_promises_no_order() {
    let firsts = outcomes(|| {
        let (tx, rx) = unbounded();
        for (name, priority) in [("high", Priority::High), ("low", Priority::Low)] {
            let tx = tx.clone();
            Builder::new().priority(priority).spawn(move || _ = tx.send(name)).unwrap();
        }
        rx.recv().unwrap()
    });
    assert_eq!(firsts, ["high", "low"]);
}

#[test]
fn the_wakes_of_a_sliced_task_may_merge_and_an_idle_one_is_no_leak() {
    let slices = outcomes(|| {
        let (tx, rx) = unbounded();
        let task = Sliced::new(move || (tx.send(()), Step::Idle).1);
        (0..2).for_each(|_| task.wake());
        gmp::sleep(HOUR);
        std::mem::forget(task);
        rx.len()
    });
    assert_eq!(slices, [1, 2]);
}

#[test]
fn a_kill_comes_before_during_or_after_and_is_no_failure() {
    let stages = outcomes(|| {
        let (drops, (tx, rx)) = (Drops::default(), unbounded());
        let token = drops.token();
        let victim = go!(move || (tx.send(()), gmp::checkpoint(), tx.send(()), drop(token)));
        victim.goroutine().kill();
        let is_killed = victim.join().is_err_and(|error| error.is_killed());
        assert_eq!(drops.count(), 1);
        (rx.len(), is_killed)
    });
    assert_eq!(stages, [(0, true), (1, true), (2, false)]);
}

#[test]
fn futures_wait_on_channels_timers_and_goroutines() {
    passes(|| {
        let (tx, rx) = bounded(0);
        let sender = go!(move || {
            gmp::block_on(async {
                chan::after(HOUR).recv_async().await.unwrap();
                tx.send_async(7).await
            })
        });
        let both = takes(HOUR, || gmp::block_on(async { (rx.recv_async().await, sender.await.unwrap()) }));
        assert_eq!(both, (Ok(7), Ok(())));
    });
}

#[test]
fn a_goroutine_that_polls_does_not_keep_the_others_out() {
    passes(|| {
        let is_set = AtomicBool::new(false);
        gmp::scope(|s| {
            s.spawn(|| is_set.store(true, SeqCst));
            while !is_set.load(SeqCst) {
                gmp::yield_now();
            }
        });
    });
}

/// A tick that woke every receiver would take a step for each of them, and the run would pass its limit.
#[test]
fn a_tick_wakes_one_of_many_receivers_and_each_has_its_turn() {
    let receivers = scaled(300, 50) as u32;
    let program = move || {
        let ticks = chan::tick(HOUR);
        let receive = || [ticks.recv().unwrap(), select!(recv(ticks) -> tick => tick.unwrap())];
        let all = takes(2 * receivers * HOUR, || {
            gmp::scope(|s| {
                let handles = Vec::from_iter((0..receivers).map(|_| s.spawn(receive)));
                Vec::from_iter(handles.into_iter().map(|handle| handle.join().unwrap()))
            })
        });
        assert!(all.iter().all(|&[first, second]| second - first == receivers * HOUR));
    };
    watched(move || gmp::sim::Explorer::new().step_limit(20 * u64::from(receivers)).explore(4, program)).unwrap();
}

#[test]
fn no_tick_is_late_after_receivers_have_left_the_line() {
    passes(|| {
        let (ticks, start) = (&chan::tick(HOUR), time::now());
        let receive = move |patience| ticks.recv_timeout(patience).ok().map(|_| time::now() - start);
        let mut times = gmp::scope(|s| {
            let handles = [ms(1), 9 * HOUR, HOUR / 2, 9 * HOUR, 9 * HOUR].map(|each| s.spawn(move || receive(each)));
            handles.map(|handle| handle.join().unwrap())
        });
        times.sort();
        assert_eq!(times, [None, None, Some(HOUR), Some(2 * HOUR), Some(3 * HOUR)]);
    });
}
