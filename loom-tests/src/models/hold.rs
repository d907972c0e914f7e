//! Holding a waiter's state, as a dump does while it reads the waiter's stack.

use crate::model::{Plain, check, spawn};
use crate::sched::EndedBy;
use crate::sched::Outcome;
use crate::sched::goroutine::wait_state::WaitState;
use std::sync::Arc;

#[test]
fn a_hold_delays_a_wake_up_and_has_the_stack_to_itself() {
    check(4, || {
        let shared = Arc::new((WaitState::default(), Plain::<usize>::default()));
        let (theirs, (waiter, stack)) = (shared.clone(), &*shared);
        let reader = spawn(move || theirs.0.hold(|| assert!(theirs.1.get() == 1 && theirs.0.is_waiting())));
        stack.add_one();
        // SAFETY: there is no task, and the wait is ended here.
        unsafe { waiter.prepare_to_park(EndedBy { kill: true, unpark: false }) };
        assert!(waiter.try_wake(Outcome::WOKEN));
        stack.add_one();
        reader.join().unwrap();
        assert_eq!(waiter.outcome(), Outcome::WOKEN);
    });
}
