//! The M that sleeps in the poller. The monitor does not look there unless the model says so.

use super::runtime::{ONE, Settings, check_with};
use crate::model;
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::sync::DOOR;
use crate::sys::time::Time;

#[test]
fn the_poll_waiter_is_woken_for_work_though_a_look_may_take_its_interrupt() {
    for timer in [Time::NEVER, DISTANT] {
        check_with(2, Settings { max_threads: 1, ..ONE }, move |runtime| {
            DOOR.set(Some(model::keep(Default::default())));
            runtime.set_timer(0, timer);
            runtime.watch();
            runtime.wake_one();
            runtime.go_and_stay();
            runtime.poll_if_neglected(DISTANT);
        });
    }
}

#[test]
fn a_poll_waiter_that_is_called_away_by_work_or_its_alarm_leaves_a_successor() {
    for is_alarm in [false, true] {
        check_with(2, Settings { procs: 2, expected: 2, ..ONE }, move |runtime| {
            runtime.set_timer(1, if is_alarm { SOON } else { Time::NEVER });
            runtime.watch();
            runtime.wake_one();
            if !is_alarm {
                runtime.go_and_stay();
            }
            runtime.kernel().receive(1);
        });
    }
}

#[test]
fn a_descriptor_that_is_added_without_a_processor_gets_a_poll_waiter() {
    check_with(3, ONE, |runtime| {
        runtime.kernel();
        runtime.wake_one();
        runtime.watch();
        runtime.notify_watch();
        runtime.kernel().receive(1);
    });
}

#[test]
fn an_event_is_run_whether_or_not_the_poll_waiter_finds_a_processor() {
    check_with(3, ONE, |runtime| {
        runtime.watch();
        runtime.wake_one();
        let held = runtime.acquire();
        runtime.kernel().receive(1);
        if let Some(processor) = held {
            runtime.idle.hand_off(&**runtime, processor);
        }
    });
}

#[test]
fn a_spare_thread_that_ends_as_poll_waiter_leaves_a_successor() {
    check_with(2, ONE, |runtime| {
        clock::lift_horizon();
        runtime.watch();
        let processor = runtime.retake_from(|| ());
        runtime.idle.hand_off(&**runtime, processor);
        runtime.kernel().receive(1);
    });
}
