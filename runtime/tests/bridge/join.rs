//! Awaiting a goroutine.

use crate::fixtures::*;
use crate::probe::*;
use crate::support::*;
use gmp::block_on;
use std::cell::Cell;

#[test]
fn awaiting_gives_the_result_the_panic_or_the_kill() {
    run_on_each_procs(|| {
        (0..500).for_each(|number| assert_eq!(block_on(gmp::spawn(move || number)).unwrap(), number));
        assert!(block_on(gmp::spawn(panic_quietly::<()>)).unwrap_err().is_panic());
        let sleeper = waiting(|| gmp::sleep(HOUR));
        let (goroutine, mut probe) = (sleeper.goroutine().clone(), Probe::pending(sleeper.into_future()));
        goroutine.kill();
        assert!(probe.finish().unwrap_err().is_killed());
    });
}

#[test]
fn the_future_moves_to_another_thread_and_only_its_latest_waker_is_woken() {
    in_goroutine(|| {
        let parked = waiting(|| (gmp::park(), Cell::new(3)).1);
        let (goroutine, first) = (parked.goroutine().clone(), Probe::pending(parked.into_future()));
        let mut first = std::thread::spawn(move || first).join().unwrap();
        let mut second = Probe::pending(&mut first.future);
        goroutine.unpark();
        assert_eq!(second.finish().unwrap().get(), 3);
        assert_eq!(first.wakes(), 0);
    });
}

#[test]
fn dropping_the_future_as_the_goroutine_ends_drops_the_result_and_the_waker_once() {
    with_each_procs(|runtime| {
        let drops = Drops::default();
        for _ in 0..1000 {
            let (result, held) = (drops.token(), std::sync::Mutex::new(drops.token()));
            let mut future = runtime.spawn(|| result).into_future();
            _ = poll_with(&mut future, &waker(move || _ = &held));
        }
        eventually(|| drops.count() == 2000);
    });
}

#[test]
fn a_forgotten_future_is_still_woken() {
    in_goroutine(|| {
        let (parked, woken) = (waiting(gmp::park), Latch::new(1));
        let (goroutine, mut future, signal) = (parked.goroutine().clone(), parked.into_future(), woken.clone());
        assert!(poll_with(&mut future, &waker(move || signal.signal())).is_pending());
        std::mem::forget(future);
        goroutine.unpark();
        woken.wait();
    });
}

#[test]
fn a_shutdown_wakes_the_future() {
    watchdog(|| {
        let runtime = runtime(1);
        let mut probe = Probe::pending(runtime.spawn(|| gmp::sleep(HOUR)).into_future());
        runtime.shutdown(ms(0)).unwrap_err();
        assert!(probe.finish().unwrap_err().is_killed());
    });
}
