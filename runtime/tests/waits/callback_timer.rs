//! `time::CallbackTimer`.

use crate::fixtures::*;
use crate::support::*;
use gmp::time::{self, CallbackTimer};
use gmp::{chan, go};

#[test]
fn it_can_be_put_off_and_armed_again_after_a_call_or_a_stop() {
    simulate(|| {
        let (start, (tx, calls)) = (time::now(), chan::unbounded());
        let timer = CallbackTimer::new(HOUR, move |_| tx.send(time::now() - start).unwrap());
        assert!(timer.reset(2 * HOUR));
        assert_eq!(calls.recv(), Ok(2 * HOUR));
        assert_eq!([timer.stop(), timer.reset(HOUR), timer.stop(), timer.reset(3 * HOUR)], [false, false, true, false]);
        drop(timer);
        assert_eq!(Vec::from_iter(calls), [5 * HOUR]);
    });
}

#[test]
fn its_function_can_arm_it_again() {
    let count_to_three = || {
        let (tx, calls) = chan::bounded(3);
        let (done, ended) = chan::bounded::<()>(0);
        CallbackTimer::new(ms(0), move |timer| {
            let _until_dropped = &done;
            if tx.try_send(()).is_ok() {
                assert!(!timer.reset(ms(0)));
            }
        });
        assert!(ended.recv().is_err());
        assert_eq!(calls.iter().count(), 3);
    };
    simulate(count_to_three);
    watchdog(count_to_three);
    in_goroutine(count_to_three);
}

#[test]
fn each_arming_ends_in_one_call_or_one_withdrawal() {
    simulate(|| {
        let (tx, calls) = chan::unbounded();
        let timer = CallbackTimer::new(ms(0), move |_| tx.send(()).unwrap());
        let [first, second] = [(); 2].map(|()| timer.clone()).map(|timer| go!(move || timer.reset(ms(0))));
        let withdrawn = [timer.stop(), first.join().unwrap(), second.join().unwrap()];
        drop(timer);
        assert_eq!(calls.iter().count() + withdrawn.iter().filter(|&&was_pending| was_pending).count(), 3);
    });
}
