//! The real mutex and permits, with waiters of different classes, one of which may be unable to run.

use super::message::{LEAVINGS, check_each, go_with};
use crate::goroutines::{Goroutine, after_wake, run_as};
use crate::model::{Ghost, Plain};
use crate::sched::Priority::{self, High, Low, Normal};
use crate::sync::permits::Permits;
use crate::sync::raw_mutex::RawMutex;
use crate::sys::clock;
use crate::wait::Timeout;
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mutex,
    /// A mutex whose waiters starve at their first loss, and are then handed the lock.
    StarvingMutex,
    Semaphore,
}

struct Lock {
    kind: Kind,
    mutex: RawMutex,
    permits: Permits,
    count: Plain<usize>,
    is_held: Ghost<bool>,
    /// A stalled waiter runs only once this is free.
    stall: loom::sync::Mutex<()>,
}

impl Lock {
    /// The caller holds it.
    fn held(kind: Kind) -> Rc<Self> {
        if kind == Kind::StarvingMutex {
            clock::hurry(Duration::from_millis(2));
        }
        let (count, is_held, stall) = Default::default();
        let lock = Self { kind, mutex: RawMutex::new(), permits: Permits::new(1), count, is_held, stall };
        assert!(lock.take(Timeout::NEVER));
        Rc::new(lock)
    }

    fn take(&self, limit: Timeout) -> bool {
        let is_taken = if self.kind == Kind::Semaphore { self.permits.take(1, limit) } else { self.mutex.lock(limit) };
        assert!(!(is_taken && self.is_held.replace(true)), "two hold the lock");
        is_taken
    }

    fn release(&self) {
        self.count.add_one();
        assert!(self.is_held.replace(false));
        match self.kind {
            Kind::Semaphore => self.permits.give(1),
            // SAFETY: each model releases only what it has taken.
            _ => unsafe { self.mutex.unlock() },
        }
    }

    fn user(self: &Rc<Self>, runner: usize, priority: Priority, limit: Timeout) -> Goroutine<()> {
        go_with(self, move |lock| {
            run_as(runner, priority);
            if lock.take(limit) {
                lock.release();
            }
        })
    }

    /// A user that stalls after its wake-up, having let `wakes` earlier ones through.
    fn stalling_user(self: &Rc<Self>, runner: usize, priority: Priority, wakes: usize) -> Goroutine<()> {
        let shared = self.clone();
        go_with(self, move |lock| {
            run_as(runner, priority);
            after_wake(wakes, move || drop(shared.stall.lock()));
            lock.take(Timeout::NEVER);
            lock.release();
        })
    }

    fn assert_free_once(&self) {
        assert!(self.take(Timeout::Expired), "the lock is lost");
        assert!(!self.take(Timeout::Expired));
    }
}

/// Returns once the goroutine has blocked, or has given up.
fn asleep<T>(user: Goroutine<T>) -> Goroutine<T> {
    while !user.is_asleep.get() && !user.task.has_ended() {
        loom::thread::yield_now();
    }
    user
}

#[test]
fn a_lock_that_is_offered_to_a_waiter_who_cannot_run_goes_to_one_who_can() {
    // On another worker, or at a higher priority.
    let cases = [(Kind::Mutex, 2, Normal), (Kind::Semaphore, 2, Normal), (Kind::Semaphore, 1, High)];
    check_each(2, &cases, |(kind, runner, priority)| {
        let lock = Lock::held(kind);
        let stall = lock.stall.lock();
        let (stalled, able) = (lock.stalling_user(1, Normal, 0), lock.user(runner, priority, Timeout::NEVER));
        lock.release();
        able.finish().unwrap();
        drop(stall);
        stalled.finish().unwrap();
        lock.assert_free_once();
    });
}

#[test]
fn a_mutex_that_is_handed_to_a_waiter_who_cannot_run_is_reclaimed() {
    check_each(2, &[Kind::StarvingMutex], |kind| {
        let lock = Lock::held(kind);
        let stall = lock.stall.lock();
        let stalled = lock.stalling_user(1, Low, 1);
        // The main thread has a thread to itself, and is the one who can run.
        for _ in 0..2 {
            lock.release();
            lock.take(Timeout::NEVER);
        }
        lock.release();
        drop(stall);
        stalled.finish().unwrap();
        lock.assert_free_once();
    });
}

#[test]
fn a_group_that_has_stalled_is_served_once_it_runs_again() {
    check_each(1, &[Kind::Mutex, Kind::Semaphore], |kind| {
        let lock = Lock::held(kind);
        let stall = lock.stall.lock();
        let stalled = asleep(lock.stalling_user(1, Normal, 0));
        let [behind, able] = [1, 2].map(|runner| asleep(lock.user(runner, Normal, Timeout::NEVER)));
        lock.release();
        able.finish().unwrap();
        drop(stall);
        assert_eq!([stalled.finish(), behind.finish()], [Some(()); 2]);
        lock.assert_free_once();
    });
}

#[test]
fn a_watcher_who_leaves_passes_the_watch_on() {
    check_each(1, &LEAVINGS, |leaving| {
        let lock = Lock::held(Kind::Semaphore);
        let stall = lock.stall.lock();
        let stalled = asleep(lock.stalling_user(1, Normal, 0));
        let [leaver, able] = [leaving.limit(), Timeout::NEVER].map(|limit| asleep(lock.user(2, Normal, limit)));
        lock.release();
        leaving.urge_now(&leaver);
        leaver.finish();
        able.finish().unwrap();
        drop(stall);
        stalled.finish().unwrap();
        lock.assert_free_once();
    });
}

#[test]
fn the_waiter_of_higher_priority_is_served_first() {
    check_each(2, &[Kind::Mutex, Kind::Semaphore], |kind| {
        let lock = Lock::held(kind);
        let [low, high] = [Low, High].map(|priority| {
            let user = go_with(&lock, move |lock| {
                run_as(1, priority);
                lock.take(Timeout::NEVER);
                let place = lock.count.get();
                lock.release();
                place
            });
            asleep(user)
        });
        lock.release();
        assert_eq!([high.finish(), low.finish()], [Some(1), Some(2)]);
    });
}
