//! The ring has four slots, and its indices wrap at the second push.

use crate::model::{Plain, check, spawn};
use crate::sched::queue::global_queue::{Batch, GlobalQueue};
use crate::sched::queue::run_queue::{Item, Owner, RunQueue};
use loom::thread::JoinHandle;
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

/// A number, so that one that is duplicated fails an assertion and corrupts nothing.
pub struct Ticket(pub usize);

impl Item for Ticket {
    fn into_raw(self) -> NonNull<()> {
        NonNull::without_provenance(NonZero::<usize>::MIN.saturating_add(self.0))
    }

    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.addr().get() - 1)
    }
}

struct Queues {
    local: [RunQueue<Ticket>; 3],
    global: GlobalQueue<Ticket>,
    /// For each ticket, whether it is issued and has not run.
    is_due: Vec<Plain<bool>>,
}

impl Queues {
    fn new(tickets: usize) -> Arc<Self> {
        let (local, global) = (std::array::from_fn(|_| RunQueue::new()), GlobalQueue::new());
        Arc::new(Self { local, global, is_due: (0..tickets).map(|_| Plain::default()).collect() })
    }

    fn owner(&self, index: usize) -> Owner<'_, Ticket> {
        // SAFETY: each model gives each queue to one thread at a time.
        unsafe { self.local[index].owner() }
    }

    fn issue(&self, number: usize) -> Ticket {
        self.is_due[number].replace(true);
        Ticket(number)
    }

    fn push(&self, number: usize) {
        if let Some(overflow) = self.owner(0).push(self.issue(number)) {
            assert!(overflow.is_sorted_by_key(|ticket| ticket.0));
            self.global.push(Batch::many(overflow));
        }
    }

    fn run(&self, tickets: impl IntoIterator<Item = Ticket>) {
        for Ticket(number) in tickets {
            assert!(self.is_due[number].replace(false), "{number} ran twice");
        }
    }

    fn steal(&self, thief: usize, victim: usize) {
        self.run(self.owner(thief).steal_half(&self.local[victim]));
    }

    fn pop_back_if(&self, number: usize) {
        self.run(self.owner(0).pop_back_if(Ticket(number).into_raw().as_ptr()));
    }

    fn spawn(self: &Arc<Self>, work: fn(&Self)) -> JoinHandle<()> {
        let queues = self.clone();
        spawn(move || work(&queues))
    }

    fn drain(&self, index: usize) {
        self.run(std::iter::from_fn(|| self.owner(index).pop()));
    }

    fn finish<const THREADS: usize>(&self, threads: [JoinHandle<()>; THREADS]) {
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        (0..self.local.len()).for_each(|index| self.drain(index));
        self.run(self.local[0].steal_next());
        self.run(std::iter::from_fn(|| self.global.pop()).flatten());
        assert!(!self.is_due.iter().any(Plain::get), "a ticket was lost");
    }
}

#[test]
fn pushes_pops_and_a_steal_deliver_each_item_once() {
    check(4, || {
        let queues = Queues::new(3);
        let thief = queues.spawn(|queues| {
            queues.steal(1, 0);
            queues.drain(1);
        });
        (0..3).for_each(|number| queues.push(number));
        queues.drain(0);
        queues.finish([thief]);
    });
}

#[test]
fn a_thief_that_pauses_while_the_owner_cycles_the_ring_takes_nothing_twice() {
    check(3, || {
        let queues = Queues::new(8);
        (0..3).for_each(|number| queues.push(number));
        let thief = queues.spawn(|queues| queues.steal(1, 0));
        for number in 3..8 {
            queues.run(queues.owner(0).pop());
            queues.push(number);
        }
        queues.finish([thief]);
    });
}

#[test]
fn an_overflow_that_races_a_steal_loses_nothing() {
    check(4, || {
        let queues = Queues::new(6);
        (0..4).for_each(|number| queues.push(number));
        let thief = queues.spawn(|queues| {
            queues.steal(1, 0);
            queues.run(queues.global.pop().into_iter().flatten());
        });
        (4..6).for_each(|number| queues.push(number));
        queues.finish([thief]);
    });
}

#[test]
fn two_thieves_and_the_owner_take_each_item_once() {
    check(3, || {
        let queues = Queues::new(2);
        let thieves = [queues.spawn(|queues| queues.steal(1, 0)), queues.spawn(|queues| queues.steal(2, 0))];
        (0..2).for_each(|number| queues.push(number));
        queues.run(queues.owner(0).pop());
        queues.finish(thieves);
    });
}

#[test]
fn pops_from_the_back_that_race_steals_deliver_each_item_once() {
    check(3, || {
        let queues = Queues::new(4);
        let thief = queues.spawn(|queues| (0..2).for_each(|_| queues.steal(1, 0)));
        (0..3).for_each(|number| queues.push(number));
        (0..3).rev().for_each(|number| queues.pop_back_if(number));
        queues.push(3);
        queues.finish([thief]);
    });
}

#[test]
fn what_is_stolen_can_be_stolen_again() {
    check(4, || {
        let queues = Queues::new(3);
        let thieves = [queues.spawn(|queues| queues.steal(1, 0)), queues.spawn(|queues| queues.steal(2, 1))];
        queues.owner(0).fill(&mut (0..3).map(|number| queues.issue(number)));
        queues.finish(thieves);
    });
}

#[test]
fn a_thief_with_a_full_ring_overwrites_nothing() {
    check(4, || {
        let queues = Queues::new(8);
        (0..4).for_each(|number| queues.push(number));
        queues.owner(1).fill(&mut (4..8).map(|number| queues.issue(number)));
        let thief = queues.spawn(|queues| queues.steal(1, 0));
        queues.steal(0, 1);
        queues.finish([thief]);
    });
}

#[test]
fn a_length_is_never_more_than_was_pushed() {
    check(4, || {
        let queues = Queues::new(1);
        let onlooker = queues.spawn(|queues| {
            queues.steal(1, 0);
            assert!(queues.local[0].len() <= 1);
        });
        queues.push(0);
        queues.pop_back_if(0);
        queues.finish([onlooker]);
    });
}

#[test]
fn runnext_goes_to_one_taker() {
    check(3, || {
        let queues = Queues::new(3);
        let thief = queues.spawn(|queues| (0..2).for_each(|_| queues.run(queues.local[0].steal_next())));
        (0..2).for_each(|number| queues.run(queues.owner(0).push_next(queues.issue(number))));
        queues.run(queues.owner(0).take_next());
        queues.run(queues.owner(0).push_next(queues.issue(2)));
        queues.finish([thief]);
    });
}
