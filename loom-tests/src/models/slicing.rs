//! A real sliced task. Whoever ends its rest runs it at once, so no queue adds any ordering.

use crate::goroutines::new_task;
use crate::model::{Ghost, Plain, check, spawn};
use crate::sched::{self, EndedBy, Outcome, Turn, Wakeup};
use crate::sys::sync::{AtomicUsize, Ordering::Relaxed};
use std::rc::Rc;

struct Task {
    real: &'static sched::Task,
    /// Each wake adds one first, and each slice notes how many it has seen.
    posted: AtomicUsize,
    seen: Plain<usize>,
    slices: Ghost<usize>,
    waits_in_slices: Ghost<bool>,
    ends: Ghost<usize>,
    /// How often it has begun to rest, less how often it has stopped.
    resting: Ghost<isize>,
}

impl Task {
    fn new() -> Rc<Self> {
        let (posted, seen, slices, waits_in_slices, ends, resting) = Default::default();
        let task = Rc::new(Self { real: new_task(), posted, seen, slices, waits_in_slices, ends, resting });
        assert!(task.rest());
        task
    }

    fn rest(&self) -> bool {
        // SAFETY: the caller is the one that runs the task, and the arena keeps its memory.
        let rests = unsafe { self.real.rest() };
        self.resting.update(|resting| resting + isize::from(rests));
        rests
    }

    /// For the holder of its `Runnable`.
    fn run(&self) {
        loop {
            if self.real.wait_state.is_killed() {
                let was_resting = self.real.was_killed_at_rest();
                self.resting.update(|resting| resting - isize::from(was_resting));
                break;
            }
            match self.real.begin_turn() {
                Turn::Slice => self.slice(),
                Turn::Rest => {}
                Turn::End => break,
            }
            if self.rest() {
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
            // SAFETY: the caller runs the task, and ends the wait itself.
            unsafe { self.real.wait_state.prepare_to_park(EndedBy { kill: true, unpark: false }) };
            assert!(self.real.wait_state.try_wake(Outcome::WITHDRAWN), "a wait inside a slice has been ended");
        }
    }

    fn resume(&self, wakeup: Option<Wakeup>) {
        if wakeup.is_some() {
            self.resting.update(|resting| resting - 1);
            self.run();
        }
    }

    fn wake(&self) {
        self.posted.fetch_add(1, Relaxed);
        self.resume(self.real.request_slice());
    }

    fn kill(&self) {
        if self.real.wake_for_kill().is_some() {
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
        assert!(self.slices.get() <= wakes && self.real.is_resting());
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
        assert!(task.real.request_slice().is_some());
        task.resting.set(0);
        task.race(Task::run, |task| {
            task.wake();
            task.wake();
            task.resume(task.real.abandon());
        });
        assert_eq!((task.seen.get(), task.ends.get(), task.resting.get()), (3, 1, 0));
    });
}
