//! One shard of the real futex table, beside a kernel in which threads wait.

use super::message::go_with;
use crate::model::check;
use crate::sys::clock::SOON;
use crate::sys::sync::{AtomicU32, Mutex, Ordering::*};
use crate::sys::time::Time;
use crate::wait::futex::{Shard, Sweep, Waited};
use loom::sync::Condvar;
use std::rc::Rc;

struct Futex {
    word: AtomicU32,
    shard: Shard,
    /// How many threads are asleep in the kernel, and how many of them have been woken.
    sleepers: Mutex<(usize, usize)>,
    woken: Condvar,
}

impl Futex {
    fn new() -> Rc<Self> {
        Rc::new(Self {
            word: AtomicU32::new(0),
            shard: Shard::new(),
            sleepers: Mutex::default(),
            woken: Condvar::new(),
        })
    }

    fn wait(&self, deadline: Time) -> Waited {
        self.shard.wait(&self.word, 0, deadline)
    }

    fn wait_in_kernel(&self) {
        let mut sleepers = self.sleepers.lock();
        if self.word.load(Relaxed) == 0 {
            sleepers.0 += 1;
            while sleepers.1 == 0 {
                sleepers = self.woken.wait(sleepers).unwrap();
            }
            *sleepers = (sleepers.0 - 1, sleepers.1 - 1);
        }
    }

    fn wake_in_kernel(&self, most: usize) -> usize {
        let mut sleepers = self.sleepers.lock();
        let count = most.min(sleepers.0 - sleepers.1);
        sleepers.1 += count;
        self.woken.notify_all();
        count
    }

    fn change_and_wake(&self, most: usize) -> usize {
        self.word.store(1, Relaxed);
        self.wake(most)
    }

    fn wake(&self, most: usize) -> usize {
        self.shard.wake(&self.word, most, || true, |most| self.wake_in_kernel(most))
    }

    fn await_waiter(&self) {
        while !self.shard.has_goroutines() {
            loom::thread::yield_now();
        }
    }
}

#[test]
fn a_futex_waiter_sees_the_change_or_is_woken() {
    check(4, || {
        let futex = Futex::new();
        let waiters = [(); 2].map(|()| go_with(&futex, |futex| futex.wait(Time::NEVER)));
        let count = futex.change_and_wake(2);
        let woken = waiters.map(|waiter| waiter.finish().unwrap()).iter().filter(|&how| *how == Waited::Woken).count();
        assert_eq!(woken, count);
        assert!(!futex.shard.has_goroutines());
    });
}

/// The goroutine cannot run before the thread has, so it cannot pass a wake-up on.
#[test]
fn a_futex_wake_up_goes_to_a_waiting_thread_before_a_goroutine() {
    check(3, || {
        let futex = Futex::new();
        let goroutine = go_with(&futex, |futex| futex.wait(Time::NEVER));
        let thread = go_with(&futex, |futex| futex.shard.wait_as_thread(|| futex.wait_in_kernel()));
        futex.change_and_wake(1);
        thread.finish().unwrap();
        futex.wake(1);
        goroutine.finish().unwrap();
    });
}

#[test]
fn a_futex_wake_up_that_is_left_over_reaches_a_thread_that_was_not_counted() {
    check(3, || {
        let futex = Futex::new();
        let goroutine = go_with(&futex, |futex| futex.wait(Time::NEVER));
        let thread = go_with(&futex, Futex::wait_in_kernel);
        futex.change_and_wake(2);
        thread.finish().unwrap();
        goroutine.finish().unwrap();
    });
}

#[test]
fn a_futex_wake_up_passes_over_a_waiter_that_times_out() {
    check(3, || {
        let futex = Futex::new();
        let hasty = go_with(&futex, |futex| futex.wait(SOON));
        let patient = go_with(&futex, |futex| futex.wait(Time::NEVER));
        futex.change_and_wake(1);
        if hasty.finish().unwrap() == Waited::Woken {
            futex.wake(1);
        }
        patient.finish().unwrap();
        assert!(!futex.shard.has_goroutines());
    });
}

#[test]
fn a_sweep_makes_up_for_a_wake_up_that_went_only_to_the_kernel() {
    check(4, || {
        let futex = Futex::new();
        let waiter = go_with(&futex, |futex| futex.wait(Time::NEVER));
        futex.await_waiter();
        assert!(!futex.shard.sweep(Sweep::QuietLines), "the word is unchanged");
        futex.word.store(1, Relaxed);
        assert!(futex.shard.sweep(Sweep::QuietLines));
        assert_eq!(waiter.finish(), Some(Waited::Woken));
    });
}

#[test]
fn a_sweep_leaves_the_waiters_of_a_condition_variable_that_others_were_woken_from() {
    check(3, || {
        let futex = Futex::new();
        let waiter = go_with(&futex, |futex| futex.wait(Time::NEVER));
        futex.await_waiter();
        // The sweep waits for the lock, and so until the waiter is in its line.
        futex.shard.sweep(Sweep::AllLines);
        futex.word.store(1, Relaxed);
        futex.shard.wait_as_thread(|| futex.shard.wake(&futex.word, 1, || true, |most| most));
        assert!(!futex.shard.sweep(Sweep::AllLines));
        futex.word.store(2, Relaxed);
        assert!(futex.shard.sweep(Sweep::AllLines));
        waiter.finish().unwrap();
    });
}
