//! Spinning, sleeping and waking, with a fixed set of Ps and no descriptor.

use super::runtime::{ONE, Runtime, Settings, TWO, check_with};
use crate::model::{check, spawn_deep};
use crate::sched::Priority;
use crate::sched::goroutine::Runnable;
use crate::sched::idle::Quiescence;
use crate::sched::policy::Arrival;
use crate::sched::policy::pick::Retake;
use crate::sched::queue::global_queue::Batch;
use crate::sched::shared::ProcessorGuard;
use crate::sched::worker::yield_now;
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::os_thread;
use crate::sys::sync::Ordering::*;
use crate::sys::time::Time;
use crate::wait::sleep_until;

/// The main thread takes a P, and has an M search and give up while it pushes.
fn check_push(push: fn(&mut ProcessorGuard, Runnable)) {
    check_with(2, TWO, move |runtime| {
        let task = runtime.stayer();
        runtime.hold(runtime.acquire().unwrap(), |mut guard| {
            runtime.wake_one();
            push(&mut guard, task);
        });
    });
}

/// The main thread hands off the only P, and queues more work before or after.
fn hand_off(runtime: &'static Runtime, then: fn(), is_work_first: bool) {
    let processor = runtime.retake_from(then);
    if is_work_first {
        runtime.go_and_stay();
    }
    runtime.idle.hand_off(&**runtime, processor);
    if !is_work_first {
        runtime.go_and_stay();
    }
}

#[test]
fn a_global_push_reaches_a_machine_that_is_falling_asleep() {
    check_with(3, ONE, |runtime| {
        let task = runtime.stayer();
        runtime.wake_one();
        runtime.enqueue(task, Arrival::Spawned);
    });
}

#[test]
fn a_push_to_a_priority_queue_or_any_other_shared_one_reaches_a_machine_that_is_falling_asleep() {
    use {Arrival::*, Priority::*};
    for (priority, arrival) in [(High, Spawned), (Low, Spawned), (Normal, Woken), (Normal, Preempted)] {
        check_with(2, ONE, move |runtime| {
            let task = runtime.runnable(priority, || runtime.start_and_stay());
            runtime.wake_one();
            runtime.enqueue(task, arrival);
        });
    }
}

#[test]
fn a_ring_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(|guard, task| guard.push_last(task));
}

#[test]
fn a_runnext_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(|guard, task| guard.make_ready(task));
}

#[test]
fn the_last_spinner_wakes_a_successor_for_a_shared_push() {
    check_with(2, Settings { expected: 2, ..TWO }, |runtime| {
        [(); 2].map(|()| runtime.stayer()).into_iter().for_each(|task| runtime.enqueue(task, Arrival::Woken));
    });
}

#[test]
fn the_last_spinner_leaves_a_successor_for_a_local_push_that_it_cannot_see() {
    check_with(2, Settings { procs: 3, expected: 2, ..ONE }, |runtime| {
        let [first, second] = [(); 2].map(|()| runtime.stayer());
        runtime.hold(runtime.acquire().unwrap(), |mut guard| {
            runtime.enqueue(first, Arrival::Spawned);
            guard.make_ready(second);
        });
    });
}

#[test]
fn a_refill_wakes_a_machine_that_looked_while_its_goroutines_were_in_neither_queue() {
    check_with(2, TWO, |runtime| {
        let both = vec![runtime.runnable(Priority::Normal, || ()), runtime.stayer()];
        runtime.hold(runtime.acquire().unwrap(), |mut guard| {
            runtime.push_global(Batch::many(both));
            // If the main thread gets the first, it leaves the second in its ring.
            guard.pick();
        });
    });
}

#[test]
fn a_timer_waiter_that_is_called_away_leaves_another_for_the_timer() {
    check_with(2, Settings { expected: 2, ..TWO }, |runtime| {
        runtime.set_timer(1, SOON);
        runtime.wake_one();
        runtime.go_and_stay();
    });
}

#[test]
fn an_earlier_timer_displaces_the_timer_waiter() {
    check_with(2, TWO, |runtime| {
        runtime.set_timer(1, DISTANT);
        runtime.go(|| {
            sleep_until(SOON);
            runtime.start_and_stay();
        });
    });
}

#[test]
fn a_timer_waiter_with_a_distant_alarm_is_woken_for_work() {
    check_with(3, Settings { max_threads: 1, ..ONE }, |runtime| {
        runtime.set_timer(0, DISTANT);
        runtime.wake_one();
        runtime.go_and_stay();
    });
}

