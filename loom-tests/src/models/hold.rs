//! Holding a waiter's cell, as a dump does while it reads the waiter's stack.

use crate::model::{Plain, check, spawn};
use crate::sched::Outcome;
use crate::sched::waiter::Waiter;
use std::sync::Arc;

#[test]
fn a_hold_delays_a_claim_and_has_the_stack_to_itself() {
    check(4, || {
        let shared = Arc::new((Waiter::default(), Plain::<usize>::default()));
        let (theirs, (waiter, stack)) = (shared.clone(), &*shared);
        let reader = spawn(move || theirs.0.hold(|| assert!(theirs.1.get() == 1 && theirs.0.is_armed())));
        stack.add_one();
        waiter.arm(true, false);
        assert!(waiter.claim(Outcome::WOKEN));
        stack.add_one();
        reader.join().unwrap();
        assert_eq!(waiter.outcome(), Outcome::WOKEN);
    });
}
