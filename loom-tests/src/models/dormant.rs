//! A dormant goroutine's handle, against its timer and against the waits that it makes once it runs.

use crate::dormancy::dormant::Dormant;
use crate::dormancy::{Birth, Closure, Scheduler};
use crate::model::{Ghost, check, spawn};
use crate::sched::Outcome;
use crate::sys::clock::{DISTANT, SOON};
use std::sync::Arc;

/// Has `action` race the timer, then lets a timer that is `SOON` fire. Returns its result, how often the goroutine ran,
/// and whether a timer is left.
fn race_the_timer(action: fn(&Dormant) -> bool) -> (bool, usize, bool) {
    let (scheduler, runs) = (Scheduler::new(), Arc::new(Ghost::<usize>::default()));
    let counter = runs.clone();
    let closure = |fuse| -> Closure {
        Box::new(move |me| {
            drop(fuse);
            counter.update(|runs| runs + 1);
            me.waiter.arm(true, false);
            assert!(me.waiter.claim(Outcome::WITHDRAWN), "the handle has ended a later wait");
        })
    };
    // SAFETY: the closure is of the type that the scheduler expects, and drops its fuse first.
    let (dormant, _) = unsafe { scheduler.spawn_dormant(Birth, closure) };
    assert!(dormant.start_at(SOON));
    let theirs = scheduler.clone();
    let sentry = spawn(move || theirs.expire_timer(SOON));
    let result = action(&dormant);
    sentry.join().unwrap();
    scheduler.expire_timer(SOON);
    let has_timer = scheduler.finish();
    let outcome = (result, runs.get(), has_timer);
    dormant.cancel();
    outcome
}

#[test]
fn a_dormant_goroutine_is_either_cancelled_or_run_once() {
    check(4, || {
        let (is_cancelled, runs, has_timer) = race_the_timer(Dormant::cancel);
        assert_eq!((runs, has_timer), (usize::from(!is_cancelled), false));
    });
    check(4, || assert_eq!(race_the_timer(|dormant| (dormant.start(), true).1), (true, 1, false)));
}

#[test]
fn a_dormant_goroutine_is_either_put_off_or_leaves_no_timer() {
    check(4, || {
        let (is_put_off, runs, has_timer) = race_the_timer(|dormant| dormant.start_at(DISTANT));
        assert_eq!((runs, has_timer), (usize::from(!is_put_off), is_put_off));
    });
}
