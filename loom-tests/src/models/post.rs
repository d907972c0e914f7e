//! The M that sleeps in the poller. Nobody else looks there unless the model says so.

use super::machines::{Goroutine, ONE, Settings, check_with};
use crate::model::spawn;
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::sync::{Ordering::Relaxed, park};
use crate::sys::time::Time;

const POLLED: Settings = Settings { has_poller: true, ..ONE };

#[test]
fn the_post_is_woken_for_work_though_a_look_may_take_its_interrupt() {
    for timer in [Time::NEVER, DISTANT] {
        check_with(4, Settings { max_threads: 1, ..POLLED }, move |scheduler| {
            scheduler.processors[0].timer.store(timer.0, Relaxed);
            scheduler.watch();
            scheduler.idle.wake_one(scheduler);
            let theirs = scheduler.this.upgrade().unwrap();
            spawn(move || theirs.look());
            scheduler.inject(Goroutine::Stays);
        });
    }
}

#[test]
fn a_post_that_is_called_away_by_work_or_its_alarm_leaves_a_successor() {
    for is_alarm in [false, true] {
        check_with(4, Settings { procs: 2, expected: 2, ..POLLED }, move |scheduler| {
            scheduler.processors[1].timer.store(if is_alarm { SOON } else { Time::NEVER }.0, Relaxed);
            scheduler.watch();
            scheduler.idle.wake_one(scheduler);
            if !is_alarm {
                scheduler.inject(Goroutine::Stays);
            }
            scheduler.kernel.receive(1);
        });
    }
}

#[test]
fn a_descriptor_that_is_added_without_a_processor_gets_a_post() {
    check_with(4, POLLED, |scheduler| {
        scheduler.idle.wake_one(scheduler);
        scheduler.watch();
        scheduler.idle.notify_timer(scheduler);
        scheduler.kernel.receive(1);
    });
}

#[test]
fn an_event_is_run_whether_or_not_the_post_finds_a_processor() {
    check_with(4, POLLED, |scheduler| {
        scheduler.watch();
        scheduler.idle.wake_one(scheduler);
        let held = scheduler.idle.acquire(scheduler);
        scheduler.kernel.receive(1);
        held.into_iter().for_each(|processor| scheduler.idle.hand_off(scheduler, processor));
    });
}

#[test]
fn a_spare_thread_that_retires_from_the_post_leaves_a_successor() {
    check_with(4, POLLED, |scheduler| {
        clock::lift_horizon();
        scheduler.watch();
        scheduler.inject(Goroutine::Blocks);
        park();
        scheduler.idle.hand_off(scheduler, 0);
        scheduler.kernel.receive(1);
    });
}
