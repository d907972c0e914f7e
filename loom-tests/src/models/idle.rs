//! Spinning, sleeping and waking, with a fixed set of Ps and no descriptor.

use super::machines::{Goroutine, ONE, Scheduler, Settings, TWO, check_with, hand_off};
use crate::model::{check, spawn};
use crate::sched::idle::Stillness;
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::sync::{Ordering::*, park};
use crate::sys::time::Time;

/// The main thread takes a P, and has an M search and give up while it pushes.
fn check_push(preemptions: usize, settings: Settings, push: fn(&Scheduler, usize)) {
    check_with(preemptions, settings, move |scheduler| {
        let processor = scheduler.idle.acquire(scheduler).unwrap();
        scheduler.idle.wake_one(scheduler);
        push(scheduler, processor);
    });
}

#[test]
fn a_global_push_reaches_a_machine_that_is_falling_asleep() {
    check_with(4, ONE, |scheduler| {
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn a_ring_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(4, TWO, Scheduler::push_back);
}

#[test]
fn a_runnext_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(4, TWO, Scheduler::push_next);
}

#[test]
fn the_last_spinner_wakes_a_successor_for_a_global_push() {
    check_with(4, Settings { expected: 2, ..TWO }, |scheduler| {
        scheduler.inject(Goroutine::Stays);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn the_last_spinner_leaves_a_successor_for_a_ring_push_that_it_cannot_see() {
    check_with(4, Settings { procs: 3, expected: 2, ..ONE }, |scheduler| {
        let processor = scheduler.idle.acquire(scheduler).unwrap();
        scheduler.inject(Goroutine::Stays);
        scheduler.push_back(processor);
    });
}

#[test]
fn a_sentry_that_is_called_away_leaves_another_for_the_timer() {
    check_with(4, Settings { expected: 2, ..TWO }, |scheduler| {
        scheduler.processors[1].timer.store(SOON.0, Relaxed);
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn an_earlier_timer_displaces_the_sentry() {
    check_with(4, TWO, |scheduler| {
        scheduler.processors[1].timer.store(DISTANT.0, Relaxed);
        scheduler.inject(Goroutine::Sleeps);
    });
}

#[test]
fn a_sentry_with_a_distant_alarm_is_woken_for_work() {
    check_with(4, Settings { max_threads: 1, ..ONE }, |scheduler| {
        scheduler.processors[0].timer.store(DISTANT.0, Relaxed);
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn a_processor_that_is_handed_off_finds_a_machine_even_at_the_thread_limit() {
    for blocker in [Goroutine::Blocks, Goroutine::BlocksAndGoesOn] {
        for (max_threads, is_work_first) in [(1, false), (1, true), (2, false), (2, true)] {
            let settings = Settings { max_threads, ..ONE };
            check_with(4, settings, move |scheduler| hand_off(scheduler, blocker, is_work_first));
        }
    }
}

#[test]
fn a_timer_that_is_set_without_a_processor_gets_a_sentry() {
    check_with(4, ONE, |scheduler| {
        scheduler.inject(Goroutine::BlocksAndSleeps);
        park();
        scheduler.idle.hand_off(scheduler, 0);
    });
}

#[test]
fn a_timer_that_is_set_from_outside_gets_a_sentry() {
    for (settings, other) in [(ONE, Time::NEVER), (TWO, Time::NEVER), (TWO, DISTANT)] {
        check_with(3, settings, move |scheduler| {
            scheduler.processors[settings.procs - 1].timer.store(other.0, Relaxed);
            scheduler.idle.wake_one(scheduler);
            scheduler.processors[0].timer.store(SOON.0, Relaxed);
            scheduler.idle.notify_timer(scheduler);
        });
    }
}

#[test]
fn a_spare_thread_does_not_retire_with_a_gift() {
    check_with(4, ONE, |scheduler| {
        clock::lift_horizon();
        hand_off(scheduler, Goroutine::Blocks, false);
    });
}

#[test]
fn work_that_finds_no_thread_is_run_by_the_next_machine_to_rest() {
    check_with(4, Settings { max_threads: 1, ..TWO }, |scheduler| {
        scheduler.inject(Goroutine::Ends);
        scheduler.inject(Goroutine::Ends);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn a_thread_that_fails_to_start_rouses_the_monitor_to_try_again() {
    check_with(4, ONE, |scheduler| {
        scheduler.refuses_thread.set(true);
        let theirs = scheduler.this.upgrade().unwrap();
        spawn(move || theirs.inject(Goroutine::Stays));
        while !scheduler.idle.state().is_starved() {
            if scheduler.idle.let_monitor_sleep() { park() } else { loom::thread::yield_now() }
        }
        scheduler.idle.wake_one(scheduler);
    });
}

#[test]
fn closing_ends_every_machine_whether_it_searches_sleeps_or_reports() {
    for (timer, goroutine) in [(Time::NEVER, Goroutine::Ends), (DISTANT, Goroutine::Blocks)] {
        check(4, move || {
            let scheduler = Scheduler::new(TWO);
            scheduler.processors[1].timer.store(timer.0, Relaxed);
            scheduler.inject(goroutine);
            scheduler.close();
        });
    }
}

#[test]
fn a_deadlock_is_not_certain_while_outsiders_and_goroutines_hand_on_to_each_other() {
    check(4, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.outsiders.store(1, Relaxed);
        scheduler.idle.wake_one(&*scheduler);
        let theirs = scheduler.clone();
        let outsider = spawn(move || {
            theirs.inject(Goroutine::StartsOutsider);
            theirs.outsiders.fetch_sub(1, AcqRel);
        });
        assert_ne!(scheduler.stillness(), Stillness::Certain);
        outsider.join().unwrap();
        scheduler.close();
    });
}

#[test]
fn a_deadlock_is_not_certain_with_a_timer_or_a_goroutine_that_has_lost_its_processor() {
    check(4, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.processors[0].timer.store(DISTANT.0, Relaxed);
        scheduler.inject(Goroutine::Ends);
        assert_ne!(scheduler.stillness(), Stillness::Certain);
        scheduler.close();
    });
    check_with(4, Settings { max_threads: 1, ..ONE }, |scheduler| {
        scheduler.inject(Goroutine::BlocksAndSleeps);
        park();
        scheduler.idle.hand_off(scheduler, 0);
        let is_certain = scheduler.stillness() == Stillness::Certain;
        assert!(!is_certain || scheduler.is_over());
    });
}

#[test]
fn a_deadlock_is_certain_once_all_is_still() {
    check(2, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.inject(Goroutine::Ends);
        while !scheduler.idle.let_monitor_sleep() {
            loom::thread::yield_now();
        }
        assert_eq!(scheduler.stillness(), Stillness::Certain);
        scheduler.close();
    });
}