#[test]
fn a_processor_that_is_handed_off_finds_a_machine_even_at_the_thread_limit() {
    for then in [|| (), yield_now] {
        for (max_threads, is_work_first) in [(1, false), (1, true), (2, false), (2, true)] {
            check_with(2, Settings { max_threads, ..ONE }, move |runtime| hand_off(runtime, then, is_work_first));
        }
    }
}

#[test]
fn a_processor_that_is_lent_goes_back_or_goes_on_and_its_queue_runs() {
    check_with(2, ONE, |runtime| {
        let mut processor = runtime.retake_from(|| ());
        runtime.go_and_stay();
        processor.note_retake(0, Retake::Loan);
        runtime.idle.hand_off(&**runtime, processor);
    });
}

#[test]
fn a_timer_that_is_set_without_a_processor_gets_a_timer_waiter() {
    check_with(2, ONE, |runtime| {
        let processor = runtime.retake_from(|| {
            sleep_until(SOON);
            runtime.start_and_stay();
        });
        runtime.idle.hand_off(&**runtime, processor);
    });
}

#[test]
fn a_timer_that_is_set_from_outside_gets_a_timer_waiter() {
    for (settings, other) in [(ONE, Time::NEVER), (TWO, Time::NEVER), (TWO, DISTANT)] {
        check_with(2, settings, move |runtime| {
            runtime.set_timer(settings.procs - 1, other);
            runtime.wake_one();
            runtime.set_timer(0, SOON);
            runtime.idle.notify_timer(&**runtime);
        });
    }
}

#[test]
fn a_spare_thread_does_not_end_with_a_processor_that_it_has_been_given() {
    check_with(2, ONE, |runtime| {
        clock::lift_horizon();
        hand_off(runtime, || (), false);
    });
}

#[test]
fn work_that_finds_no_thread_is_run_by_the_next_machine_to_run_dry() {
    check_with(3, Settings { max_threads: 1, ..TWO }, |runtime| {
        runtime.go(|| ());
        runtime.go(|| ());
        runtime.go_and_stay();
    });
}

#[test]
fn a_thread_that_fails_to_start_wakes_the_monitor_to_try_again() {
    check_with(3, ONE, |runtime| {
        os_thread::REFUSES_NEXT.set(true);
        spawn_deep(|| runtime.go_and_stay());
        while !runtime.idle.state().is_starved() {
            runtime.monitor.clear();
            match runtime.idle.let_monitor_sleep() {
                true => _ = runtime.monitor.park_until(Time::NEVER),
                false => loom::thread::yield_now(),
            }
        }
        runtime.wake_one();
    });
}

#[test]
fn closing_ends_every_machine_whether_it_searches_sleeps_or_has_no_processor() {
    for timer in [Time::NEVER, DISTANT] {
        check(2, move || {
            let runtime = Runtime::new(TWO);
            runtime.set_timer(1, timer);
            runtime.go(|| ());
            runtime.idle.close(&**runtime);
        });
    }
    check(3, || {
        let runtime = Runtime::new(ONE);
        drop(runtime.retake_from(|| ()));
        runtime.idle.close(&**runtime);
    });
}

#[test]
fn a_deadlock_is_not_certain_while_outsiders_and_goroutines_hand_on_to_each_other() {
    check(2, || {
        let runtime = Runtime::new(ONE);
        runtime.settle(|| runtime.wake_one());
        runtime.outsiders.store(1, Relaxed);
        let outsider = spawn_deep(|| {
            runtime.go(|| _ = runtime.outsiders.fetch_add(1, AcqRel));
            runtime.outsiders.fetch_sub(1, AcqRel);
        });
        assert_ne!(runtime.quiescence(), Quiescence::Certain);
        runtime.finish();
        outsider.join().unwrap();
    });
}

#[test]
fn a_deadlock_is_not_certain_with_a_timer_or_a_goroutine_that_has_lost_its_processor() {
    check(2, || {
        let runtime = Runtime::new(ONE);
        runtime.set_timer(0, DISTANT);
        runtime.go(|| ());
        assert_ne!(runtime.quiescence(), Quiescence::Certain);
        runtime.finish();
    });
    check_with(2, Settings { max_threads: 1, ..ONE }, |runtime| {
        let processor = runtime.retake_from(|| runtime.start_and_stay());
        runtime.idle.hand_off(&**runtime, processor);
        assert!(runtime.quiescence() != Quiescence::Certain || runtime.is_over());
    });
}

#[test]
fn a_deadlock_is_certain_once_nothing_runs() {
    check(2, || {
        let runtime = Runtime::new(ONE);
        runtime.go(|| ());
        while !runtime.idle.let_monitor_sleep() {
            loom::thread::yield_now();
        }
        assert_eq!(runtime.quiescence(), Quiescence::Certain);
        runtime.finish();
    });
}
