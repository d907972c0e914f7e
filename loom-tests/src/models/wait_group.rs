//! The real wait group: its count against its queue of waiters.

use super::message::{LEAVINGS, Leaving, check_each, go_with};
use crate::model::{Plain, check};
use crate::sync::wait_group::WaitGroup;
use crate::sys::clock::SOON;
use crate::sys::time::Time;
use std::rc::Rc;

#[derive(Default)]
struct Work {
    group: WaitGroup,
    results: [Plain<usize>; 2],
}

impl Work {
    fn of(count: usize) -> Rc<Self> {
        let work = Self::default();
        work.group.add(count);
        Rc::new(work)
    }

    fn finish(&self, part: usize) {
        self.results[part].add_one();
        self.group.done();
    }

    fn await_all(&self) {
        self.group.wait();
        assert_eq!(self.results.each_ref().map(Plain::get), [1; 2]);
    }
}

#[test]
fn a_wait_for_a_group_ends_and_sees_all_that_was_done() {
    check(3, || {
        let work = Work::of(2);
        let workers = [0, 1].map(|part| go_with(&work, move |work| work.finish(part)));
        work.await_all();
        assert_eq!(workers.map(|worker| worker.finish()), [Some(()); 2]);
    });
}

#[test]
fn a_late_release_of_a_group_does_not_end_a_wait_for_its_next_round() {
    check(3, || {
        let work = Work::of(1);
        let first = go_with(&work, |work| work.finish(0));
        work.group.wait();
        work.group.add(1);
        let second = go_with(&work, |work| work.finish(1));
        work.await_all();
        assert_eq!([first.finish(), second.finish()], [Some(()); 2]);
    });
}

#[test]
fn a_group_that_rises_from_zero_before_its_release_keeps_its_waiter_for_the_next() {
    check(3, || {
        let work = Work::of(1);
        let first = go_with(&work, |work| work.finish(0));
        let second = go_with(&work, |work| (work.group.add(1), work.group.done()).1);
        work.group.wait();
        assert_eq!(work.results[0].get(), 1);
        assert_eq!([first.finish(), second.finish()], [Some(()); 2]);
    });
}

#[test]
fn a_group_releases_all_its_waiters_but_one_who_leaves() {
    check_each(2, &LEAVINGS, |leaving| {
        let work = Work::of(1);
        let first = go_with(&work, move |work| {
            let is_zero = match leaving {
                Leaving::Timeout => work.group.wait_timeout(SOON - Time(0)),
                Leaving::Kill => (work.group.wait(), true).1,
            };
            assert!(!is_zero || work.results[0].get() == 1, "a wait ends early");
        });
        let second = go_with(&work, |work| (work.group.wait(), work.results[1].get()).1);
        leaving.urge_now(&first);
        work.results[1].add_one();
        work.finish(0);
        first.finish();
        assert_eq!(second.finish(), Some(1));
    });
}
