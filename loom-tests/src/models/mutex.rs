//! The real mutex and condition variable. One unlock for which nobody waited is a quiet streak here.

use super::message::{LEAVINGS, check_each, go_with};
use crate::goroutines::catch_kill;
use crate::model::{Ghost, Plain, check};
use crate::sched::NoKillGuard;
use crate::sync::condvar::Condvar;
use crate::sync::mutex::{Mutex, MutexGuard};
use crate::sync::raw_mutex::RawMutex;
use crate::sys::clock;
use crate::wait::Timeout;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How the first unlock in a model is ordered.
#[derive(Clone, Copy, PartialEq)]
enum Unlock {
    Fenced,
    Light,
}

struct Counter {
    mutex: Mutex<()>,
    changed: Condvar,
    count: Plain<usize>,
    is_held: Ghost<bool>,
}

impl Counter {
    /// The caller holds its lock.
    fn locked(unlock: Unlock) -> Rc<Self> {
        let mutex = Mutex { raw: RawMutex::new(), value: () };
        let counter = Self { mutex, changed: Condvar::new(), count: Plain::default(), is_held: Ghost::default() };
        if unlock == Unlock::Light {
            counter.lock(Timeout::NEVER);
            counter.unlock();
        }
        counter.lock(Timeout::NEVER);
        Rc::new(counter)
    }

    fn lock(&self, limit: Timeout) -> bool {
        let is_locked = self.mutex.raw.lock(limit);
        assert!(!(is_locked && self.is_held.replace(true)), "two hold the lock");
        is_locked
    }

    fn unlock(&self) {
        self.count.get();
        assert!(self.is_held.replace(false));
        // SAFETY: someone holds it, and each model unlocks only what it has locked.
        unsafe { self.mutex.raw.unlock() }
    }

    fn add_within(&self, limit: Timeout) -> bool {
        self.lock(limit).then(|| (self.count.add_one(), self.unlock())).is_some()
    }

    fn add(&self) {
        assert!(self.add_within(Timeout::NEVER));
    }

    fn total(&self) -> usize {
        assert!(self.lock(Timeout::Expired), "the lock is lost");
        self.count.get()
    }

    /// Returns whether it was notified.
    fn wait_until(&self, deadline: Instant) -> bool {
        self.is_held.set(false);
        let mut guard = MutexGuard { lock: &self.mutex, value: &mut () };
        let result = catch_kill(|| self.changed.wait_until(&mut guard, deadline));
        assert!(self.mutex.raw.is_locked() && !self.is_held.replace(true), "a wait ends without the lock");
        result.is_some_and(|result| !result.timed_out())
    }

    /// Waits for the count to be other than zero, and returns whether it is.
    fn await_count(&self, deadline: Instant) -> bool {
        // A kill is to find it on the condition variable.
        let no_kill = NoKillGuard::new();
        self.lock(Timeout::NEVER);
        drop(no_kill);
        let is_counted = self.count.get() > 0 || self.wait_until(deadline);
        self.unlock();
        is_counted
    }
}

const UNLOCKS: [Unlock; 2] = [Unlock::Fenced, Unlock::Light];

fn never() -> Instant {
    clock::to_instant(clock::DISTANT)
}

fn starve_at_the_first_loss() {
    clock::hurry(Duration::from_millis(2));
}

#[test]
fn a_waiter_gets_the_mutex_across_the_switch_between_fenced_and_light_unlocks() {
    check_each(3, &UNLOCKS, |unlock| {
        let counter = Counter::locked(unlock);
        let other = go_with(&counter, Counter::add);
        counter.unlock();
        counter.add();
        counter.add();
        other.finish().unwrap();
        assert_eq!(counter.total(), 3);
    });
}

#[test]
fn a_woken_waiter_answers_for_those_behind_it() {
    check_each(2, &UNLOCKS, |unlock| {
        let counter = Counter::locked(unlock);
        let others = [(); 2].map(|()| go_with(&counter, Counter::add));
        counter.unlock();
        assert_eq!(others.map(|other| other.finish()), [Some(()); 2]);
        assert_eq!(counter.total(), 2);
    });
}

#[test]
fn the_mutex_passes_over_a_waiter_who_leaves() {
    check_each(2, &LEAVINGS, |leaving| {
        let counter = Counter::locked(Unlock::Light);
        let first = go_with(&counter, move |counter| counter.add_within(leaving.limit()));
        let second = go_with(&counter, Counter::add);
        counter.unlock();
        leaving.urge_now(&first);
        let has_added = first.finish() == Some(true);
        second.finish().unwrap();
        assert_eq!(counter.total(), 1 + usize::from(has_added));
    });
}

#[test]
fn a_starving_waiter_is_handed_the_mutex_and_the_next_is_not_forgotten() {
    check(2, || {
        starve_at_the_first_loss();
        let counter = Counter::locked(Unlock::Fenced);
        let others = [(); 2].map(|()| go_with(&counter, Counter::add));
        counter.unlock();
        counter.add();
        assert_eq!(others.map(|other| other.finish()), [Some(()); 2]);
        assert_eq!(counter.total(), 3);
    });
}

#[test]
fn a_hand_over_to_a_waiter_who_leaves_does_not_lose_the_mutex() {
    check_each(3, &LEAVINGS, |leaving| {
        starve_at_the_first_loss();
        let counter = Counter::locked(Unlock::Fenced);
        let waiter = go_with(&counter, move |counter| counter.add_within(leaving.limit()));
        counter.unlock();
        counter.lock(Timeout::NEVER);
        leaving.urge_now(&waiter);
        counter.unlock();
        let has_added = waiter.finish() == Some(true);
        assert_eq!(counter.total(), usize::from(has_added));
    });
}

#[test]
fn a_notification_reaches_all_who_have_released_the_mutex_to_wait() {
    check(2, || {
        let counter = Counter::locked(Unlock::Fenced);
        counter.unlock();
        let waiters = [(); 2].map(|()| go_with(&counter, |counter| counter.await_count(never())));
        counter.add();
        counter.changed.notify_all();
        assert_eq!(waiters.map(|waiter| waiter.finish()), [Some(true); 2]);
    });
}

#[test]
fn a_waiter_who_leaves_a_condition_variable_takes_no_notification_and_has_the_mutex() {
    check_each(2, &LEAVINGS, |leaving| {
        let counter = Counter::locked(Unlock::Fenced);
        // The lock goes with it.
        let waiter = go_with(&counter, move |counter| (counter.wait_until(leaving.deadline()), counter.unlock()).0);
        counter.lock(Timeout::NEVER);
        leaving.urge(&waiter);
        let has_notified = counter.changed.notify_one();
        counter.unlock();
        assert_eq!(waiter.finish(), Some(has_notified));
    });
}
