//! The real `Barrier`. All of it is under one lock, but a waiter who is killed takes that twice.

use super::message::go_with;
use crate::model::{Plain, check};
use crate::sync::barrier::Barrier;
use std::rc::Rc;

#[test]
fn each_round_of_a_barrier_has_one_leader_and_orders_its_parties() {
    check(4, || {
        let shared = Rc::new((Barrier::new(2), <[Plain<usize>; 2]>::default()));
        let take_part = |(barrier, cells): &(Barrier, [Plain<usize>; 2]), party: usize| {
            [0, 1].map(|round| {
                assert_eq!(cells[party ^ round].replace(round + 1), round);
                barrier.wait().is_leader()
            })
        };
        let other = go_with(&shared, move |shared| take_part(shared, 1));
        let leads = take_part(&shared, 0);
        assert_eq!(other.finish(), Some(leads.map(|leads| !leads)));
    });
}

#[test]
fn a_party_who_is_killed_counts_in_its_own_round_or_in_none() {
    check(2, || {
        let barrier = Rc::new(Barrier::new(2));
        let victim = go_with(&barrier, |barrier| barrier.wait().is_leader());
        let task = victim.task;
        let other = go_with(&barrier, move |barrier| (task.kill(), barrier.wait().is_leader()).1);
        let victim_leads = victim.finish();
        // It has no partner if the victim left first.
        other.task.kill();
        let other_leads = other.finish();
        assert!(victim_leads.is_none() || victim_leads != other_leads);
        let last = go_with(&barrier, |barrier| barrier.wait().is_leader());
        last.task.kill();
        assert_eq!(last.finish(), None, "one who has left still counts");
    });
}
