//! Timers, tickers and calls that are put off.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, TryRecvError};
use gmp::select;
use gmp::time::{self, Ticker, Timer};
use std::time::{Duration, Instant};

#[test]
fn a_timer_fires_once_for_one_of_its_receivers_and_never_early() {
    in_each_mix(|mix| {
        let (start, timer, (fired, has_fired)) = (Instant::now(), Timer::new(ms(5)), chan::bounded::<()>(0));
        let times = mix.run(3, |_| {
            select! {
                recv(timer) -> due => fired.close().then(|| (due.unwrap(), Instant::now())),
                recv(has_fired) -> _ => None,
            }
        });
        let [(due, received)] = times.into_iter().flatten().collect::<Vec<_>>()[..] else { panic!("not once") };
        assert!(start + ms(5) <= due && due <= received);
        assert_eq!((timer.try_recv(), timer.stop()), (Err(TryRecvError::Empty), false));
    });
}

#[test]
fn nothing_from_the_old_setting_arrives_after_stop_or_reset() {
    in_goroutine(|| {
        for round in 0..200 {
            let (timer, ticker) = (Timer::new(moment()), Ticker::new(moment()));
            gmp::sleep(moment());
            assert!(if round % 2 == 0 { timer.stop() } else { timer.reset(Duration::MAX) });
            if round % 2 == 0 {
                ticker.stop()
            } else {
                ticker.reset(Duration::MAX)
            }
            select! {
                recv(timer) -> _ => panic!("the timer fired"),
                recv(ticker) -> _ => panic!("the ticker fired"),
                default(moment()) => assert_eq!(timer.stop(), round % 2 == 1),
            }
        }
    });
}

#[test]
fn a_stop_that_races_with_a_receiver_says_who_won() {
    in_goroutine(|| {
        for _ in 0..200 {
            let (timer, (give_up, given_up)) = (Timer::new(moment()), chan::bounded::<()>(0));
            gmp::scope(|scope| {
                let receiver = scope.spawn(|| select! { recv(timer) -> _ => true, recv(given_up) -> _ => false });
                gmp::sleep(moment());
                let has_stopped = timer.stop();
                drop(give_up);
                assert_ne!(receiver.join().unwrap(), has_stopped);
            });
        }
    });
}

#[test]
fn a_reset_reaches_those_who_already_wait() {
    in_goroutine(|| {
        let (timer, ticker) = (Timer::new(HOUR), Ticker::new(HOUR));
        timer.stop();
        let (once, often) = (timer.clone(), ticker.clone());
        let once = waiting(move || once.recv().unwrap());
        let often = waiting(move || [(); 2].map(|()| select!(recv(often) -> due => due.unwrap()))[1]);
        let start = Instant::now();
        assert!(!timer.reset(ms(2)));
        ticker.reset(ms(1));
        assert!(join_all([once, often]).iter().all(|&due| due >= start + ms(2)));
    });
}

#[test]
fn a_ticker_skips_missed_ticks_and_keeps_its_phase() {
    in_goroutine(|| {
        let ticker = Ticker::new(ms(2));
        time::sleep_until(time::now() + ms(9));
        assert_eq!(ticker.len(), 1);
        let (before, first, second) = (Instant::now(), ticker.recv().unwrap(), ticker.recv().unwrap());
        assert!(first < before && before < second);
        assert_eq!((second - first).as_nanos() % ms(2).as_nanos(), 0);
    });
}

#[test]
fn each_tick_goes_to_one_receiver() {
    in_each_mix(|mix| {
        let ticks = chan::tick(ms(1));
        let mut all = mix.run(3, |_| Vec::from_iter(ticks.iter().take(4))).concat();
        all.sort();
        all.dedup();
        assert_eq!(all.len(), 12);
    });
}

#[test]
fn a_timer_works_after_the_runtime_that_made_it_is_gone() {
    with_procs(1, |later| {
        let first = runtime(1);
        let (timer, ticker) = first.run(|| (Timer::new(HOUR), Ticker::new(ms(1))));
        let receiver = timer.clone();
        await_state(&first.spawn(move || receiver.recv()), gmp::State::Waiting);
        drop(first);
        assert!(timer.reset(ms(1)) && later.run(|| timer.recv().and(ticker.recv())).is_ok() && ticker.recv().is_ok());
    });
}

