use crate::model::{Freeable, Plain, check, spawn};
use crate::sched::bell::Bell;
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::sync::{Arc, AtomicBool, Ordering::Relaxed};

struct Waiter {
    bell: Freeable<Bell>,
    message: Plain<usize>,
    is_claimed: AtomicBool,
}

impl Waiter {
    fn new() -> Arc<Self> {
        let bell = Freeable::new(Bell::for_this_thread());
        Arc::new(Self { bell, message: Plain::default(), is_claimed: AtomicBool::new(false) })
    }

    fn claim(&self) -> bool {
        !self.is_claimed.swap(true, Relaxed)
    }

    fn ring(&self) {
        self.message.add_one();
        // SAFETY: the model keeps the bell's memory.
        unsafe { Bell::ring(&*self.bell) }
    }
}

#[test]
fn each_ring_ends_one_wait_and_the_bell_may_be_freed_at_once() {
    check(4, || {
        let waiter = Waiter::new();
        for round in 1..=2 {
            let theirs = waiter.clone();
            spawn(move || theirs.ring());
            waiter.bell.wait(DISTANT, || unreachable!());
            assert_eq!(waiter.message.get(), round);
        }
        waiter.bell.free();
    });
}

#[test]
fn a_waiter_that_is_too_late_to_give_up_waits_for_the_ring() {
    check(4, || {
        let waiter = Waiter::new();
        let theirs = waiter.clone();
        spawn(move || theirs.claim().then(|| theirs.ring()));
        let mut has_given_up = false;
        waiter.bell.wait(SOON, || {
            has_given_up = waiter.claim();
            has_given_up
        });
        assert_eq!(waiter.message.get(), usize::from(!has_given_up));
        waiter.bell.free();
    });
}
