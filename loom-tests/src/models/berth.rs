//! The real `Berth`, whose residents are numbers. The main thread is its M.

use crate::model::{Ghost, check, spawn};
use crate::sched::berth::{Berth, Harbour, Next};
use crate::sched::priority::Priority;
use crate::sys::clock::{self, Parker, SOON};
use crate::sys::time::Time;
use loom::thread::JoinHandle;
use std::rc::Rc;

struct Machine {
    berth: Berth<usize>,
    is_settled: Ghost<bool>,
    /// How many residents it has been given.
    runs: Ghost<usize>,
}

impl Harbour for Machine {
    fn settle(&self) {
        assert!(!self.is_settled.replace(true), "settled twice");
    }

    fn stir(&self) {
        assert!(self.is_settled.replace(false), "stirred without having settled");
    }
}

impl Machine {
    fn with_residents(residents: usize) -> Rc<Self> {
        let machine = Rc::new(Self { berth: Berth::new(), is_settled: Ghost::default(), runs: Ghost::default() });
        (0..residents).for_each(|earlier| assert_eq!(machine.berth.move_in(&*machine), earlier == 0));
        machine
    }

    fn other<T: 'static>(self: &Rc<Self>, act: fn(&Self) -> T) -> JoinHandle<T> {
        let machine = self.clone();
        spawn(move || act(&machine))
    }

    /// Never `Next::Nothing`. It has a timer until `alarm`.
    fn next(&self, alarm: Time) -> Next<usize> {
        loop {
            let deadline = if clock::now() < alarm { alarm } else { Time::NEVER };
            let next = self.berth.next(self, &Parker::for_this_thread(), deadline);
            assert!(!self.is_settled.get(), "up and still settled");
            match next {
                Next::Nothing => continue,
                Next::Run(_) => self.runs.update(|runs| runs + 1),
                _ => {}
            }
            return next;
        }
    }
}

#[test]
fn a_delivery_wakes_the_machine_and_stirs_it_before_it_returns() {
    for alarm in [Time::NEVER, SOON] {
        check(4, move || {
            let machine = Machine::with_residents(1);
            machine.other(|machine| {
                for resident in 0..2 {
                    machine.berth.deliver(machine, resident, Some(Priority::Normal));
                    assert!(!machine.is_settled.get() || machine.runs.get() > resident, "settled with work");
                }
            });
            assert!(matches!([(); 2].map(|()| machine.next(alarm)), [Next::Run(0), Next::Run(1)]));
            machine.other(|machine| machine.berth.move_out(machine));
            assert!(matches!(machine.next(alarm), Next::Vacant));
        });
    }
}

#[test]
fn a_locked_thread_runs_only_its_holder_and_the_others_afterwards() {
    check(4, || {
        let machine = Machine::with_residents(1);
        machine.other(|machine| machine.berth.deliver(machine, 1, Some(Priority::High)));
        machine.berth.lock(&*machine);
        machine.other(|machine| machine.berth.deliver(machine, 0, None));
        assert!(matches!(machine.next(Time::NEVER), Next::Run(0)));
        machine.berth.unlock(&*machine);
        assert!(matches!(machine.next(Time::NEVER), Next::Run(1)));
    });
}

#[test]
fn a_recall_ends_a_sleep_once_and_loses_no_delivery() {
    check(4, || {
        let machine = Machine::with_residents(1);
        machine.other(|machine| assert!(!machine.berth.recall(machine)));
        machine.other(|machine| machine.berth.deliver(machine, 0, Some(Priority::Low)));
        let both = [(); 2].map(|()| machine.next(Time::NEVER));
        assert!(matches!(both, [Next::Recalled, Next::Run(0)] | [Next::Run(0), Next::Recalled]));
    });
}

#[test]
fn of_two_who_come_to_want_the_machine_one_summons_it() {
    check(4, || {
        let machine = Machine::with_residents(0);
        let recaller = machine.other(|machine| machine.berth.recall(machine));
        assert_ne!(machine.berth.move_in(&*machine), recaller.join().unwrap());
    });
}
