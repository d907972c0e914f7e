use crate::model::{Freeable, Plain, check, spawn};
use crate::sched::goroutine::thread_parker::ThreadParker;
use crate::sys::clock::{DISTANT, SOON};
use crate::sys::sync::{Arc, AtomicBool, Ordering::Relaxed};

struct Waiter {
    parker: Freeable<ThreadParker>,
    message: Plain<usize>,
    has_ended: AtomicBool,
}

impl Waiter {
    fn new() -> Arc<Self> {
        let parker = Freeable::new(ThreadParker::default());
        Arc::new(Self { parker, message: Plain::default(), has_ended: AtomicBool::new(false) })
    }

    fn try_wake(&self) -> bool {
        !self.has_ended.swap(true, Relaxed)
    }

    fn unpark(&self) {
        self.message.add_one();
        // SAFETY: the model keeps the parker's memory.
        unsafe { ThreadParker::unpark(&*self.parker) }
    }
}

#[test]
fn each_unpark_ends_one_wait_and_the_parker_may_be_freed_at_once() {
    check(4, || {
        let waiter = Waiter::new();
        for round in 1..=2 {
            let theirs = waiter.clone();
            spawn(move || theirs.unpark());
            waiter.parker.park(DISTANT, || unreachable!());
            assert_eq!(waiter.message.get(), round);
        }
        waiter.parker.free();
    });
}

#[test]
fn a_waiter_that_is_too_late_to_give_up_waits_for_the_unpark() {
    check(4, || {
        let waiter = Waiter::new();
        let theirs = waiter.clone();
        spawn(move || theirs.try_wake().then(|| theirs.unpark()));
        let mut has_given_up = false;
        waiter.parker.park(SOON, || {
            has_given_up = waiter.try_wake();
            has_given_up
        });
        assert_eq!(waiter.message.get(), usize::from(!has_given_up));
        waiter.parker.free();
    });
}
