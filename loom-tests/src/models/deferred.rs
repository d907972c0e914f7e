//! A deferred goroutine's handle, against its timer and against the waits that it makes once it runs.

use crate::goroutines::{Start, driven, fire_timers};
use crate::model::{self, Ghost, check, spawn_deep};
use crate::sched::{Deferred, Outcome, current};
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::time::Time;
use crate::task::spawn_later;
use crate::wait::Wait;

/// Has `action` race the timer, then lets a timer that is `SOON` fire. Returns its result, how often the goroutine ran,
/// and whether a timer is left.
fn race_the_timer(action: fn(&Deferred) -> bool) -> (bool, usize, bool) {
    let (scheduler, runs) = (driven(Start::AtOnce), model::keep(Ghost::<usize>::default()));
    let deferred = spawn_later(|| {
        runs.update(|runs| runs + 1);
        assert_eq!(Wait::begin(&current::me()).withdraw(), Outcome::WITHDRAWN, "the handle has ended a later wait");
    });
    assert!(deferred.start_at(SOON));
    let timer_waiter = spawn_deep(|| fire_timers(SOON));
    let result = action(&deferred);
    timer_waiter.join().unwrap();
    fire_timers(SOON);
    let outcome = (result, runs.get(), scheduler.processor(0).timers.earliest() != Time::NEVER);
    deferred.cancel();
    outcome
}

#[test]
fn a_deferred_goroutine_is_either_cancelled_or_run_once() {
    check(4, || {
        let (is_cancelled, runs, has_timer) = race_the_timer(Deferred::cancel);
        assert_eq!((runs, has_timer), (usize::from(!is_cancelled), false));
    });
    check(4, || assert_eq!(race_the_timer(|deferred| (deferred.start(), true).1), (true, 1, false)));
}

#[test]
fn a_deferred_goroutine_is_either_put_off_or_leaves_no_timer() {
    check(4, || {
        let (is_put_off, runs, has_timer) = race_the_timer(|deferred| deferred.start_at(DISTANT));
        assert_eq!((runs, has_timer), (usize::from(!is_put_off), is_put_off));
    });
}
