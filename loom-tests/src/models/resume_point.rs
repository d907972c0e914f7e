use crate::model::{Plain, check, spawn};
use crate::resume_point::ResumePoint;
use crate::sys::sync::{Arc, AtomicUsize, Backoff, Ordering::*};
use std::num::NonZero;
use std::ptr::NonNull;

struct Fiber {
    point: ResumePoint,
    stack: Plain<usize>,
    /// How often it has queued itself.
    queued: AtomicUsize,
}

impl Fiber {
    fn run(&self, turn: usize) {
        while self.queued.load(Acquire) != turn {
            Backoff::default().wait();
        }
        self.point.wait();
        assert_eq!(self.point.take().addr(), turn);
        self.queued.store(turn + 1, Release);
        // The switch writes to the stack of a fiber that is already queued.
        assert_eq!(self.stack.replace(turn), turn - 1);
        self.point.set(NonNull::without_provenance(NonZero::new(turn + 1).unwrap()));
    }
}

#[test]
fn a_fiber_that_is_queued_early_resumes_only_once_it_has_been_left() {
    check(4, || {
        let fiber = Arc::new(Fiber { point: ResumePoint::new(), stack: Plain::default(), queued: AtomicUsize::new(1) });
        fiber.point.set(NonNull::without_provenance(NonZero::<usize>::MIN));
        let theirs = fiber.clone();
        spawn(move || theirs.run(2));
        fiber.run(1);
        fiber.run(3);
    });
}

#[test]
fn a_fiber_that_is_held_does_not_run() {
    check(4, || {
        let fiber = Arc::new(Fiber { point: ResumePoint::new(), stack: Plain::default(), queued: AtomicUsize::new(1) });
        fiber.point.set(NonNull::without_provenance(NonZero::<usize>::MIN));
        let theirs = fiber.clone();
        spawn(move || {
            theirs.point.hold(|point| {
                let turns = point.addr().get() - 1;
                assert_eq!(theirs.stack.replace(turns), turns);
            })
        });
        fiber.run(1);
        fiber.run(2);
    });
}
