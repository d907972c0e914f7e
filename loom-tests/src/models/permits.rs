//! The real permits, as a semaphore and as a readers-writer lock.

use super::message::{LEAVINGS, check_each, go_with};
use crate::chan::{self, watch::Watch};
use crate::model::{Plain, check};
use crate::sync::permits::{MOST, Permits};
use crate::wait::Timeout;
use std::rc::Rc;

/// Each reader has a cell of its own, and a writer touches all.
struct Table {
    permits: Permits,
    cells: [Plain<usize>; 2],
}

impl Table {
    fn new() -> Rc<Self> {
        Rc::new(Self { permits: Permits::new(MOST), cells: Default::default() })
    }

    fn read(&self, reader: usize) {
        assert!(self.permits.take(1, Timeout::NEVER));
        self.finish_reading(reader);
    }

    fn finish_reading(&self, reader: usize) {
        self.cells[reader].get();
        self.permits.give(1);
    }

    fn write(&self, limit: Timeout) -> bool {
        let is_taken = self.permits.take(MOST, limit);
        if is_taken {
            self.cells.iter().for_each(Plain::add_one);
            self.permits.give(MOST);
        }
        is_taken
    }

    fn assert_free(&self) {
        assert!(self.permits.take(MOST, Timeout::Expired), "a permit is lost, or the queue stays closed");
        assert_eq!(self.permits.available(), 0);
    }
}

#[test]
fn a_writer_is_ordered_against_every_reader() {
    check(3, || {
        let table = Table::new();
        let readers = [0, 1].map(|reader| go_with(&table, move |table| table.read(reader)));
        assert!(table.write(Timeout::NEVER));
        assert_eq!(readers.map(|reader| reader.finish()), [Some(()); 2]);
        table.assert_free();
    });
    // Here both hold the lock from the start, so that one may serve the writer with the other's permit.
    check(3, || {
        let table = Table::new();
        assert!(table.permits.take(2, Timeout::NEVER));
        let readers = [0, 1].map(|reader| go_with(&table, move |table| table.finish_reading(reader)));
        assert!(table.write(Timeout::NEVER));
        assert_eq!(readers.map(|reader| reader.finish()), [Some(()); 2]);
    });
}

#[test]
fn a_reader_behind_a_writer_who_leaves_proceeds() {
    check_each(3, &LEAVINGS, |leaving| {
        let table = Table::new();
        assert!(table.permits.take(1, Timeout::NEVER));
        let writer = go_with(&table, move |table| table.write(leaving.limit()));
        let reader = go_with(&table, |table| table.read(1));
        leaving.urge_now(&writer);
        reader.finish().unwrap();
        assert_ne!(writer.finish(), Some(true));
        table.permits.give(1);
        table.assert_free();
    });
}

#[test]
fn a_permit_passes_over_a_waiter_who_leaves() {
    check_each(2, &LEAVINGS, |leaving| {
        let permits = Rc::new(Permits::new(0));
        let first = go_with(&permits, move |permits| permits.take(1, leaving.limit()).then(|| permits.give(1)));
        let second = go_with(&permits, |permits| permits.take(1, Timeout::NEVER));
        leaving.urge_now(&first);
        permits.give(1);
        first.finish();
        assert_eq!((second.finish(), permits.available()), (Some(true), 0));
    });
}

#[test]
fn permits_that_are_added_one_by_one_serve_a_waiter_who_wants_two() {
    check(3, || {
        let permits = Rc::new(Permits::new(0));
        let waiter = go_with(&permits, |permits| permits.take(2, Timeout::NEVER));
        let adder = go_with(&permits, |permits| permits.add(1));
        assert!(permits.add(1));
        assert_eq!((waiter.finish(), adder.finish(), permits.available()), (Some(true), Some(true), 0));
    });
}

#[test]
fn a_waiter_who_is_cancelled_lets_the_next_have_its_permit() {
    check(2, || {
        let (permits, (cancel, done)) = (Rc::new(Permits::new(0)), chan::bounded(0));
        let first = go_with(&permits, move |permits| permits.take_unless(2, &Watch::new(&done)));
        let second = go_with(&permits, |permits| permits.take(1, Timeout::NEVER));
        permits.give(1);
        drop(cancel);
        assert_eq!((first.finish(), second.finish(), permits.available()), (Some(false), Some(true), 0));
    });
}
