//! The real `Slicing` and `Waiter`. Whoever wins a rest runs the task at once, so no queue adds any ordering.

use crate::model::{Ghost, Plain, check, spawn};
use crate::sched::Outcome;
use crate::sched::slicing::{Slicing, Turn};
use crate::sched::waiter::Waiter;
use crate::sys::sync::{AtomicUsize, Ordering::Relaxed};
use std::rc::Rc;

#[derive(Default)]
struct Task {
    waiter: Waiter,
    slicing: Slicing,
    /// Each wake adds one first, and each slice notes how many it has seen.
    posted: AtomicUsize,
    seen: Plain<usize>,
    slices: Ghost<usize>,
    waits_in_slices: Ghost<bool>,
    ends: Ghost<usize>,
    /// The tally's rests, less its rousings.
    resting: Ghost<isize>,
}

impl Task {
    fn new() -> Rc<Self> {
        let task = Rc::<Self>::default();
        assert!(task.lay_to_rest());
        task
    }

    fn lay_to_rest(&self) -> bool {
        let rests = self.slicing.rest(&self.waiter);
        self.resting.update(|resting| resting + isize::from(rests));
        rests
    }

    /// For the holder of its `Runnable`.
    fn run(&self) {
        loop {
            if self.waiter.is_killed() {
                let was_resting = self.slicing.refuse(&self.waiter);
                self.resting.update(|resting| resting - isize::from(was_resting));
                break;
            }
            match self.slicing.begin(&self.waiter) {
                Turn::Slice => self.slice(),
                Turn::Rest => {}
                Turn::End => break,
            }
            if self.lay_to_rest() {
                return;
            }
        }
        self.seen.get();
        self.ends.update(|ends| ends + 1);
    }

    fn slice(&self) {
        self.slices.update(|slices| slices + 1);
        self.seen.replace(self.posted.load(Relaxed));
        if self.waits_in_slices.get() {
            self.waiter.arm(true, false);
            assert!(self.waiter.claim(Outcome::WITHDRAWN), "a wait inside a slice has been ended");
        }
    }

    fn rouse(&self, is_abandoned: bool) {
        if self.waiter.wake(is_abandoned) {
            self.resting.update(|resting| resting - 1);
            self.run();
        }
    }

    fn wake(&self) {
        self.posted.fetch_add(1, Relaxed);
        self.rouse(false);
    }

    fn kill(&self) {
        if self.waiter.kill() {
            self.run();
        }
    }

    fn race(self: &Rc<Self>, theirs: fn(&Self), own: fn(&Self)) {
        let task = self.clone();
        let other = spawn(move || theirs(&task));
        own(self);
        other.join().unwrap();
    }

    fn assert_rests_after(&self, wakes: usize) {
        assert_eq!((self.seen.get(), self.ends.get(), self.resting.get()), (wakes, 0, 1));
        assert!(self.slices.get() <= wakes && self.waiter.is_armed_for_wake());
    }
}

#[test]
fn each_wake_is_followed_by_a_slice_that_sees_it_and_slices_never_overlap() {
    check(4, || {
        let task = Task::new();
        task.race(Task::wake, |task| (0..2).for_each(|_| task.wake()));
        task.assert_rests_after(3);
    });
}

#[test]
fn neither_a_wake_nor_a_late_rest_ends_a_wait_inside_a_slice() {
    check(4, || {
        let task = Task::new();
        task.waits_in_slices.set(true);
        task.race(Task::wake, Task::wake);
        task.assert_rests_after(2);
    });
}

#[test]
fn a_kill_ends_a_task_once_whether_it_rests_runs_or_is_being_woken() {
    check(4, || {
        let task = Task::new();
        task.race(Task::kill, Task::wake);
        assert_eq!((task.ends.get(), task.resting.get()), (1, 0));
    });
}

#[test]
fn an_abandoned_task_answers_its_last_wake_and_ends() {
    check(4, || {
        let task = Task::new();
        // The first wake's handle is gone before its slice runs, as when that is on another thread.
        task.posted.fetch_add(1, Relaxed);
        assert!(task.waiter.wake(false));
        task.resting.set(0);
        task.race(Task::run, |task| {
            task.wake();
            task.wake();
            task.rouse(true);
        });
        assert_eq!((task.seen.get(), task.ends.get(), task.resting.get()), (3, 1, 0));
    });
}