#[test]
fn after_func_runs_in_a_goroutine_that_may_wait_and_never_early() {
    run_on_each_procs(|| {
        let (tx, rx) = chan::bounded(0);
        for delay in (0..50).map(|number| ms(number % 5)) {
            let (tx, due) = (tx.clone(), Instant::now() + delay);
            time::after_func(delay, move || tx.send(Instant::now() >= due && gmp::Handle::try_current().is_some()));
        }
        drop(tx);
        assert_eq!(Vec::from_iter(rx), [true; 50]);
    });
}

#[test]
fn after_func_can_be_reset_from_a_plain_thread_until_it_starts() {
    with_procs(2, |runtime| {
        let (tx, rx) = chan::bounded(0);
        let call = runtime.run(|| time::after_func(Duration::MAX, move || tx.send(tx.send(Ok(())).map_err(drop))));
        assert!(call.reset(HOUR) && call.reset(Duration::MAX) && call.reset(ms(1)));
        assert_eq!(rx.recv(), Ok(Ok(())));
        // The call is in a wait of its own now, which these must leave alone.
        assert!(!call.reset(Duration::ZERO) && !call.stop());
        assert_eq!(Vec::from_iter(rx), [Ok(())]);
    });
}

#[test]
fn after_func_either_runs_once_or_is_stopped() {
    run_on_each_procs(|| {
        for _ in 0..100 {
            let (tx, rx) = chan::unbounded();
            let call = time::after_func(moment(), move || tx.send(()));
            let rival = gmp::spawn({
                let call = call.clone();
                move || (call.reset(moment()), gmp::sleep(moment()), call.stop()).2
            });
            gmp::sleep(moment());
            let stops = usize::from(call.stop()) + usize::from(rival.join().unwrap());
            assert_eq!(stops + rx.iter().count(), 1);
        }
    });
}

#[test]
fn a_shutdown_waits_for_a_call_that_is_near_and_drops_one_that_is_not() {
    watchdog(|| {
        for (delay, limit, runs) in [(ms(5), HANG / 2, 1), (HOUR, ms(0), 0), (Duration::MAX, ms(0), 0)] {
            let (runtime, (tx, rx)) = (runtime(2), chan::unbounded());
            let call = runtime.run(|| time::after_func(delay, move || tx.send(())));
            assert_eq!(runtime.shutdown(limit).is_ok(), runs == 1);
            assert_eq!(rx.iter().count(), runs);
            assert!(!call.reset(ms(1)) && !call.stop());
        }
    });
}

#[test]
fn a_stopped_call_may_have_a_destructor_that_waits_and_stops_it_again() {
    in_goroutine(|| {
        let ((tx, rx), drops) = (chan::bounded::<time::AfterFunc>(1), Drops::default());
        let token = drops.token_after(move || {
            gmp::sleep(ms(1));
            assert!(!rx.recv().unwrap().stop());
        });
        let call = time::after_func(HOUR, move || drop(token));
        tx.send(call.clone()).unwrap();
        assert!(call.stop() && drops.count() == 1);
    });
}

#[test]
fn a_tick_of_zero_is_always_ready() {
    let ticks = chan::tick(Duration::ZERO);
    assert!([(); 100].map(|()| ticks.try_recv().unwrap()).is_sorted());
    assert!(select! { recv(ticks) -> tick => tick.is_ok(), default => false } && ticks.len() == 1);
}

#[test]
fn receivers_of_one_ticker_all_get_a_tick_though_those_before_them_leave() {
    in_goroutine(|| {
        let (ticker, (quit, has_quit)) = (Ticker::new(HOUR), chan::bounded::<()>(0));
        let wait = |has_quit: chan::Receiver<()>| {
            let ticks = ticker.clone();
            waiting(move || select! { recv(ticks) -> _ => true, recv(has_quit) -> _ => false })
        };
        let victim = wait(chan::never());
        let (quitters, stayers) = ([(); 3].map(|()| wait(has_quit.clone())), [(); 20].map(|()| wait(chan::never())));
        ticker.reset(ms(2));
        victim.goroutine().kill();
        drop(quit);
        assert_eq!(join_all(stayers), [true; 20]);
        join_all(quitters);
    });
}
