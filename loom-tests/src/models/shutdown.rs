//! A scheduler's end against spawns, the counters that tell when it has finished, and the monitor that takes it apart.

use super::runtime::{ONE, Runtime, TWO};
use crate::model::{self, Ghost, check, spawn_deep};
use crate::sched::goroutine::Runnable;
use crate::sched::idle::Quiescence;
use crate::sched::shared::OwnedProcessor;
use crate::sched::worker::run_loop;
use crate::sched::{Placement, Priority, SpawnError, monitor};
use crate::sys::clock;
use crate::sys::parker::Parker;
use crate::sys::time::Time;
use crate::wait::sleep_until;
use std::time::Duration;

#[test]
fn a_spawn_from_outside_is_either_refused_or_keeps_a_closed_scheduler_from_finishing() {
    check(3, || {
        let (runtime, is_accepted) = (Runtime::new(ONE), model::keep(Ghost::default()));
        // With the only P taken, a goroutine that is accepted stays queued.
        let _held = runtime.acquire();
        let spawner = spawn_deep(|| {
            let handle = runtime.spawn_with(Placement::Queued, Priority::Normal, || ());
            is_accepted.set(!handle.has_ended());
        });
        runtime.close();
        let is_finished = runtime.is_finished();
        spawner.join().unwrap();
        assert!(!(is_finished && is_accepted.get()), "a finished scheduler has taken a goroutine");
        assert_eq!(runtime.is_finished(), !is_accepted.get());
    });
}

#[test]
fn a_goroutine_that_is_spawned_as_all_are_killed_is_killed_or_never_starts() {
    check(2, || {
        let (runtime, is_running) = (Runtime::new(ONE), Parker::default());
        let theirs = is_running.clone();
        loom::stop_exploring();
        runtime.go(move || {
            theirs.unpark();
            runtime.go(|| sleep_until(Time::NEVER));
        });
        loom::explore();
        is_running.park_until(Time::NEVER);
        runtime.kill_all(|_| ());
        while runtime.quiescence() != Quiescence::Certain {
            loom::thread::yield_now();
        }
        assert!(runtime.is_finished(), "a goroutine has outlived the killing");
        runtime.finish();
    });
}

#[test]
fn the_counters_never_show_too_few_goroutines_while_one_hands_on_to_another() {
    check(2, || {
        let runtime = Runtime::new(TWO);
        // The parent is counted as spawned from outside, the child on a P, and the ends there or on the other.
        runtime.go(|| runtime.go_and_stay());
        let count = runtime.goroutines();
        assert!(count > 0 || runtime.is_over(), "the runtime seems to have finished");
        runtime.stay();
    });
}

/// The real monitor, whose every round takes long enough for it to sleep after it.
fn with_real_monitor() -> &'static Runtime {
    let runtime = Runtime::with_monitor(ONE, |runtime| runtime.monitor.waker());
    clock::lift_horizon();
    clock::hurry(Duration::from_millis(6));
    clock::let_sleeps_yield();
    runtime
}

fn join_monitor(runtime: &Runtime) {
    let monitor = runtime.monitor_thread.lock().take();
    monitor.unwrap().join().unwrap();
}

/// The main thread is an M, which runs the last goroutine and then works until the monitor dismisses it.
fn run_last(runtime: &Runtime, processor: OwnedProcessor, last: Runnable) {
    runtime.hold(processor, |guard| {
        let worker = guard.worker();
        runtime.idle.join();
        drop(guard);
        run_loop::run(worker, None, Some(last));
    });
    join_monitor(runtime);
}

#[test]
fn the_monitor_does_not_sleep_through_the_end_of_the_last_goroutine() {
    check(2, || {
        let runtime = with_real_monitor();
        let processor = runtime.acquire().unwrap();
        let last = runtime.runnable(Priority::Normal, || ());
        runtime.close();
        monitor::start(runtime, runtime.monitor.clone()).unwrap();
        run_last(runtime, processor, last);
    });
}

#[test]
fn the_monitor_does_not_sleep_through_a_close_or_a_refusal() {
    check(2, || {
        let runtime = with_real_monitor();
        let last = runtime.runnable(Priority::Normal, || ());
        monitor::start(runtime, runtime.monitor.clone()).unwrap();
        spawn_deep(|| runtime.refuse(last, SpawnError::Killed));
        runtime.close();
        join_monitor(runtime);
    });
}

#[test]
fn the_monitor_does_not_sleep_through_a_request_for_a_thread() {
    check(2, || {
        let runtime = with_real_monitor();
        monitor::start(runtime, runtime.monitor.clone()).unwrap();
        runtime.pin(|| runtime.start_and_stay());
        runtime.stay();
        runtime.close();
        join_monitor(runtime);
    });
}

#[test]
fn the_monitor_does_not_sleep_through_the_end_of_a_goroutine_that_starts_while_it_sleeps() {
    check(2, || {
        let runtime = with_real_monitor();
        let last = runtime.runnable(Priority::Normal, || ());
        runtime.close();
        monitor::start(runtime, runtime.monitor.clone()).unwrap();
        run_last(runtime, runtime.acquire().unwrap(), last);
    });
}
