//! Ps and Ms that come and go: resizing, berths and the caller.

use super::machines::{Goroutine, ONE, Scheduler, Settings, TWO, check_with};
use crate::model::{check, spawn};
use crate::sched::idle::Stillness;
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::sync::Ordering::*;

const RESIZED: Settings = Settings { resizes: true, ..TWO };
const BERTHED: Settings = Settings { has_berth: true, ..ONE };
const CALLED: Settings = Settings { uses_caller: true, resizes: true, ..BERTHED };

#[test]
fn a_processor_that_is_retired_is_taken_no_more_and_its_goroutines_and_timers_run() {
    for goroutine in [Goroutine::Spawns, Goroutine::Sleeps] {
        check_with(3, RESIZED, move |scheduler| {
            let first = scheduler.idle.acquire(scheduler).unwrap();
            scheduler.inject(goroutine);
            scheduler.idle.resize(scheduler, 1);
            assert_eq!(scheduler.idle.acquire(scheduler), None);
            scheduler.idle.hand_off(scheduler, first);
        });
    }
}

#[test]
fn a_processor_that_is_brought_back_exists_once_and_takes_the_work_that_waits() {
    check_with(4, RESIZED, |scheduler| {
        let first = scheduler.idle.acquire(scheduler).unwrap();
        scheduler.idle.wake_one(scheduler);
        scheduler.idle.resize(scheduler, 1);
        scheduler.push_back(first);
        scheduler.idle.resize(scheduler, 2);
        let state = scheduler.idle.state();
        assert_eq!(state.held_processors() + state.idle_processors(), 2);
    });
}

#[test]
fn a_summons_reaches_a_machine_that_searches_reports_or_sleeps_in_any_way() {
    let ways: [fn(&Scheduler); 4] = [
        |_| (),
        |scheduler| scheduler.processors[0].timer.store(DISTANT.0, Relaxed),
        Scheduler::watch,
        |scheduler| scheduler.inject(Goroutine::Blocks),
    ];
    for prepare in ways {
        check_with(3, Settings { has_poller: true, ..BERTHED }, move |scheduler| {
            prepare(scheduler);
            scheduler.idle.wake_one(scheduler);
            scheduler.pin(Goroutine::Stays);
        });
    }
}

#[test]
fn a_machine_that_goes_to_its_berth_leaves_a_successor_for_work_timers_and_descriptors() {
    let duties: [fn(&Scheduler); 3] = [
        |scheduler| scheduler.inject(Goroutine::Stays),
        |scheduler| {
            scheduler.processors[0].timer.store(SOON.0, Relaxed);
            scheduler.idle.notify_timer(scheduler);
        },
        |scheduler| scheduler.kernel.receive(1),
    ];
    for (index, duty) in duties.into_iter().enumerate() {
        let has_poller = index == 2;
        check_with(3, Settings { has_poller, ..BERTHED }, move |scheduler| {
            if has_poller {
                scheduler.watch();
            }
            scheduler.idle.wake_one(scheduler);
            // No resident comes, so the model also ends if the M takes the duty up first and keeps its thread for that.
            assert!(scheduler.berth.move_in(scheduler));
            scheduler.idle.summon(scheduler, 0);
            duty(scheduler);
            scheduler.stay();
            scheduler.berth.move_out(scheduler);
        });
    }
}

#[test]
fn the_caller_brings_a_processor_with_it() {
    check_with(4, Settings { procs: 2, expected: 2, ..CALLED }, |scheduler| {
        scheduler.inject(Goroutine::Stays);
        scheduler.inject(Goroutine::Stays);
        scheduler.take_shift();
    });
}

#[test]
fn the_caller_is_recalled_wherever_it_is_and_leaves_its_work_to_another() {
    for is_work_early in [false, true] {
        check_with(3, Settings { procs: 2, ..CALLED }, move |scheduler| {
            let theirs = scheduler.this.upgrade().unwrap();
            spawn(move || {
                theirs.recall();
                if is_work_early {
                    theirs.inject(Goroutine::Stays);
                }
            });
            scheduler.take_shift();
            if !is_work_early {
                scheduler.inject(Goroutine::Stays);
            }
        });
    }
}

#[test]
fn the_only_processor_is_kept_for_the_caller_until_it_is_forfeit() {
    check_with(4, CALLED, |scheduler| {
        scheduler.inject(Goroutine::Recalls);
        scheduler.take_shift();
        assert_eq!(scheduler.machines.get(), 1, "a thread has been started");
        let theirs = scheduler.this.upgrade().unwrap();
        spawn(move || theirs.inject(Goroutine::Stays));
        scheduler.idle.forfeit_seat(scheduler);
    });
}

#[test]
fn a_wake_up_as_the_caller_arrives_starts_no_thread_for_the_only_processor() {
    check(4, || {
        let scheduler = Scheduler::new(CALLED);
        scheduler.inject(Goroutine::Recalls);
        let theirs = scheduler.clone();
        let monitor = spawn(move || theirs.idle.wake_one(&*theirs));
        scheduler.take_shift();
        monitor.join().unwrap();
        assert_eq!(scheduler.machines.get(), 1, "a thread has been started");
    });
}

/// Leaves the first M settled in its berth, with a resident that waits.
fn settle(scheduler: &Scheduler) {
    loom::stop_exploring();
    scheduler.idle.wake_one(scheduler);
    scheduler.pin(Goroutine::Ends);
    while scheduler.stillness() != Stillness::Certain {
        loom::thread::yield_now();
    }
    loom::explore();
}

#[test]
fn a_settled_berth_is_still_but_not_while_it_and_outsiders_hand_on_to_each_other() {
    check(4, || {
        let scheduler = Scheduler::new(BERTHED);
        settle(&scheduler);
        scheduler.outsiders.store(1, Relaxed);
        let theirs = scheduler.clone();
        let outsider = spawn(move || {
            theirs.deliver(Goroutine::StartsOutsider);
            theirs.outsiders.fetch_sub(1, AcqRel);
        });
        assert_ne!(scheduler.stillness(), Stillness::Certain);
        outsider.join().unwrap();
        loom::skip_branch();
        scheduler.close();
        scheduler.berth.move_out(&*scheduler);
    });
}
