//! Ps and Ms that come and go: resizing, pinned goroutines and the caller.

use super::runtime::{ONE, Runtime, Settings, TWO, check_with};
use crate::goroutines::me;
use crate::model::{self, Ghost, check, spawn_deep};
use crate::sched::idle::Quiescence;
use crate::sched::worker::lock_thread;
use crate::sched::{Placement, Priority, Task, TaskRef};
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::os_thread;
use crate::sys::sync::Ordering::*;
use crate::sys::time::Time;
use crate::wait::{park_until, sleep_until};

const CALLED: Settings = Settings { uses_caller: true, ..ONE };

#[test]
fn a_processor_that_is_retired_is_taken_no_more_and_its_goroutines_and_timers_run() {
    let spawns = |runtime: &'static Runtime| runtime.go_and_stay();
    let sleeps = |runtime: &'static Runtime| {
        sleep_until(SOON);
        runtime.start_and_stay();
    };
    for goroutine in [spawns, sleeps] {
        check_with(2, TWO, move |runtime| {
            let first = runtime.acquire().unwrap();
            runtime.go(move || goroutine(runtime));
            runtime.set_procs(1);
            assert!(runtime.acquire().is_none());
            runtime.idle.hand_off(&**runtime, first);
        });
    }
}

#[test]
fn a_processor_that_is_brought_back_exists_once_and_takes_the_work_that_waits() {
    check_with(2, TWO, |runtime| {
        let task = runtime.stayer();
        runtime.hold(runtime.acquire().unwrap(), |mut guard| {
            runtime.wake_one();
            runtime.set_procs(1);
            guard.push_last(task);
            runtime.set_procs(2);
        });
        let state = runtime.idle.state();
        assert_eq!(state.held_processors() + state.idle_processors(), 2);
    });
}

#[test]
fn a_pinned_goroutine_reaches_a_machine_that_searches_or_sleeps_in_any_way() {
    let ways: [fn(&'static Runtime); 4] = [
        |runtime| runtime.wake_one(),
        |runtime| (runtime.set_timer(0, DISTANT), runtime.wake_one()).1,
        |runtime| (runtime.watch(), runtime.wake_one()).1,
        |runtime| drop(runtime.retake_from(|| ())),
    ];
    for prepare in ways {
        check_with(2, ONE, move |runtime| {
            prepare(runtime);
            runtime.pin(|| runtime.start_and_stay());
        });
    }
}

#[test]
fn a_machine_that_turns_to_its_pinned_queue_leaves_a_successor_for_work_timers_and_descriptors() {
    let duties: [fn(&'static Runtime); 3] = [
        |runtime| runtime.go_and_stay(),
        |runtime| {
            runtime.set_timer(0, SOON);
            runtime.idle.notify_timer(&**runtime);
        },
        |runtime| runtime.kernel().receive(1),
    ];
    for (index, duty) in duties.into_iter().enumerate() {
        check_with(2, ONE, move |runtime| {
            if index == 2 {
                runtime.watch();
            }
            runtime.wake_one();
            // No goroutine comes, so the model also ends if the M takes the duty up first and keeps its thread for that.
            let _reservation = runtime.reserve(0).unwrap();
            duty(runtime);
            runtime.stay();
        });
    }
}

#[test]
fn a_goroutine_that_is_pinned_while_its_machines_thread_ends_gets_a_thread() {
    check_with(2, ONE, |runtime| {
        // A thread that is left locked is not used again.
        runtime.go(|| _ = lock_thread());
        runtime.pin(|| runtime.start_and_stay());
    });
}

/// The main thread is worker 0 until this goroutine has ended.
fn work_for(runtime: &Runtime, main: &Task) {
    // SAFETY: nobody else joins the goroutine.
    runtime.with_caller_guard(|caller| unsafe { caller.unwrap().work_for(main) });
}

fn spawn(runtime: &Runtime, f: impl FnOnce() + Send + 'static) -> &'static Task {
    // SAFETY: the arena keeps the task's memory.
    unsafe { TaskRef::into_raw(runtime.spawn_with(Placement::Queued, Priority::Normal, f)).as_ref() }
}

#[test]
fn the_caller_brings_a_processor_with_it() {
    check_with(2, Settings { procs: 2, expected: 2, ..CALLED }, |runtime| {
        runtime.go_and_stay();
        runtime.go_and_stay();
        runtime.with_caller_guard(|caller| caller.unwrap().work_until(Time::NEVER));
    });
}

#[test]
fn the_caller_is_stopped_wherever_it_is_and_leaves_its_work_to_another() {
    for is_work_early in [false, true] {
        check_with(2, Settings { procs: 2, ..CALLED }, move |runtime| {
            // The goroutine never runs. Another thread ends it, which stops the caller.
            let main = runtime.runnable(Priority::Normal, || ());
            // SAFETY: the arena keeps the task's memory.
            let task = unsafe { main.as_ptr().as_ref() };
            spawn_deep(move || {
                runtime.refuse(main, crate::sched::SpawnError::Killed);
                if is_work_early {
                    runtime.go_and_stay();
                }
            });
            work_for(runtime, task);
            if !is_work_early {
                runtime.go_and_stay();
            }
        });
    }
}

#[test]
fn the_only_processor_is_kept_for_the_caller_until_its_reservation_lapses() {
    check_with(3, CALLED, |runtime| {
        work_for(runtime, spawn(runtime, || ()));
        assert_eq!(os_thread::STARTED.get(), 0, "a thread has been started");
        spawn_deep(|| runtime.go_and_stay());
        runtime.idle.let_reservation_lapse(&**runtime);
    });
}

#[test]
fn a_wake_up_as_the_caller_arrives_starts_no_thread_for_the_only_processor() {
    check(3, || {
        let runtime = Runtime::new(CALLED);
        let main = spawn(runtime, || ());
        let monitor = spawn_deep(|| runtime.wake_one());
        work_for(runtime, main);
        monitor.join().unwrap();
        assert_eq!(os_thread::STARTED.get(), 0, "a thread has been started");
    });
}

#[test]
fn an_idle_pinned_thread_is_quiet_but_not_while_it_and_outsiders_hand_on_to_each_other() {
    check(2, || {
        let (runtime, pinned) = (Runtime::new(ONE), model::keep(Ghost::<Option<&Task>>::default()));
        runtime.settle(|| {
            runtime.wake_one();
            runtime.pin(|| {
                pinned.set(Some(me()));
                park_until(Time::NEVER);
                runtime.outsiders.fetch_add(1, AcqRel);
                park_until(Time::NEVER);
            });
        });
        runtime.outsiders.store(1, Relaxed);
        let outsider = spawn_deep(|| {
            pinned.get().unwrap().unpark();
            runtime.outsiders.fetch_sub(1, AcqRel);
        });
        assert_ne!(runtime.quiescence(), Quiescence::Certain);
        runtime.finish();
        outsider.join().unwrap();
        pinned.get().unwrap().kill();
    });
}
