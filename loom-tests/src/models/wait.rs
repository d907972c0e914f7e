//! The real `wait`, over real tasks.

use super::runtime::options;
use crate::goroutines::{Start, catch_kill, driven, fire_timers, go};
use crate::model::{self, Ghost, Plain, check, spawn};
use crate::sched::{NoKillGuard, current};
use crate::sched::{Outcome, Task};
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::parker::Parker;
use crate::sys::spin_lock::SpinLock;
use crate::sys::time::Time;
use crate::wait::{Wait, park_until, sleep_until};
use std::sync::Arc;

/// The least that a source of events can be: it holds one waiter, and hands it a message.
#[derive(Default)]
struct Source {
    waiter: SpinLock<Option<&'static Task>>,
    message: Plain<bool>,
}

impl Source {
    /// Returns whether it ended a wait.
    fn fire(&self) -> bool {
        let wakeup = self.waiter.lock().take().and_then(|waiter| waiter.try_wake(Outcome::WOKEN));
        let Some(wakeup) = wakeup else { return false };
        self.message.replace(true);
        wakeup.ready();
        true
    }

    fn wait(&self, end: impl FnOnce(Wait) -> Outcome) -> Outcome {
        let me = current::me();
        let wait = Wait::begin(&me);
        *self.waiter.lock() = Some(crate::goroutines::me());
        let outcome = end(wait);
        *self.waiter.lock() = None;
        assert_eq!(self.message.get(), outcome == Outcome::WOKEN);
        outcome
    }
}

fn sleep_is_not_cut_short() {
    assert_eq!(Wait::begin(&current::me()).block(Time(2 * SOON.0)), Outcome::TIMED_OUT);
}

#[test]
fn an_unpark_is_never_lost_and_passes_on_what_came_before_it() {
    check(4, || {
        let message = Arc::new(Plain::default());
        let theirs = message.clone();
        let parker = go(move || park_until(Time::NEVER) && theirs.get());
        message.replace(true);
        parker.task.unpark();
        assert_eq!(parker.finish(), Some(true));
    });
}

#[test]
fn an_unpark_that_races_a_timeout_ends_one_park_and_no_sleep() {
    check(4, || {
        let me = crate::goroutines::me();
        let unparker = spawn(move || me.unpark());
        let is_early = park_until(SOON);
        sleep_is_not_cut_short();
        unparker.join().unwrap();
        assert_ne!(park_until(SOON), is_early);
    });
}

#[test]
fn a_late_unpark_does_not_end_a_later_park() {
    check(4, || {
        let me = crate::goroutines::me();
        spawn(move || me.unpark());
        assert!(park_until(DISTANT));
        assert!(!park_until(SOON));
    });
}

#[test]
fn an_event_and_a_threads_timeout_end_one_wait_and_leave_the_next_alone() {
    check(4, || {
        let source = Arc::new(Source::default());
        let theirs = source.clone();
        let event = spawn(move || theirs.fire());
        let outcome = source.wait(|wait| wait.block(SOON));
        sleep_is_not_cut_short();
        assert_eq!(event.join().unwrap(), outcome == Outcome::WOKEN);
    });
}

#[test]
fn an_event_and_a_goroutines_timer_end_one_wait_and_leave_the_next_alone() {
    check(2, || {
        let scheduler = driven(Start::OnNewThread);
        let (source, outcome, is_done) = model::keep((Source::default(), Ghost::default(), Parker::default()));
        let waiter = || {
            outcome.set(Some(source.wait(|wait| wait.block(SOON))));
            assert_eq!(Wait::begin(&current::me()).withdraw(), Outcome::WITHDRAWN);
            is_done.unpark();
        };
        // SAFETY: the body is for this closure, which borrows only what lasts for the whole run.
        unsafe { scheduler.spawn(options(&waiter), waiter) }.ok().unwrap().into_raw();
        spawn(move || {
            while outcome.get().is_none() {
                fire_timers(SOON);
                loom::thread::yield_now();
            }
        });
        let has_fired = source.fire();
        is_done.park_until(Time::NEVER);
        assert_eq!(outcome.get(), Some(if has_fired { Outcome::WOKEN } else { Outcome::TIMED_OUT }));
    });
}

#[test]
fn a_waiter_that_withdraws_too_late_takes_the_wake_up() {
    check(4, || {
        let source = Arc::new(Source::default());
        let theirs = source.clone();
        let event = spawn(move || theirs.fire());
        let outcome = source.wait(|wait| wait.withdraw());
        sleep_is_not_cut_short();
        assert_eq!(outcome, if event.join().unwrap() { Outcome::WOKEN } else { Outcome::WITHDRAWN });
    });
}

#[test]
fn a_kill_is_never_lost_and_passes_on_what_came_before_it() {
    check(4, || {
        let message = Arc::new(Plain::default());
        let theirs = message.clone();
        let victim = go(move || catch_kill(|| sleep_until(DISTANT)).is_none() && theirs.get());
        message.replace(true);
        victim.task.kill();
        assert_eq!(victim.finish(), Some(true));
    });
}

#[test]
fn one_heavy_barrier_serves_the_kills_of_many() {
    check(3, || {
        let victims = [(); 2].map(|()| go(|| sleep_until(Time::NEVER)));
        Task::wake_each_for_kill(&victims.each_ref().map(|victim| victim.task)).for_each(|wakeup| wakeup.ready());
        assert_eq!(victims.map(|victim| victim.finish()), [None, None]);
    });
}

#[test]
fn a_kill_that_loses_to_an_unpark_ends_the_next_wait() {
    check(3, || {
        let victim = go(|| while park_until(Time::NEVER) {});
        let task = victim.task;
        spawn(move || task.unpark());
        victim.task.kill();
        assert_eq!(victim.finish(), None);
    });
}

#[test]
fn a_kill_waits_until_it_is_no_longer_put_off() {
    check(4, || {
        let victim = go(|| {
            let no_kill = NoKillGuard::new();
            assert_eq!(Wait::begin(&current::me()).block(SOON), Outcome::TIMED_OUT);
            drop(no_kill);
            sleep_until(Time::NEVER);
        });
        victim.task.kill();
        assert_eq!(victim.finish(), None);
    });
}
