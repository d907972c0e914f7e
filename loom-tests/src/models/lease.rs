use crate::model::{Plain, check, spawn};
use crate::sched::shared::lease::{Lease, PREEMPT, RELEASE, REVIEW};
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};
use loom::thread::JoinHandle;
use std::sync::Arc;

struct Machine {
    lease: Lease,
    /// Each P's own state.
    processors: [Plain<usize>; 2],
    /// As its pinned queue says.
    is_wanted: AtomicBool,
}

impl Machine {
    /// It holds P 0, and is in user code.
    fn new() -> Arc<Self> {
        let machine =
            Arc::new(Self { lease: Lease::new(), processors: Default::default(), is_wanted: AtomicBool::new(false) });
        machine.lease.begin(0);
        machine.lease.leave();
        machine
    }

    fn enter(&self) -> bool {
        self.lease.enter() || self.lease.answer().is_some()
    }

    /// Returns whether it still had the P.
    fn visit(&self, processor: usize) -> bool {
        let has_processor = self.enter();
        if has_processor {
            self.processors[processor].add_one();
            self.lease.lower_preempt();
            self.lease.leave();
        }
        has_processor
    }

    fn retake(&self, processor: usize) -> bool {
        let has_retaken = self.lease.retake(processor);
        if has_retaken {
            self.processors[processor].add_one();
        }
        has_retaken
    }

    fn pin(&self) {
        self.is_wanted.store(true, Relaxed);
        self.lease.ask_to_release();
    }

    /// Enters and leaves. Returns whether it has given P 0 up.
    fn answer(&self) -> bool {
        let requests = if self.lease.enter() { Some(0) } else { self.lease.answer() };
        let lets_go = requests.is_some_and(|requests| requests & RELEASE != 0 && self.is_wanted.load(Relaxed));
        if lets_go {
            self.processors[0].add_one();
            self.lease.end();
        }
        self.lease.leave();
        lets_go
    }

    fn monitor<T: 'static>(self: &Arc<Self>, round: fn(&Self) -> T) -> JoinHandle<T> {
        let machine = self.clone();
        spawn(move || round(&machine))
    }
}

#[test]
fn a_processor_is_retaken_only_from_user_code_and_its_holder_learns_of_it() {
    check(4, || {
        let machine = Machine::new();
        let monitor = machine.monitor(|machine| machine.retake(0));
        machine.visit(0);
        machine.visit(0);
        let has_retaken = monitor.join().unwrap();
        assert_ne!(machine.visit(0), has_retaken);
    });
}

#[test]
fn a_retake_that_failed_does_not_confuse_the_next() {
    check(4, || {
        let machine = Machine::new();
        machine.lease.request(0, PREEMPT);
        let monitor = machine.monitor(|machine| machine.retake(0) || machine.retake(0));
        machine.visit(0);
        machine.visit(0);
        let has_retaken = monitor.join().unwrap();
        assert_ne!(machine.retake(0), has_retaken);
    });
}

#[test]
fn a_retake_does_not_reach_into_the_next_lease() {
    for next in 0..2 {
        check(4, move || {
            let machine = Machine::new();
            let monitor = machine.monitor(|machine| machine.retake(0));
            if machine.enter() {
                machine.lease.end();
                machine.lease.leave();
                machine.lease.begin(next);
                machine.processors[next].add_one();
                machine.lease.leave();
                let has_retaken = monitor.join().unwrap();
                assert_ne!(machine.lease.processor() == Some(next), has_retaken);
                assert!(next == 0 || !has_retaken);
            }
        });
    }
}

#[test]
fn a_request_is_answered_once_and_preemption_stays_up() {
    check(4, || {
        let machine = Machine::new();
        let monitor = machine.monitor(|machine| [REVIEW, PREEMPT].map(|flag| machine.lease.request(0, flag)));
        let reviews = || {
            let requests = if machine.lease.enter() { 0 } else { machine.lease.answer().unwrap() };
            machine.lease.leave();
            requests & REVIEW != 0
        };
        let early = reviews();
        monitor.join().unwrap();
        assert_ne!(reviews(), early);
        assert!(machine.lease.is_preempted());
    });
}

#[test]
fn a_machine_that_is_needed_for_a_pin_as_it_takes_a_processor_lets_that_go() {
    check(4, || {
        let machine = Machine::new();
        machine.lease.end();
        let pinner = machine.monitor(Machine::pin);
        machine.lease.begin(0);
        if machine.is_wanted.load(Relaxed) {
            machine.lease.ask_to_release();
        }
        machine.lease.leave();
        let early = machine.answer();
        pinner.join().unwrap();
        assert_ne!(machine.answer(), early);
    });
}

#[test]
fn a_processor_that_is_both_asked_for_and_retaken_is_given_up_once() {
    check(3, || {
        let machine = Machine::new();
        let (pinner, monitor) = (machine.monitor(Machine::pin), machine.monitor(|machine| machine.retake(0)));
        let early = machine.answer();
        pinner.join().unwrap();
        let has_retaken = monitor.join().unwrap();
        assert_eq!([early, has_retaken, machine.answer()].into_iter().filter(|&has| has).count(), 1);
    });
}

#[test]
fn a_processor_that_is_given_back_has_one_owner_who_sees_what_the_borrower_did() {
    check(4, || {
        let machine = Machine::new();
        assert!(machine.retake(0));
        let borrower = machine.monitor(|machine| {
            machine.processors[0].add_one();
            machine.lease.give_back(0)
        });
        let has_processor = machine.visit(0);
        assert_eq!(borrower.join().unwrap(), has_processor);
    });
}
