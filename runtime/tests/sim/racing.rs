//! Timers that fire while a goroutine can run.

use crate::fixtures::{outcomes, passes, watched};
use crate::support::{HOUR, ms};
use gmp::chan::{self, bounded};
use gmp::sim::Explorer;
use gmp::time::{self, Ticker, Timer};
use gmp::{Context, go};
use std::time::Duration;

const SOON: Duration = Duration::from_micros(100);

fn work() {
    for _ in 0..10 {
        gmp::yield_now();
    }
}

fn is_stopped_in_time(delay: Duration) -> bool {
    let timer = time::after_func(delay, || ());
    work();
    timer.stop()
}

#[test]
fn a_callback_that_is_due_or_nearly_so_races_with_its_stop() {
    assert_eq!(outcomes(|| is_stopped_in_time(Duration::ZERO)), [false, true]);
    assert_eq!(outcomes(|| is_stopped_in_time(Duration::from_nanos(1))), [false, true]);
    assert_eq!(outcomes(|| is_stopped_in_time(ms(1))), [true]);
}

#[test]
fn a_short_timeout_races_with_a_sender_that_never_sleeps() {
    let arrivals = outcomes(|| {
        let (tx, rx) = bounded(1);
        go!(move || {
            work();
            tx.send(())
        });
        rx.recv_timeout(SOON).is_ok()
    });
    assert_eq!(arrivals, [false, true]);
}

#[test]
fn timers_and_contexts_race_though_nobody_waits_for_them() {
    assert_eq!(outcomes(|| chan::after(SOON).try_recv().is_ok()), [false, true]);
    let deadlines = outcomes(|| {
        let (context, _cancel) = Context::background().with_timeout(SOON);
        context.is_cancelled()
    });
    assert_eq!(deadlines, [false, true]);
    let resets = outcomes(|| {
        let timer = Timer::new(HOUR);
        timer.reset(SOON);
        timer.try_recv().is_ok()
    });
    assert_eq!(resets, [false, true]);
}

#[test]
fn quick_ticks_do_not_add_up_to_a_generous_timeout() {
    passes(|| {
        let (ticker, start) = (Ticker::new(SOON), time::now());
        for _ in 0..100 {
            _ = ticker.try_recv();
        }
        assert!(time::now() - start < ms(1));
    });
}

#[test]
fn the_slack_decides_what_is_near() {
    let passes = |slack, delay| {
        watched(move || Explorer::new().slack(slack).explore(100, || assert_or_fail(is_stopped_in_time(delay)))).is_ok()
    };
    assert!(!passes(2 * HOUR, HOUR));
    assert!(passes(Duration::ZERO, Duration::from_nanos(1)));
}

fn assert_or_fail(holds: bool) {
    if !holds {
        crate::support::panic_quietly::<()>();
    }
}
